"""Who else uses a queue or an installation, which is then not removed."""

from collections.abc import AsyncIterator

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.problems import listed
from pulumi_ray.kubernetes.client.reads import Address, LiveCluster
from pulumi_ray.kubernetes.ownership.claims import is_adoptable, refusal
from pulumi_ray.kubernetes.ownership.state import is_in_state
from pulumi_ray.upstream import kinds, volcano

_MOST_NAMED = 3


async def refuse_if_used(
    name: str,
    cluster: LiveCluster,
    title: str,
    fix: str,
    *,
    gangs: bool,
    queue: str | None = None,
) -> None:
    """Users are others' Ray workloads and with `gangs` any gang: all, or those in one queue."""
    users = [
        str(address)
        async for address, live in _candidates(cluster, gangs, queue)
        if is_adoptable(live) or not await is_in_state(address, live)  # a retained one stays
    ]
    if users:
        more = [f"{len(users) - _MOST_NAMED} more"] if users[_MOST_NAMED:] else []
        message = f"{title} cannot be removed while others' or retained work uses it: "
        raise refusal(name, f"{message}{listed(users[:_MOST_NAMED] + more)}.", fix)


async def _candidates(
    cluster: LiveCluster, gangs: bool, queue: str | None
) -> AsyncIterator[tuple[Address, Json]]:
    selector = f"{volcano.QUEUE_LABEL}={queue}" if queue else ""
    for kind in kinds.KINDS:
        for live in await cluster.find(kinds.API_VERSION, kind, label_selector=selector):
            if not (_is_made_by_kuberay(live) or dig(live, "status", "endTime")):
                yield Address.of(kinds.API_VERSION, kind, live), live
    if gangs:
        for gang in await cluster.find(volcano.API_VERSION, "PodGroup"):
            is_over = dig(gang, "status", "phase") == "Completed"
            is_in_queue = queue in (None, dig(gang, "spec", "queue"))
            if is_in_queue and not (is_over or _is_made_by_kuberay(gang)):
                yield Address.of(volcano.API_VERSION, "PodGroup", gang), gang


def _is_made_by_kuberay(obj: Json) -> bool:
    owners = dig(obj, "metadata", "ownerReferences") or []
    return any(owner["apiVersion"] == kinds.API_VERSION for owner in owners)
