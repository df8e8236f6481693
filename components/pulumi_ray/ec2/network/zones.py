"""The zones of a new VPC's subnets."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pulumi

from pulumi_ray.aws import lookups
from pulumi_ray.aws.invoke import Options
from pulumi_ray.core.problems import Problem
from pulumi_ray.ec2.network.zone_choice import next_zone
from pulumi_ray.runtime.outputs import known_unless_secret
from pulumi_ray.runtime.reporting import RefusedError


class InstanceTypesToPlace(NamedTuple):
    """The instance types that will launch in a network's subnets."""

    heads: tuple[str, ...] = ()
    workers: tuple[str, ...] = ()


def zone_after(
    name: str,
    earlier: Sequence[pulumi.Output[str]],
    wanted: int | list[str],
    tenants: InstanceTypesToPlace,
    barred_ids: Sequence[str],
    opts: Options,
) -> pulumi.Output[str]:
    """The zone for the next subnets. It has no dependencies, so no replacement spreads by it."""

    async def offered(types: Iterable[str]) -> list[frozenset[str]]:
        found = await asyncio.gather(*(lookups.zones_offering(each, opts) for each in types))
        return list(filter(None, found))

    async def choose() -> Any:
        names = await lookups.zone_names(opts, barred_ids)
        if not names and pulumi.runtime.is_dry_run():
            return pulumi.UNKNOWN
        has_them = len(names) >= wanted if isinstance(wanted, int) else {*wanted} <= {*names}
        if not has_them:
            use = " for EKS" if barred_ids else ""
            message = f"the region has only these zones{use}: {', '.join(names)}."
            raise RefusedError(name, [Problem(("zones",), message, "Choose among them.")])
        if isinstance(wanted, list):
            return wanted[len(earlier)]
        heads, workers = await asyncio.gather(*map(offered, tenants))
        taken = [await known_unless_secret(each) for each in earlier]
        return next_zone(names, taken, wanted, heads, workers) if all(taken) else pulumi.UNKNOWN

    return pulumi.Output.from_input(choose()).apply(str)
