"""Who the AWS provider is, for the programs that must be the same."""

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
        drop_empty({"arn": each.get("roleArn"), "external_id": each.get("externalId")})
        for each in roles_in(settings)
    ]
    return drop_empty({"profile": settings["profile"], "roles": roles})


def roles_in(settings: Json) -> list[Json]:
    given = settings["assumeRoles"]
    return (json.loads(given) if isinstance(given, str) else given) or []
