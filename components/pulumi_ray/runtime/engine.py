"""What the program needs from Pulumi's engine and cannot get through the SDK's public API."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import pulumi
from google.protobuf import json_format
from pulumi.runtime import rpc
from pulumi.runtime.proto.resource_pb2 import ResourceInvokeRequest
from pulumi.runtime.settings import SETTINGS, get_monitor

from pulumi_ray.core.data import Json
from pulumi_ray.runtime.outputs import in_background
from pulumi_ray.runtime.per_run import once_per_run

T = TypeVar("T")

# Not the event loop's own threads: each resource holds one of those while its transform runs.
_THREADS = ThreadPoolExecutor(8)


def in_thread(work: Callable[[], T]) -> Awaitable[T]:
    return asyncio.get_running_loop().run_in_executor(_THREADS, work)


async def invoke_builtin(function: str, **arguments: str | None) -> Any:
    """Calls one of the engine's built-in functions, and returns the raw response.

    The SDK's `invoke_async` would not do. It needs one of the event loop's threads, so it can
    deadlock in a transform. In an update it drops unknown values, so an unknown kubeconfig would
    read as the ambient one. It also rebuilds each asset and resource that the response refers to.
    """
    monitor: Any = get_monitor()
    request = ResourceInvokeRequest(tok=f"pulumi:pulumi:{function}")
    request.args.update(arguments)
    return await in_thread(lambda: monitor.Invoke(request))


async def provider_config(
    provider: pulumi.ProviderResource | None, package: str, keys: Iterable[str]
) -> Json | None:
    """Returns settings of a provider, or of the package's default one. None if one is unknown."""
    if provider is None:
        return {key: pulumi.Config(package).get(key) for key in keys}
    state = await _provider_state(provider)
    config = {key: rpc.unwrap_rpc_secret(state.get(key)) for key in keys}
    return None if rpc.UNKNOWN in config.values() else config


@once_per_run
def _provider_state(provider: pulumi.ProviderResource) -> asyncio.Future[Json]:
    """Asks the engine, since most settings are not outputs, and the plugin gets only a URN."""

    async def read() -> Json:
        response = await invoke_builtin("getResource", urn=await provider.urn.future())
        return dict(json_format.MessageToDict(getattr(response, "return")).get("state", {}))

    return asyncio.ensure_future(read())


def start_transform_server() -> None:
    """Starts the server through which the engine calls the transforms that are declared next.

    Left alone, the SDK starts one for each resource that has a transform, once its dependencies are
    ready, and stops them all as soon as anything fails. gRPC segfaults if a server is stopped while
    it is starting, and the user never sees the error. This one starts before anything is awaited.

    The SDK is left alone if its private class has changed, and if no event loop runs yet, as when a
    user's unit test imports the program.
    """
    with suppress(ImportError, AttributeError, TypeError, RuntimeError):
        from pulumi.runtime._callbacks import _CallbackServicer

        loop = asyncio.get_running_loop()
        if monitor := get_monitor():
            server: Any = _CallbackServicer(monitor)
            in_background(loop.create_task(server.serve()))  # a task at once, to be the first
            SETTINGS.callbacks = server
