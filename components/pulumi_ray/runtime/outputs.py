"""Awaiting Outputs, and running work while the program goes on."""

from collections.abc import Awaitable
from typing import Any, TypeVar

import pulumi

T = TypeVar("T")


def as_output(work: Awaitable[T]) -> pulumi.Output[T]:
    """Like `Output.from_input`, whose annotations make mypy reject a coroutine."""
    untyped: Any = work
    return pulumi.Output.from_input(untyped)


async def known(value: object) -> Any:
    """Returns the value with its Outputs resolved, or None if one of them is unknown."""
    if _is_plain(value):  # the SDK would create an Output for each key and item of a manifest
        return value
    output = pulumi.Output.from_input(value)
    return await output.future() if await output.is_known() else None


async def known_unless_secret(value: object) -> Any:
    """Like `known`, but returns None for a secret too, so that a message may quote the result."""
    output = pulumi.Output.from_input(value)
    return None if await output.is_secret() else await known(output)


def in_background(work: Awaitable[None]) -> None:
    """Runs the work without waiting. The program does not exit before it, and fails if it does."""
    pulumi.Output.all(work)


def _is_plain(value: object) -> bool:
    if isinstance(value, dict):
        return all(map(_is_plain, [*value, *value.values()]))
    if isinstance(value, list):
        return all(map(_is_plain, value))
    return isinstance(value, str | int | float | None)
