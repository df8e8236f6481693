"""Calls to the built-in functions of Pulumi's engine, which the SDK does not offer."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from pulumi.runtime.proto.resource_pb2 import ResourceInvokeRequest
from pulumi.runtime.settings import get_monitor

T = TypeVar("T")

# Not the event loop's own threads: each resource holds one of those while its transform runs.
_THREADS = ThreadPoolExecutor(8)


def in_thread(work: Callable[[], T]) -> Awaitable[T]:
    return asyncio.get_running_loop().run_in_executor(_THREADS, work)


async def invoke_builtin(function: str, **arguments: str | None) -> Any:
    """Returns the raw response. The SDK would rebuild each asset and resource that it refers to."""
    monitor: Any = get_monitor()
    request = ResourceInvokeRequest(tok=f"pulumi:pulumi:{function}")
    request.args.update(arguments)
    return await in_thread(lambda: monitor.Invoke(request))
