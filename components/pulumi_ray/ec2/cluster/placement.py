"""Puts each node type of a cluster in the subnets whose zones offer its instance type."""

import asyncio
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pulumi

from pulumi_ray.aws.invoke import Options, filters, or_warn
from pulumi_ray.aws.lookups import zone_of, zones_offering
from pulumi_ray.core.placeholders import DeferredItems, Unknown, placeholder
from pulumi_ray.core.problems import KeyPath, Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.ec2.cluster.instance_types import fallback_settings
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec, Ec2Head, Ec2Workers
from pulumi_ray.ec2.network.component import NetworkHandle, region_problems
from pulumi_ray.ec2.network.layout import InstanceTypesToPlace
from pulumi_ray.remote.shared.fleet import CLUSTER_TAG, GROUP_TAG
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.outputs import known_unless_secret


class _Subnet(NamedTuple):
    id: pulumi.Input[str]
    zone: str | None  # None if it is not known


class _Choice(NamedTuple):
    subnets: list[_Subnet]  # if it is empty, the subnets stay as they were given
    problems: list[Problem]  # their paths start at the node type


def instance_types_to_place(clusters: Iterable[Ec2ClusterSpec]) -> InstanceTypesToPlace:
    """Returns the types of the nodes that name no subnets of their own."""
    nodes = [node for spec in clusters for node in spec.nodes().values() if not node.subnet_ids]
    return InstanceTypesToPlace(
        tuple(node.instance_type for node in nodes if isinstance(node, Ec2Head)),
        tuple(node.instance_type for node in nodes if isinstance(node, Ec2Workers)),
    )


class Placement:
    def __init__(
        self,
        spec: Ec2ClusterSpec,
        network: NetworkHandle,
        cluster_name: pulumi.Output[str],
        opts: Options,
    ) -> None:
        self._network, self._cluster_name, self._opts = network, cluster_name, opts
        self._nodes = spec.nodes()
        self._choices = {
            path: asyncio.ensure_future(self._choose_subnets(path[-1], node))
            for path, node in self._nodes.items()
        }
        self.group_subnets = {
            name: self._subnet_placeholders(name, group) for name, group in spec.workers.items()
        }

    async def problems(self) -> list[Problem]:
        choices = await asyncio.gather(*self._choices.values())
        # Another region's zones offer no type at all, so any other finding would mislead.
        if wrong_region := await region_problems(self._network, self._opts):
            return wrong_region
        problems: list[Problem] = []
        for (path, node), choice in zip(self._nodes.items(), choices, strict=True):
            findings = list(choice.problems)
            for setting, fallback in fallback_settings(node).items():
                offered = await zones_offering(fallback, self._opts)
                findings += _fallback_not_offered(setting, fallback, offered, choice.subnets)
            problems += (problem.under(*path) for problem in findings)
        return problems

    def _configured_subnets(self, node: Ec2Head | Ec2Workers) -> Any:
        """Returns a list of Inputs, or an Output of a whole list."""
        return with_outputs(node.subnet_ids or self._network.private_subnets)

    def _subnet_placeholders(self, name: str, group: Ec2Workers) -> list[str]:
        async def ids() -> Any:
            subnets = (await self._choices["workers", name]).subnets
            return [subnet.id for subnet in subnets] or self._configured_subnets(group)

        return [placeholder(Unknown("subnets", pulumi.Output.from_input(ids())), DeferredItems)]

    async def _choose_subnets(self, name: str, node: Ec2Head | Ec2Workers) -> _Choice:
        offered = await zones_offering(node.instance_type, self._opts)
        if offered is None or not (subnets := await self._subnets_with_zones(node)):
            return _Choice([], [])
        if not offered:
            return _Choice([], list(_offered_nowhere(node.instance_type)))
        usable = [subnet for subnet in subnets if subnet.zone is None or subnet.zone in offered]
        if isinstance(node, Ec2Head):
            # The head's address belongs to its subnet, so it is never moved unasked.
            if subnets[0].zone in (None, *offered) or await self._runs_in(subnets[0], name, node):
                return _Choice([], [])
        elif usable:
            if node.has_placement_group():
                usable = [await self._placement_group_subnet(usable, name, node)]
            return _Choice(usable, [])
        zones = [subnet.zone for subnet in subnets if subnet.zone]
        fix = await self._how_to_move(node, subnets, offered)
        tried = zones[:1] if isinstance(node, Ec2Head) else zones
        return _Choice([], list(_not_offered_here(node.instance_type, offered, tried, fix)))

    async def _subnets_with_zones(self, node: Ec2Head | Ec2Workers) -> list[_Subnet]:
        ids = self._configured_subnets(node)
        if isinstance(ids, pulumi.Output):
            ids = [ids[position] for position in range(len(await known_unless_secret(ids) or ()))]
        if self._is_in_own_vpc(node):
            zones = await asyncio.gather(*map(known_unless_secret, self._network.zones))
        else:
            zones = await asyncio.gather(*(zone_of(subnet, self._opts) for subnet in ids))
        return list(map(_Subnet, ids, zones))

    def _is_in_own_vpc(self, node: Ec2Head | Ec2Workers) -> bool:
        return self._network.owns_subnets and not node.subnet_ids

    async def _placement_group_subnet(
        self, usable: list[_Subnet], name: str, group: Ec2Workers
    ) -> _Subnet:
        """A placement group lies in one zone, so a group stays with its running workers."""
        if len(usable) > 1:
            for subnet in usable:
                if await self._runs_in(subnet, name, group):
                    return subnet
        return usable[0]

    async def _runs_in(self, subnet: _Subnet, name: str, node: Ec2Head | Ec2Workers) -> bool:
        """Returns True if this node type already has an instance in the subnet's zone."""
        if not (subnet.zone and (cluster := await known_unless_secret(self._cluster_name))):
            return False
        matching = {
            f"tag:{CLUSTER_TAG}": cluster,
            f"tag:{GROUP_TAG}": name,
            "instance-type": node.instance_type,
            "availability-zone": subnet.zone,
        }
        states = ["pending", "running", "stopped"]
        answer = await or_warn(
            "ec2/getInstances",
            {"filters": filters(matching), "instanceStateNames": states},
            self._opts,
            "The zones of running nodes are not known.",
            "To look them up, allow ec2:DescribeInstances.",
        )
        return bool(answer.get("ids"))

    async def _how_to_move(
        self, node: Ec2Head | Ec2Workers, subnets: list[_Subnet], offered: frozenset[str]
    ) -> str:
        """Returns the edit that puts the node in a zone which offers its type."""
        zones = [subnet.zone for subnet in subnets if subnet.zone]
        # The shortest name is that of an ordinary zone, and not of a Local Zone.
        best = min(offered, key=lambda zone: (zone not in zones, len(zone), zone))
        if self._is_in_own_vpc(node) and isinstance(node, Ec2Head):
            order = ", ".join(dict.fromkeys([best, *zones]))
            return f"Set the network's zones: [{order}], which replaces any subnets that it has."
        if self._is_in_own_vpc(node):
            return f"Set the network's zones: [{', '.join([*zones, best])}], which moves nothing."
        if best in zones:
            subnet_id = next(subnet.id for subnet in subnets if subnet.zone == best)
            return f"Set head.subnet_ids: [{await known_unless_secret(subnet_id)}]."
        return "Name a subnet in one of those zones under this node's subnet_ids."


@rule("zone-unavailable", mandatory=True)
def _not_offered_here(
    instance_type: str, offered: frozenset[str], zones: list[str], fix: str
) -> Iterator[Problem]:
    """The head's zone offers its instance type, and so does one of each group's zones."""
    yield error(
        ("instance_type",),
        f"{instance_type} is offered in {listed(sorted(offered))}, not in "
        f"{listed(dict.fromkeys(zones), 'or')}.",
        f"{fix} Or choose another type.",
    )


@rule("type-not-offered")
def _offered_nowhere(instance_type: str) -> Iterator[Problem]:
    """AWS lists some zone that offers each instance type to the account."""
    yield warning(
        ("instance_type",),
        f"AWS lists no zone that offers {instance_type} to this account, so launches may fail.",
        "Choose another type, unless you know that it launches.",
    )


@rule("type-not-offered")
def _fallback_not_offered(
    path: KeyPath, fallback: str, offered: frozenset[str] | None, subnets: list[_Subnet]
) -> Iterator[Problem]:
    """Each fallback is offered in one of its group's zones."""
    zones = {subnet.zone or "" for subnet in subnets}
    if offered is not None and zones and all(zones) and not zones & offered:
        yield warning(
            path,
            f"{fallback} is not offered in {listed(sorted(zones), 'or')}, so it never launches.",
            "Choose a type that is offered where the group's first choice launches.",
        )
