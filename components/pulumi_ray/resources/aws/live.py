"""Reads what is running in the account, through the provider that the component uses."""

import functools
from importlib.metadata import version
from typing import Any

import pulumi

from pulumi_ray.core.data import Json
from pulumi_ray.resources.base import provider_for


class Unanswered(Exception):
    pass


async def look_up(module: str, function: str, opts: pulumi.ResourceOptions, **args: Any) -> Json:
    """Not the SDK's functions: one kind blocks the program, and the other's error ends it."""
    options = pulumi.InvokeOptions(provider=provider_for("aws", opts), version=_sdk_version())
    token = f"aws:{module}/{function}:{function}"
    try:
        return dict(await pulumi.runtime.invoke_async(token, args, options) or {})
    except Exception as error:  # the SDK raises nothing narrower
        raise Unanswered(str(error).strip()) from None


@functools.cache
def _sdk_version() -> str:
    """Without it, the engine would start a second default provider."""
    return version("pulumi-aws")
