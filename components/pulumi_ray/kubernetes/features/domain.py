"""The name at which a service answers over HTTPS."""

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.problems import Problem
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.types import describe, parsed_by
from pulumi_ray.upstream.names import DNS_LABEL

_LONGEST_COMMON_NAME = 64


def _host_name(value: object) -> str:
    name = value.lower().removesuffix(".") if isinstance(value, str) else ""
    if not re.fullmatch(rf"({DNS_LABEL}\.)+{DNS_LABEL}", name):
        fix = "Write it like ranker.example.com, with no scheme, port, path or wildcard."
        raise InvalidValueError(f"{describe(value)} is not a name in DNS.", fix)
    return name


HostName = Annotated[str, parsed_by(_host_name)]


class Domain(Spec):
    """A name in Route 53, with a certificate from ACM on the service's load balancer."""

    name: HostName = Field(examples=["ranker.example.com"])
    """The name that clients call."""
    zone: HostName = Field(examples=["example.com"])
    """The name of your public hosted zone, in the same AWS account."""

    def problems(self) -> Iterator[Problem]:
        if not f".{self.name}".endswith(f".{self.zone}"):
            inside = f"{self.name.partition('.')[0]}.{self.zone}"
            message = f"{self.name} is outside the zone {self.zone}."
            yield Problem(("name",), message, f"Write {inside}, or name the zone that holds it.")
        if len(self.name) > _LONGEST_COMMON_NAME:
            message = f"has {len(self.name)} characters, too many for a certificate."
            yield Problem(("name",), message, f"Shorten it to {_LONGEST_COMMON_NAME}.")
