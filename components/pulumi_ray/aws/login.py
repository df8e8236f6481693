"""Reads the AWS provider's profile and roles, so that other programs can log in the same way."""

import json
from typing import Any

import pulumi

from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.runtime.component import provider_for
from pulumi_ray.runtime.engine import provider_config

_SETTINGS = ("profile", "assumeRoles")


async def provider_login(opts: pulumi.ResourceOptions | None) -> Any:
    settings = await provider_config(provider_for("aws", opts), "aws", _SETTINGS)
    if settings is None:
        return pulumi.UNKNOWN
    roles = [
        drop_empty({"arn": role.get("roleArn"), "external_id": role.get("externalId")})
        for role in roles_in(settings)
    ]
    return drop_empty({"profile": settings["profile"], "roles": roles})


def roles_in(settings: Json) -> list[Json]:
    """Returns the roles that a provider with these settings assumes, in order."""
    roles = settings["assumeRoles"]
    return (json.loads(roles) if isinstance(roles, str) else roles) or []
