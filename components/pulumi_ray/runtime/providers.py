"""What the program asks of Pulumi's engine about providers, since the SDK has no way to."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from importlib.metadata import version
from typing import Any

import grpc
import pulumi
from google.protobuf import json_format
from pulumi.runtime import rpc
from pulumi.runtime.proto.resource_pb2 import ResourceInvokeRequest
from pulumi.runtime.settings import get_monitor

from pulumi_ray.core.data import Json
from pulumi_ray.runtime.component import provider_for
from pulumi_ray.runtime.engine import in_thread, invoke_builtin
from pulumi_ray.runtime.per_run import once_per_run

# Calls that a provider answers by itself, and that change nothing.
_IDLE_CALLS: dict[str, tuple[str, Json]] = {
    "aws": ("aws:index/getPartition:getPartition", {}),
    "kubernetes": ("kubernetes:yaml:decode", {"text": ""}),
}


def start_default(package: str, opts: pulumi.ResourceOptions | None) -> None:
    """Have a package's default provider start and log in while the program imports the SDKs.

    Any call starts it, but the SDK would send one only once the program waits for something.
    """
    monitor: Any = get_monitor()
    function, arguments = _IDLE_CALLS[package]
    # With any other version than the SDK's, Pulumi would start a second default provider.
    request = ResourceInvokeRequest(tok=function, version=version(f"pulumi-{package}"))
    request.args.update(arguments)

    def send() -> None:
        with suppress(grpc.RpcError):  # the first real call meets any error that matters
            monitor.Invoke(request)

    if not provider_for(package, opts):
        in_thread(send)


async def settings_of(
    provider: pulumi.ProviderResource | None, package: str, keys: Iterable[str]
) -> Json | None:
    """Those of a provider, or of the package's default one. None while one is unknown."""
    if provider is None:
        return {key: pulumi.Config(package).get(key) for key in keys}
    state = await _state_of(provider)
    settings = {key: rpc.unwrap_rpc_secret(state.get(key)) for key in keys}
    return None if rpc.UNKNOWN in settings.values() else settings


@once_per_run
def _state_of(provider: pulumi.ProviderResource) -> asyncio.Future[Json]:
    async def read() -> Json:
        response = await invoke_builtin("getResource", urn=await provider.urn.future())
        return dict(json_format.MessageToDict(getattr(response, "return")).get("state", {}))

    return asyncio.ensure_future(read())
