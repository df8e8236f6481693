"""`fallback` and `capacity_reservation`: where a group's workers come from when EC2 is full."""

from collections.abc import Iterator
from typing import Annotated

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.features.base import ClusterSpec, Contribution, Fact, Feature
from pulumi_ray.ec2.network.settings import aws_id
from pulumi_ray.formats.located import Located
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.types import INPUT, matches_pattern

InstanceType = Annotated[
    str,
    matches_pattern(
        r"[a-z][a-z0-9-]*\.[a-z0-9-]+", "an instance type", "Write it like m6i.xlarge."
    ),
]
Reservation = Annotated[str, aws_id("cr", "a capacity reservation"), INPUT]

_PLACEMENT_GROUP = (("Placement", "GroupName"), ("Placement", "GroupId"))
_SET_BY_A_RESERVATION = (
    ("CapacityReservationSpecification",),
    ("InstanceMarketOptions",),
    *_PLACEMENT_GROUP,
)


class Fallback(Spec):
    """What a group launches when AWS has no capacity for its first choice."""

    instance_types: list[InstanceType] = []
    """Other types, in the order to try them."""
    on_demand: bool = False
    """Once every type has failed as Spot, try them all as on-demand."""


def _contribute(spec: ClusterSpec, deployed: Deployed) -> Contribution:
    agent: Json = {}
    for name, group in spec.workers.items():
        if group.fallback.instance_types or group.fallback.on_demand:
            agent.setdefault("fallbacks", {})[name] = group.fallback.model_dump()
        if group.capacity_reservation:
            agent.setdefault("reservations", {})[name] = group.capacity_reservation
    return Contribution(agent=agent)


def _fallback_conflicts(spec: ClusterSpec) -> Iterator[Problem]:
    for name, group in spec.workers.items():
        path = ("workers", name, "fallback")
        is_spot = group.spot or "InstanceMarketOptions" in group.node_config
        if group.fallback.on_demand and not is_spot:
            message = "on_demand has no effect, since this group is on-demand anyway."
            yield error((*path, "on_demand"), message, "Set spot: true, or remove it.")
        if group.fallback.instance_types and group.efa:
            message = "Other types cannot go with efa, whose interfaces are those of one type."
            yield error((*path, "instance_types"), message, "Give each type a group of its own.")
        is_reserved = group.capacity_reservation or dig(
            group.node_config, "CapacityReservationSpecification", "CapacityReservationTarget"
        )
        if is_reserved and group.fallback != Fallback():
            message = "fallback cannot go with a capacity reservation, which is for one type."
            yield error(path, message, "Give the other choices a group of their own.")


def _reservation_conflicts(spec: ClusterSpec) -> Iterator[Problem]:
    for name, group in spec.workers.items():
        if not group.capacity_reservation:
            continue
        if group.spot:
            message = "spot cannot go with capacity_reservation, which holds no Spot instances."
            yield error(("workers", name, "spot"), message, "Give Spot workers their own group.")
        for keys in _SET_BY_A_RESERVATION:
            if dig(group.node_config, *keys):
                yield error(
                    ("workers", name, "node_config", *keys),
                    f"{keys[-1]} cannot go with capacity_reservation, which sets it.",
                    "Remove one of the two.",
                )


def _capacity_block_conflicts(spec: ClusterSpec) -> Iterator[Problem]:
    for name, group in spec.workers.items():
        for keys in _PLACEMENT_GROUP:
            if group.uses_capacity_block() and dig(group.node_config, *keys):
                yield error(
                    ("workers", name, "node_config", *keys),
                    "A Capacity Block takes no placement group, so every launch would fail.",
                    "Remove it. A block's instances are close together already.",
                )


def _facts(cluster_yaml: Located) -> Iterator[Fact]:
    for group, reservation in cluster_yaml.at("metadata", "reservations").texts.items():
        yield Fact("Capacity", "the reservation for new workers of", reservation, subject=group)


CAPACITY = Feature(
    _contribute,
    rules=(_fallback_conflicts, _reservation_conflicts, _capacity_block_conflicts),
    facts=_facts,
)
