"""What Pulumi's engine knows and its Python SDK does not tell."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import pulumi
from google.protobuf import json_format
from pulumi.runtime import rpc
from pulumi.runtime.mocks import MockMonitor
from pulumi.runtime.proto.resource_pb2 import ResourceInvokeRequest, SupportsFeatureRequest
from pulumi.runtime.settings import get_monitor

from pulumi_ray.core.data import Json

T = TypeVar("T")

_SETTINGS = ("kubeconfig", "context", "cluster", "enableServerSideApply", "renderYamlToDirectory")
# Not the event loop's own threads: each resource holds one of those while its transform runs.
_THREADS = ThreadPoolExecutor(8)
_STATES: WeakKeyDictionary[pulumi.Resource, asyncio.Future[Json | None]] = WeakKeyDictionary()


def is_mocked() -> bool:
    return isinstance(get_monitor(), MockMonitor)


async def provider_settings(provider: pulumi.ProviderResource | None) -> Json | None:
    """The settings of a Kubernetes provider, or of the default one. None while one is unknown."""
    if provider is None or is_mocked():
        return {key: pulumi.Config("kubernetes").get(key) for key in _SETTINGS}
    if provider not in _STATES:
        _STATES[provider] = asyncio.ensure_future(_state_of(provider))
    return await _STATES[provider]


async def _state_of(provider: pulumi.ProviderResource) -> Json | None:
    monitor: Any = get_monitor()
    request = ResourceInvokeRequest(tok="pulumi:pulumi:getResource")
    request.args["urn"] = await provider.urn.future()
    response = await in_thread(lambda: monitor.Invoke(request))
    state = json_format.MessageToDict(getattr(response, "return")).get("state", {})
    settings = {key: rpc.unwrap_rpc_secret(state.get(key)) for key in _SETTINGS}
    return None if rpc.UNKNOWN in settings.values() else settings


def takes_patches(provider: pulumi.ProviderResource | None) -> pulumi.Output[bool]:
    """Not without server-side apply, nor where a patch would overwrite its object's YAML file."""

    async def judge() -> bool:
        settings = await provider_settings(provider) or {}
        ambient = os.environ.get("PULUMI_K8S_ENABLE_SERVER_SIDE_APPLY")
        applies = str(settings.get("enableServerSideApply") or ambient).lower() != "false"
        return applies and not settings.get("renderYamlToDirectory")

    return pulumi.Output.from_input(judge())


def replaces_with_provider() -> bool:
    """Whether the CLI may be older than 3.151. This feature is the first that came after it."""
    monitor: Any = get_monitor()
    return not monitor.SupportsFeature(SupportsFeatureRequest(id="resourceHooks")).hasSupport


def in_thread(work: Callable[[], T]) -> Awaitable[T]:
    return asyncio.get_running_loop().run_in_executor(_THREADS, work)
