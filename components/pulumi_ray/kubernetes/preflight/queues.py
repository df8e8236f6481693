"""Checks a Volcano queue that the stack does not manage, and that a workload's gang fits in it."""

from collections.abc import Iterator

import pulumi

from pulumi_ray import rules
from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.placeholders import placeholders_in
from pulumi_ray.core.preview_keys import TYPE_PREFIX
from pulumi_ray.core.problems import KeyPath, Problem, suggestion
from pulumi_ray.core.rules import error, rule
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.kubernetes.client.reads import Address, LiveCluster
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.preflight.inventory import Inventory, need, suppliers_of
from pulumi_ray.runtime.preflight import Need, provisional
from pulumi_ray.runtime.siblings import program_resources
from pulumi_ray.upstream.volcano import API_VERSION, DEFAULT_QUEUE, GROUP, ROOT_QUEUE

_QUEUE = (API_VERSION, "Queue")
_BUILT_IN = (DEFAULT_QUEUE, ROOT_QUEUE)  # Volcano creates them when it starts
_RULES = ("gang-exceeds-queue", "gang-outgrows-queue", "queue-not-leaf")


def queue_need(name: str, queue: str, path: KeyPath, cluster: LiveCluster) -> Need:
    """Returns the need for a queue to exist."""

    async def check(inventory: Inventory) -> list[Problem]:
        if queue in _BUILT_IN or await inventory.get(*_QUEUE, queue):
            return []
        others = await inventory.all_if_allowed(*_QUEUE) or []
        problems = _queue_not_found(path, queue, [other["metadata"]["name"] for other in others])
        return list(map(provisional, problems) if await _awaits_volcano(cluster) else problems)

    return need(name, cluster, f"the queue {queue}", check, suppliers_of(Address(*_QUEUE, queue)))


async def _awaits_volcano(cluster: LiveCluster) -> bool:
    """Nobody can create a queue until an update has installed Volcano, so its preview must pass."""
    if not pulumi.runtime.is_dry_run() or await cluster.serves_group(GROUP):
        return False
    types = {resource.pulumi_resource_type for resource in await program_resources()}
    return f"{TYPE_PREFIX}Volcano" in types


def workload_queue_needs(
    name: str, workload: Workload, platform: Platform, cluster: LiveCluster
) -> Iterator[Need]:
    queue = workload.queue.text or DEFAULT_QUEUE
    managed = {key for key, spec in platform.queues.items() if not spec.existing}
    if not platform.volcano.enabled or placeholders_in(workload.queue.value):
        return

    async def check(inventory: Inventory) -> list[Problem]:
        queues = await inventory.all_if_allowed(*_QUEUE)
        if queues is None and workload.queue and queue not in managed:
            queues = list(filter(None, [await inventory.get(*_QUEUE, queue)]))
        live = {obj["metadata"]["name"]: obj for obj in queues or ()}
        for key in (*managed, ROOT_QUEUE):  # the root's capability is the cluster's size just now
            live.pop(key, None)
        closed = _queue_closed(workload.queue.path, queue, dig(live, queue, "status", "state"))
        return [*closed, *_fit_problems(workload, live)]

    if queue not in managed:
        yield queue_need(name, queue, workload.queue.path, cluster)
    yield need(name, cluster, f"the queue {queue}", check, suppliers_of(Address(*_QUEUE, queue)))


def _fit_problems(workload: Workload, live: dict[str, Json]) -> list[Problem]:
    """Returns what the rules for queues find only once they know the live ones."""
    if not any(
        dig(obj, "spec", "capability") or dig(obj, "spec", "parent") not in (None, ROOT_QUEUE)
        for obj in live.values()
    ):
        return []
    stated = workload.context
    actual = stated._replace(queues={**stated.queues, **Located(live).entries})
    found, known = (
        [
            item
            for item in rules.run_rules([Workload(workload.root, context)])
            if item.rule in _RULES
        ]
        for context in (actual, stated)
    )
    return [problem for problem in found if problem not in known]


@rule("not-found")
def _queue_not_found(path: KeyPath, queue: str, others: list[str]) -> Iterator[Problem]:
    """It has each queue that is `existing`, or that a workload names."""
    fix = suggestion(queue, others, "Create it, or name one that `kubectl get queues` lists.")
    yield error(path, f"The queue {queue} does not exist, so nothing in it would start.", fix)


@rule("queue-closed")
def _queue_closed(path: KeyPath, queue: str, state: str | None) -> Iterator[Problem]:
    """A workload's queue is open."""
    if state in ("Closed", "Closing"):
        message = f"The queue {queue} is {state.lower()}, so Volcano starts nothing in it."
        yield error(path, message, "Have its owner open it, or name another queue.")
