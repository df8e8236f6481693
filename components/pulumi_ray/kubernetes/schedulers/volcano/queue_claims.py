"""Who owns a queue, and whether it may be removed."""

from collections.abc import Collection

import pulumi

from pulumi_ray.core.data import Json, differences, dig, without_nulls
from pulumi_ray.core.placeholders import unknowns
from pulumi_ray.core.problems import dotted, listed
from pulumi_ray.kubernetes.client.annotations import FORCE
from pulumi_ray.kubernetes.client.reads import Address, LiveCluster, stop_on_api_error
from pulumi_ray.kubernetes.ownership.claims import (
    CLUSTER_WIDE,
    LEASE,
    STACK,
    ClaimTarget,
    annotation,
    describe_owner,
    how_to_adopt,
    is_adoptable,
    is_declared,
    marking_command,
    ownership_error,
    stack_name,
    stop_managing,
)
from pulumi_ray.kubernetes.ownership.state import is_in_state, recorded_object, recorded_objects
from pulumi_ray.kubernetes.ownership.usage import refuse_if_used
from pulumi_ray.upstream import volcano

QUEUE = (volcano.API_VERSION, "Queue")
_HOW_TO_USE = "To use it, set existing: true on it."


def _claim_of(queue: str) -> Address:
    return Address(*LEASE, f"pulumi-ray-queue-{queue}", CLUSTER_WIDE)


def queue_to_claim(name: str, manifest: Json, is_kept: bool, cluster: LiveCluster) -> ClaimTarget:
    queue = manifest["metadata"]["name"]
    address, title = Address(*QUEUE, queue), f"the queue {queue}"

    async def inspect(_: bool) -> bool:
        live = await cluster.get(*address)
        foreign = live if live and not await is_our_queue(live) else None
        if foreign and not is_adoptable(foreign):
            fix = f"{_HOW_TO_USE} {how_to_adopt(address)}"
            if annotation(foreign, STACK):
                command = marking_command(address)
                fix += f" If that is this stack's former name, run {command} instead."
            raise ownership_error(
                name, f"The queue {queue} belongs to {describe_owner(foreign)}.", fix
            )
        if foreign and (extra := _limits_only_in(foreign["spec"], manifest["spec"])):
            message = (
                f"The queue {queue} has {listed(extra)}, which taking it over would not remove."
            )
            raise ownership_error(
                name, message, "State that here too, and remove it in the next update."
            )
        if not is_kept:
            fix = "Remove its keep_on_destroy."
            await refuse_if_used(name, cluster, title, fix, gangs=True, queue=queue)
        return bool(foreign)

    fix = (
        f"{_HOW_TO_USE} To take it over, set that in its owner's stack first, and run `pulumi up`."
    )
    return ClaimTarget(title, _claim_of(queue), fix, inspect)


def _limits_only_in(live: Json, wanted: Json) -> list[str]:
    if any(unknowns(wanted)):
        return []
    limits = {key: live.get(key) for key in ("capability", "deserved", "guarantee", "priority")}
    limits["parent"] = None if live.get("parent") == volcano.ROOT_QUEUE else live.get("parent")
    paths = differences(without_nulls(limits), wanted)
    return [dotted(path) for path in paths if dig(limits, *path) and dig(wanted, *path) is None]


async def release_queue(
    name: str, queue: str, cluster: LiveCluster, opts: pulumi.ResourceOptions
) -> None:
    address, claim = Address(*QUEUE, queue), _claim_of(queue)
    resource, has_claim = await recorded_object(address), await recorded_object(claim)
    if has_claim and await is_declared(claim, cluster):
        return  # another component of this program manages it
    if has_claim and resource and resource.name != name:
        message = f"The queue {queue} would be deleted with {resource.name}, which created it."
        raise ownership_error(name, message, "First set existing: true there, and run `pulumi up`.")
    await stop_managing(name, address, cluster, opts)


async def is_our_queue(queue: Json) -> bool:
    """Being in the state is not enough, since a queue that was released stays there as a read."""
    address = Address.of(*QUEUE, queue)
    # Release 0.2.0 named the stack on the queue, and 0.1.0 read no queue.
    is_marked_ours = all(annotation(queue, key) for key in FORCE) and not is_adoptable(queue)
    predates_claims = is_marked_ours and annotation(queue, STACK) in (None, stack_name())
    return await is_in_state(address, queue) and bool(
        predates_claims or await recorded_object(_claim_of(address.name))
    )


async def refuse_removals_in_use(
    environment: str, declared: Collection[str], cluster: LiveCluster
) -> None:
    """Stop an update that would delete one of an environment's queues from under others' work."""
    fix = "Move that work first. Or release the queue: keep it here, with existing: true."
    for address, resource in (await recorded_objects(QUEUE[1])).items():
        queue = address.name
        if resource.name != f"{environment}-{queue}" or queue in declared:
            continue
        if await is_our_queue({"metadata": resource.output("metadata")}):
            title = f"the queue {queue}"
            with stop_on_api_error(environment, f"who uses {title}, which this update deletes"):
                await refuse_if_used(environment, cluster, title, fix, gangs=True, queue=queue)
