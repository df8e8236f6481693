"""The settings of a VPC, and of the security groups in it."""

import ipaddress
import re
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field, PlainValidator

from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.problems import Problem
from pulumi_ray.settings.base import Spec, ignored_with_existing
from pulumi_ray.settings.iam import Roles
from pulumi_ray.settings.shared import Firewall, Listening, group_port_problems
from pulumi_ray.settings.types import (
    INPUT,
    Input,
    RuleNames,
    Tags,
    cidr,
    describe,
    matches_pattern,
    parsed_by,
)

MAX_ZONES = 6


def aws_id(prefix: str, what: str) -> PlainValidator:
    """Returns a validator for ids with this prefix, such as vpc."""
    example = f"{prefix}-0123456789abcdef0"
    return matches_pattern(f"{prefix}-[0-9a-f]+", f"the id of {what}", f"Write it like {example}.")


VpcId = Annotated[str, aws_id("vpc", "a VPC"), INPUT]
SubnetIds = Annotated[
    list[Annotated[str, aws_id("subnet", "a subnet"), INPUT]], Input(is_list=True, needs_items=True)
]


def _parse_vpc_cidr(value: object) -> str:
    network = ipaddress.ip_network(cidr(value))
    if network.version != 4 or not 16 <= network.prefixlen <= 22:
        raise InvalidValueError(
            f"{network} cannot be this VPC's range: AWS allows nothing larger than an IPv4 /16, "
            "and the subnets do not fit in less than a /22.",
            "Use an IPv4 range from /16 to /22, such as 10.0.0.0/16.",
        )
    return str(network)


def _parse_zones(value: object) -> int | list[str]:
    if re.fullmatch(f"[1-{MAX_ZONES}]", str(value)):
        return int(str(value))
    if isinstance(value, list) and 1 <= len(value) <= MAX_ZONES:
        names = [name for name in map(str, value) if re.fullmatch(r"[a-z-]+-\d+[a-z]", name)]
        if len(set(names)) == len(value):
            return names
    raise InvalidValueError(
        f"{describe(value)} is neither a number of zones nor a list of different zones.",
        f"Write a number from 1 to {MAX_ZONES}, or names such as [eu-west-1a, eu-west-1b].",
    )


class ExistingNetwork(Spec):
    """A VPC of your own."""

    vpc_id: VpcId | None = None
    """The VPC. Defaults to that of the first subnet."""
    subnet_ids: SubnetIds = Field(examples=[["subnet-0123456789abcdef0"]])
    """Private subnets with outbound access. Heads use the first, and workers try them in order."""

    def problems(self) -> Iterator[Problem]:
        if not self.subnet_ids:
            yield Problem(
                ("subnet_ids",), "subnet_ids names no subnet for the nodes.", "Name at least one."
            )


class NetworkSpec(Spec):
    """A new VPC, or an existing one."""

    inherits = ("tags", "roles")

    cidr: Annotated[str, parsed_by(_parse_vpc_cidr)] = "10.0.0.0/16"
    """The VPC's address range, from /16 to /22."""
    zones: Annotated[int | list[str], parsed_by(_parse_zones, int | list[str])] = 2
    """How many zones, or their names. Add new ones at the end, and no subnet moves."""
    nat: Literal["none", "single", "per_zone"] = "single"
    """NAT gateways for the private subnets."""
    flow_logs: bool = False
    """Send the VPC's flow logs to CloudWatch Logs, where they are kept for 30 days."""
    existing: ExistingNetwork | None = None
    """Use this VPC and create nothing."""
    retain_on_delete: bool = False
    """Keep the VPC and all its parts when they leave the stack. Deploy this before `existing`."""
    roles: Roles = Roles()
    """Settings of the IAM role that writes the flow logs."""
    tags: Tags = {}
    """AWS tags."""
    ignore_rules: RuleNames = []
    """Rules to switch off, by name."""

    def within(self, tags: Tags, roles: Roles) -> "NetworkSpec":
        """Returns this network with its tags and roles merged by key over its cluster's."""
        own = {key: getattr(self.roles, key) for key in self.roles.model_fields_set}
        merged = {"tags": tags | self.tags, "roles": roles.model_copy(update=own)}
        return self.model_copy(update=merged)

    def problems(self) -> Iterator[Problem]:
        if self.existing:
            yield from ignored_with_existing(self, "VPC", "cidr", "zones", "nat", "flow_logs")


class SecurityGroupsSpec(Firewall):
    """The security groups of one cluster."""

    vpc_id: VpcId = Field(examples=["vpc-0123456789abcdef0"])
    """The VPC that the cluster is in."""
    head: Listening = Listening()
    """The head, if its ports differ."""
    workers: dict[str, Listening] = {}
    """Worker groups whose ports differ."""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from group_port_problems(self.ports, self.head, self.workers)
