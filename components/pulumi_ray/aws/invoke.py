"""Calls the AWS provider's functions without blocking the program."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version

import pulumi

from pulumi_ray.core.data import Json
from pulumi_ray.core.errors import ExternalError
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.runtime.component import provider_for
from pulumi_ray.runtime.per_run import once_per_run
from pulumi_ray.runtime.reporting import IGNORED_RULES, UpdateError, report

Options = pulumi.ResourceOptions | None

# The SDK's own calls pass this version. With any other, Pulumi starts a second default provider.
_PLUGIN_VERSION = version("pulumi-aws")


class InvokeError(ExternalError, pulumi.RunError):
    """A function of the AWS provider failed. Pulumi prints the message with no traceback.

    The provider's errors have no codes, so these properties are the one place that reads its text.
    """

    @property
    def is_not_found(self) -> bool:
        return "couldn't find resource" in self.message

    @property
    def has_no_match(self) -> bool:
        """True if a search, such as for a hosted zone by name, found nothing."""
        return "no matching" in self.message

    @property
    def is_unknown_instance_type(self) -> bool:
        return "InvalidInstanceType" in self.message


@contextmanager
def typed_errors() -> Iterator[None]:
    """Turns the failure of a call to the provider into an `InvokeError`."""
    try:
        yield
    except Exception as error:  # the SDK raises nothing narrower
        raise InvokeError(str(error).strip()) from None


def invoke_options(opts: Options) -> pulumi.InvokeOptions:
    """Returns options for the SDK's functions, with the provider that a component will use."""
    return pulumi.InvokeOptions(provider=provider_for("aws", opts))


def filters(values: dict[str, str]) -> list[Json]:
    """Returns the `filters` argument that matches each of these names to its value."""
    return [{"name": name, "values": [value]} for name, value in values.items()]


@once_per_run
def _results_of(provider: pulumi.ProviderResource | None) -> dict[str, asyncio.Future[Json]]:
    return {}


@once_per_run
def _warnings_of(provider: pulumi.ProviderResource | None) -> set[str]:
    return set()


async def uncached(function: str, arguments: Json, opts: Options) -> Json:
    """Calls a function such as `ec2/getSubnet`. Returns {} if the provider is not configured yet.

    The SDK's own functions either block, or return an Output whose failure cannot be caught.
    """
    module, name = function.split("/")
    token = f"aws:{module}/{name}:{name}"
    options = pulumi.InvokeOptions(provider=provider_for("aws", opts), version=_PLUGIN_VERSION)
    with typed_errors():
        return await pulumi.runtime.invoke_async(token, arguments, options) or {}


async def cached(function: str, arguments: Json, opts: Options) -> Json:
    """Like `uncached`, but sends the same call to a provider only once in a run."""
    results = _results_of(provider_for("aws", opts))
    call = json.dumps([function, arguments])
    if call not in results:
        results[call] = asyncio.ensure_future(uncached(function, arguments, opts))
    return await results[call]


async def or_stop(function: str, arguments: Json, opts: Options, question: str) -> Json:
    """Like `cached`, but a failure stops the update. Returns {} if there is no such resource.

    `question` completes the sentence "AWS did not say ...".
    """
    try:
        return await cached(function, arguments, opts)
    except InvokeError as error:
        if error.is_not_found:
            return {}
        raise UpdateError(
            f"AWS did not say {question}, so the update stops: {error}",
            "Allow that call, or wait until AWS answers, and run this again.",
        ) from None


async def or_warn(
    function: str, arguments: Json, opts: Options, consequence: str, fix: str
) -> Json:
    """Like `cached`, but a failure returns {} and logs one warning."""
    try:
        return await cached(function, arguments, opts)
    except InvokeError as error:
        warned = _warnings_of(provider_for("aws", opts))
        # A component that ignores the warning must not use it up for the others.
        if consequence + fix not in warned and "lookup-failed" not in IGNORED_RULES.get():
            warned.add(consequence + fix)
            name = opts.parent.pulumi_resource_name if opts and opts.parent else "AWS"
            report(name, _lookup_failed(error, consequence, fix))
        return {}


@rule("lookup-failed")
def _lookup_failed(error: InvokeError, consequence: str, fix: str) -> Iterator[Problem]:
    """AWS answers the look-ups that the optional checks need. Otherwise a check is skipped."""
    yield warning((), f"{consequence} The look-up failed with: {error}", fix)
