"""Asks the AWS provider, while the program goes on."""

import asyncio
import json
from dataclasses import dataclass, field
from importlib.metadata import version

import pulumi

from pulumi_ray.core.data import Json
from pulumi_ray.core.errors import ExternalError
from pulumi_ray.runtime.component import provider_for
from pulumi_ray.runtime.per_run import once_per_run

Options = pulumi.ResourceOptions | None

# As the SDK's own calls give, or Pulumi would start a second default provider.
_PLUGIN_VERSION = version("pulumi-aws")
# The provider's errors have no codes. This is its text for a resource that does not exist.
_NOT_FOUND = "couldn't find resource"


@dataclass
class _Memory:
    answers: dict[str, asyncio.Future[Json]] = field(default_factory=dict)
    skipped: set[str] = field(default_factory=set)


@once_per_run
def _memory_of(provider: pulumi.ProviderResource | None) -> _Memory:
    return _Memory()


def _memory(opts: Options) -> _Memory:
    return _memory_of(provider_for("aws", opts))


class InvokeError(ExternalError):
    """A function of the AWS provider failed."""


async def uncached(function: str, arguments: Json, opts: Options) -> Json:
    """Empty in a preview whose provider is not configured yet.

    The SDK's functions either block, or return an Output whose failure cannot be caught.
    """
    module, name = function.split("/")
    token = f"aws:{module}/{name}:{name}"
    options = pulumi.InvokeOptions(provider=provider_for("aws", opts), version=_PLUGIN_VERSION)
    try:
        return await pulumi.runtime.invoke_async(token, arguments, options) or {}
    except Exception as error:  # the SDK raises nothing narrower
        raise InvokeError(str(error).strip()) from None


async def cached(function: str, arguments: Json, opts: Options) -> Json:
    """Each question goes to a provider once."""
    answers, question = _memory(opts).answers, json.dumps([function, arguments])
    if question not in answers:
        answers[question] = asyncio.ensure_future(uncached(function, arguments, opts))
    return await answers[question]


async def or_stop(function: str, arguments: Json, opts: Options, unknown: str) -> Json:
    """For a check that a deployment cannot do without. Empty if there is no such resource."""
    try:
        return await cached(function, arguments, opts)
    except InvokeError as error:
        if _NOT_FOUND in str(error):
            return {}
        raise pulumi.RunError(
            f"AWS did not say {unknown}, so the update stops: {error}\n"
            "  Allow that call, or wait until AWS answers, and run this again."
        ) from None


async def or_warn(function: str, arguments: Json, opts: Options, unchecked: str) -> Json:
    """For a check that a deployment can do without. Empty if AWS does not answer."""
    try:
        return await cached(function, arguments, opts)
    except InvokeError as error:
        if unchecked not in (skipped := _memory(opts).skipped):
            skipped.add(unchecked)
            pulumi.log.warn(f"{unchecked}\n  {error}")
        return {}


def filters(wanted: dict[str, str]) -> list[Json]:
    return [{"name": name, "values": [value]} for name, value in wanted.items()]
