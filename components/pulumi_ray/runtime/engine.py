"""What the program needs from Pulumi's engine and cannot get through the SDK's public API."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from pulumi.runtime._callbacks import _CallbackServicer
from pulumi.runtime.proto.resource_pb2 import ResourceInvokeRequest
from pulumi.runtime.settings import SETTINGS, get_monitor

from pulumi_ray.runtime.outputs import in_background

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


def start_transform_server() -> None:
    """Starts the server through which the engine calls the transforms that are declared next.

    Left alone, the SDK starts one for each resource that has a transform, once its dependencies are
    ready, and stops them all as soon as anything fails. gRPC segfaults if a server is stopped while
    it is starting, and the user never sees the error. This one starts before anything is awaited.
    """
    if monitor := get_monitor():
        SETTINGS.callbacks = server = _CallbackServicer(monitor)
        in_background(asyncio.ensure_future(server.serve()))  # a task at once, to be the first
