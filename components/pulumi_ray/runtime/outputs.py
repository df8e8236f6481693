"""Work that awaits Outputs beside the program."""

from collections.abc import Awaitable
from typing import Any, TypeVar

import pulumi

T = TypeVar("T")


def as_output(work: Awaitable[T]) -> pulumi.Output[T]:
    """`Output.from_input`, whose annotations make mypy refuse a coroutine."""
    given: Any = work
    return pulumi.Output.from_input(given)


async def known(value: object) -> Any:
    """The value with its Outputs resolved, or None while one of them is unknown."""
    output = pulumi.Output.from_input(value)
    return await output.future() if await output.is_known() else None


async def known_unless_secret(value: object) -> Any:
    """As `known`, but None for a secret too, since a message may quote the result."""
    output = pulumi.Output.from_input(value)
    return None if await output.is_secret() else await known(output)


def in_background(work: Awaitable[None]) -> None:
    """Pulumi ends a program only once each of its Outputs is known, and reports their errors."""
    pulumi.Output.all(work)
