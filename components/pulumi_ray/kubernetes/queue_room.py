"""Holds the workloads of a stack against the queues that they share."""

from collections.abc import Iterator
from typing import NamedTuple

from pulumi_ray.core.placeholders import as_preview
from pulumi_ray.core.problems import KeyPath, Problem, listed
from pulumi_ray.core.quantity import show
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats import gang_resources
from pulumi_ray.formats.cluster_context import ClusterContext
from pulumi_ray.formats.gang_resources import Resources, add_resources
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Workload, queue_ancestry
from pulumi_ray.kubernetes.settings import KubernetesSection
from pulumi_ray.kubernetes.workloads.manifest import workload_manifest
from pulumi_ray.upstream.kinds import Kind
from pulumi_ray.upstream.volcano import DEFAULT_QUEUE


class _Gang(NamedTuple):
    path: KeyPath
    kind: Kind
    queues: list[str]  # its own, and those above it
    needs: Resources


@rule("queue-full")
def queue_room_problems(section: KubernetesSection, context: ClusterContext) -> Iterator[Problem]:
    """Beside the stack's clusters and services, which never leave it, a queue's capability has room
    for each workload's smallest gang, and for the second cluster of a service's upgrade."""
    limits = {
        name: gang_resources.parse_quantities(queue.at("spec", "capability"))
        for name, queue in context.queues.items()
    }
    if not any(limits.values()):
        return
    gangs = list(_gangs(section, context))
    for queue, limit in limits.items():
        # A gang that is too large by itself has an error of its own.
        own = [gang for gang in gangs if queue in gang.queues and not _excess([gang], limit)]
        lasting = [gang for gang in own if not gang.kind.runs_once]
        is_overfull = bool(_excess(lasting, limit))
        waiting = [gang for gang in own if gang.kind.runs_once or gang.kind.serves]
        for gang in lasting[-1:] if is_overfull else waiting:
            together = lasting if is_overfull else [*lasting, gang]
            if excess := _excess(together, limit):
                names = listed(dict.fromkeys(member.path[-1] for member in together))
                if is_overfull:
                    effect = f"{names} at once, so one of them would wait for ever"
                elif gang.kind.serves:
                    effect = f"{names} and a second cluster, so this service could not be upgraded"
                else:
                    effect = f"{names} at once, so this job would wait for ever"
                yield warning(
                    (*gang.path, "queue"),
                    f"The queue {queue} has no room for {effect}: that takes {excess}.",
                    "Raise the queue's capability, or lower the minimum number of pods.",
                )


def _gangs(section: KubernetesSection, context: ClusterContext) -> Iterator[_Gang]:
    platform = section.platform
    for key, name, spec in section.workloads():
        manifest = as_preview(workload_manifest(name, spec, platform)) | {"kind": spec.kind.name}
        workload = Workload(Located(manifest), context)
        if not workload.body.at("suspend").is_true:
            queues = queue_ancestry(workload.queue.text or DEFAULT_QUEUE, context.queues)
            needs = gang_resources.total_resources(gang_resources.min_gang(workload))
            yield _Gang((key, name), spec.kind, list(queues), needs)


def _excess(gangs: list[_Gang], limits: Resources) -> str | None:
    needed = add_resources(*(gang.needs for gang in gangs))
    excess = [
        f"{show(name, needed[name])} {name} where it allows {show(name, limit)}"
        for name, limit in limits.items()
        if limit and needed.get(name, 0) > limit
    ]
    return listed(excess) if excess else None
