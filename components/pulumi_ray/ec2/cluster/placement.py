"""Puts each node type of a cluster where its instance type is offered."""

import asyncio
from collections.abc import Iterable
from typing import Any, NamedTuple

import pulumi

from pulumi_ray.aws.invoke import Options
from pulumi_ray.aws.lookups import zone_of, zones_offering
from pulumi_ray.core.placeholders import DeferredItems, Unknown, placeholder
from pulumi_ray.core.problems import KeyPath, Problem, listed
from pulumi_ray.ec2.cluster import lookups
from pulumi_ray.ec2.cluster.instance_types import type_setting
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec, Ec2Head, Ec2Workers
from pulumi_ray.ec2.network.component import NetworkHandle
from pulumi_ray.ec2.network.zones import InstanceTypesToPlace
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.outputs import known_unless_secret


class _Subnet(NamedTuple):
    id: pulumi.Input[str]
    zone: str | None  # None if it is not known


class _Verdict(NamedTuple):
    usable: list[_Subnet] | None = None  # None leaves the subnets as they were given
    problem: Problem | None = None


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
        self._verdicts = {
            path: asyncio.ensure_future(self._judge(path, node))
            for path, node in self._nodes.items()
        }
        self.group_subnets = {
            name: self._as_items(("workers", name), group) for name, group in spec.workers.items()
        }

    async def problems(self) -> list[Problem]:
        verdicts = await asyncio.gather(*self._verdicts.values())
        problems = [each.problem for each in verdicts if each.problem]
        for (path, node), verdict in zip(self._nodes.items(), verdicts, strict=True):
            problems += await self._unusable_fallbacks(path, node, verdict.usable or [])
        return problems

    async def _unusable_fallbacks(
        self, path: KeyPath, node: Ec2Head | Ec2Workers, usable: list[_Subnet]
    ) -> list[Problem]:
        zones, problems = {each.zone or "" for each in usable}, []
        for position, name in list(enumerate(node.instance_types()))[1:]:
            offered = await zones_offering(name, self._opts)
            if offered is not None and zones and all(zones) and not zones & offered:
                message = f"{name} is not offered in {listed(sorted(zones), 'or')}."
                fix = f"Choose a type that is offered where {node.instance_type} launches."
                problems.append(Problem((*path, *type_setting(position)), message, fix, "warning"))
        return problems

    def _given(self, node: Ec2Head | Ec2Workers) -> Any:
        """A list of Inputs, or an Output of a whole list."""
        return with_outputs(node.subnet_ids or self._network.private_subnets)

    def _as_items(self, path: tuple[str, ...], group: Ec2Workers) -> list[str]:
        async def ids() -> Any:
            usable = (await self._verdicts[path]).usable
            return [each.id for each in usable] if usable else self._given(group)

        return [placeholder(Unknown("subnets", pulumi.Output.from_input(ids())), DeferredItems)]

    async def _judge(self, path: KeyPath, node: Ec2Head | Ec2Workers) -> _Verdict:
        offered = await zones_offering(node.instance_type, self._opts)
        if offered is None or not (subnets := await self._subnets(node)):
            return _Verdict()
        if not offered:
            message = f"AWS lists no zone that offers {node.instance_type} to this account."
            fix = "Choose another type, unless you know that it launches."
            return _Verdict(problem=Problem((*path, "instance_type"), message, fix, "warning"))
        usable = [each for each in subnets if each.zone is None or each.zone in offered]
        if isinstance(node, Ec2Head):
            # The head's address belongs to its subnet, so it is never moved unasked.
            if subnets[0].zone in (None, *offered) or await self._runs_in(subnets[0], path, node):
                return _Verdict()
        elif usable:
            is_in_one_zone = node.has_placement_group()
            return _Verdict([await self._home(usable, path, node)] if is_in_one_zone else usable)
        return _Verdict(problem=await self._refusal(path, node, subnets, offered))

    async def _subnets(self, node: Ec2Head | Ec2Workers) -> list[_Subnet]:
        ids = self._given(node)
        if isinstance(ids, pulumi.Output):
            ids = [ids[position] for position in range(len(await known_unless_secret(ids) or ()))]
        if self._is_in_own_vpc(node):
            zones = await asyncio.gather(*map(known_unless_secret, self._network.zones))
        else:
            zones = await asyncio.gather(*(zone_of(each, self._opts) for each in ids))
        return list(map(_Subnet, ids, zones))

    def _is_in_own_vpc(self, node: Ec2Head | Ec2Workers) -> bool:
        return self._network.owns_subnets and not node.subnet_ids

    async def _home(self, usable: list[_Subnet], path: KeyPath, group: Ec2Workers) -> _Subnet:
        """A placement group lies in one zone, so a group stays with its running workers."""
        for subnet in usable if len(usable) > 1 else ():
            if await self._runs_in(subnet, path, group):
                return subnet
        return usable[0]

    async def _runs_in(self, subnet: _Subnet, path: KeyPath, node: Ec2Head | Ec2Workers) -> bool:
        if not (subnet.zone and (cluster := await known_unless_secret(self._cluster_name))):
            return False
        node_type = str(path[-1])
        return await lookups.runs(cluster, node_type, node.instance_type, subnet.zone, self._opts)

    async def _refusal(
        self,
        path: KeyPath,
        node: Ec2Head | Ec2Workers,
        subnets: list[_Subnet],
        offered: frozenset[str],
    ) -> Problem:
        is_head = isinstance(node, Ec2Head)
        zones = [each.zone for each in subnets if each.zone]
        # The shortest name is that of an ordinary zone, and not of a Local Zone.
        best = min(offered, key=lambda zone: (zone not in zones, len(zone), zone))
        if self._is_in_own_vpc(node) and is_head:
            order = ", ".join(dict.fromkeys([best, *zones]))
            fix = f"Set the network's zones: [{order}], which replaces any subnets that it has"
        elif self._is_in_own_vpc(node):
            fix = f"Set the network's zones: [{', '.join([*zones, best])}], which moves nothing"
        elif best in zones:
            there = next(each.id for each in subnets if each.zone == best)
            fix = f"Set head.subnet_ids: [{await known_unless_secret(there)}]"
        else:
            fix = "Name a subnet in one of those zones under this node's subnet_ids"
        lacking = listed(dict.fromkeys(zones[:1] if is_head else zones), "or")
        message = f"{node.instance_type} is offered in {listed(sorted(offered))}, not in {lacking}."
        return Problem((*path, "instance_type"), message, f"{fix}. Or choose another type.")


def instance_types_to_place(clusters: Iterable[Ec2ClusterSpec]) -> InstanceTypesToPlace:
    nodes = [node for each in clusters for node in each.nodes().values() if not node.subnet_ids]
    return InstanceTypesToPlace(
        tuple(node.instance_type for node in nodes if isinstance(node, Ec2Head)),
        tuple(node.instance_type for node in nodes if isinstance(node, Ec2Workers)),
    )
