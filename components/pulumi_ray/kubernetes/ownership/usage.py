"""Who else uses a queue or an installation, which is then not removed."""

from collections.abc import AsyncIterator, Iterator

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule
from pulumi_ray.kubernetes.client.reads import Address, LiveCluster
from pulumi_ray.kubernetes.ownership.claims import is_adoptable
from pulumi_ray.kubernetes.ownership.state import is_in_state
from pulumi_ray.runtime.reporting import report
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
    """Raises if others' Ray workloads, or with `gangs` any PodGroups, exist or are in `queue`."""
    users = [
        str(address)
        async for address, live in _unfinished_work(cluster, gangs, queue)
        if is_adoptable(live) or not await is_in_state(address, live)  # a retained one stays
    ]
    report(name, _in_use_problems(title, users, fix))


@rule("still-in-use", mandatory=True)
def _in_use_problems(title: str, users: list[str], fix: str) -> Iterator[Problem]:
    """A stack removes no queue or chart that other stacks' work, or retained work, still uses."""
    if not users:
        return
    if len(users) > _MOST_NAMED:
        users = [*users[:_MOST_NAMED], f"{len(users) - _MOST_NAMED} more"]
    message = f"This stack cannot remove {title} while others' or retained work uses it"
    yield error((), f"{message}: {listed(users)}.", fix)


async def _unfinished_work(
    cluster: LiveCluster, gangs: bool, queue: str | None
) -> AsyncIterator[tuple[Address, Json]]:
    selector = f"{volcano.QUEUE_LABEL}={queue}" if queue else ""
    for kind in kinds.KINDS:
        for live in await cluster.find(kinds.API_VERSION, kind, label_selector=selector):
            if not (_is_created_by_kuberay(live) or dig(live, "status", "endTime")):
                yield Address.of(kinds.API_VERSION, kind, live), live
    if gangs:
        for gang in await cluster.find(volcano.API_VERSION, "PodGroup"):
            is_finished = dig(gang, "status", "phase") == "Completed"
            is_in_queue = queue in (None, dig(gang, "spec", "queue"))
            if is_in_queue and not (is_finished or _is_created_by_kuberay(gang)):
                yield Address.of(volcano.API_VERSION, "PodGroup", gang), gang


def _is_created_by_kuberay(obj: Json) -> bool:
    owners = dig(obj, "metadata", "ownerReferences") or []
    return any(owner["apiVersion"] == kinds.API_VERSION for owner in owners)
