"""Caches that last for one run of a program. A process may run several, as the plugin does."""

import functools
from collections.abc import Callable, Hashable
from typing import ParamSpec, TypeVar

import pulumi

P = ParamSpec("P")
T = TypeVar("T")


def once_per_run(function: Callable[P, T]) -> Callable[P, T]:
    """Like `functools.cache`. For async work, return a future, which can be awaited many times."""

    @functools.wraps(function)
    def cached(*args: P.args, **kwargs: P.kwargs) -> T:
        # Kept on the stack. Results refer to it, so even a weak table would keep every run alive.
        stack = pulumi.runtime.get_root_resource()
        results: dict[Hashable, T] = vars(stack).setdefault("_ray_cache", {}) if stack else {}
        if (key := (function, args, *kwargs.items())) not in results:
            results[key] = function(*args, **kwargs)
        return results[key]

    return cached
