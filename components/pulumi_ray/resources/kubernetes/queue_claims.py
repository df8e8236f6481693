"""Who owns a queue, and whether it may be removed."""

from collections.abc import Collection

from pulumi_ray.core.data import Json
from pulumi_ray.resources.kubernetes.holdings import held, holdings, is_held
from pulumi_ray.resources.kubernetes.live import Address, LiveCluster, stop_if_unanswered
from pulumi_ray.resources.kubernetes.ownership import (
    CLUSTER_WIDE,
    LEASE,
    STACK,
    Thing,
    annotation,
    how_to_adopt,
    is_adoptable,
    kubectl,
    owner_of,
    refusal,
    stack_name,
)
from pulumi_ray.resources.kubernetes.usage import refuse_if_used
from pulumi_ray.upstream import volcano

QUEUE = (volcano.API_VERSION, "Queue")
_USE_IT = "To use it, set existing: true on it."


def _claim_of(queue: str) -> Address:
    return Address(*LEASE, f"pulumi-ray-queue-{queue}", CLUSTER_WIDE)


def queue_to_claim(name: str, queue: str, is_kept: bool, cluster: LiveCluster) -> Thing:
    address, title = Address(*QUEUE, queue), f"the queue {queue}"

    async def inspect(_: bool) -> bool:
        live = await cluster.get(*address)
        others = live if live and not await is_our_queue(live) else None
        if others and not is_adoptable(others):
            fix = f"{_USE_IT} {how_to_adopt(address)}"
            if annotation(others, STACK):
                mark = kubectl("annotate", address, "--overwrite", f"{STACK}={stack_name()}")
                fix += f" If that is this stack's former name, run {mark} instead."
            raise refusal(name, f"{title} belongs to {owner_of(others)}.", fix)
        if not is_kept:
            fix = "Remove its keep_on_destroy."
            await refuse_if_used(name, cluster, title, fix, gangs=True, queue=queue)
        return bool(others)

    fix = f"{_USE_IT} To take it over, set that in its owner's stack first, and run `pulumi up`."
    return Thing(title, _claim_of(queue), fix, inspect)


async def is_our_queue(queue: Json) -> bool:
    """Being in the state is not enough, since a queue that was let go stays there as a read."""
    address = Address.of(*QUEUE, queue)
    # Release 0.2.0 named the stack on the queue, and 0.1.0 read no queue.
    predates_claims = not is_adoptable(queue) and annotation(queue, STACK) in (None, stack_name())
    return await is_held(address, queue) and bool(
        predates_claims or await held(_claim_of(address.name))
    )


async def refuse_removals_in_use(
    environment: str, declared: Collection[str], cluster: LiveCluster
) -> None:
    """Stop an update that would delete one of an environment's queues from under others' work."""
    fix = "Move that work first. Or let go of the queue: keep it here, with existing: true."
    for address, resource in (await holdings(QUEUE[1])).items():
        queue = address.name
        if resource.name != f"{environment}-{queue}" or queue in declared:
            continue
        if await is_our_queue({"metadata": resource.output("metadata")}):
            title = f"the queue {queue}"
            with stop_if_unanswered(environment, f"who uses {title}, which this update deletes"):
                await refuse_if_used(environment, cluster, title, fix, gangs=True, queue=queue)
