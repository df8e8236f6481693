"""What the program asks of Pulumi's engine about providers, since the SDK has no way to."""

import asyncio
from collections.abc import Iterable

import pulumi
from google.protobuf import json_format
from pulumi.runtime import rpc

from pulumi_ray.core.data import Json
from pulumi_ray.runtime.engine import invoke_builtin
from pulumi_ray.runtime.per_run import once_per_run


async def provider_config(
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
