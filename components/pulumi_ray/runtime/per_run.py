"""Caches that last for one run of a program. A process may run several, as the plugin does."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

import pulumi

P = ParamSpec("P")
T = TypeVar("T")


def once_per_run(function: Callable[P, T]) -> Callable[P, T]:
    """As `functools.cache`. For async work, return a future, which can be awaited many times."""
    by_stack: WeakKeyDictionary[Any, dict[Hashable, T]] = WeakKeyDictionary()

    @functools.wraps(function)
    def cached(*args: P.args, **kwargs: P.kwargs) -> T:
        stack = pulumi.runtime.get_root_resource()
        results = by_stack.setdefault(stack, {}) if stack else {}
        if (key := (args, *kwargs.items())) not in results:
            results[key] = function(*args, **kwargs)
        return results[key]

    return cached
