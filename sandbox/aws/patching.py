"""Replaces methods of moto's classes."""

from collections.abc import Callable
from typing import Any


def patches(owner: type, name: str) -> Callable[[Callable[..., Any]], None]:
    """Replace or add a method. The replacement takes the original, if any, before `self`."""

    def install(replacement: Callable[..., Any]) -> None:
        original = getattr(owner, name, None)
        setattr(owner, name, lambda *args, **kwargs: replacement(original, *args, **kwargs))

    return install
