"""Volcano as a workload's scheduler. KubeRay gives each Ray cluster a PodGroup, its gang."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction

from pulumi_ray.core.data import Json, dig, drop_empty
from pulumi_ray.core.placeholders import DeferredText, as_preview
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.quantity import amount
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.cluster_context import ClusterContext, context_of_manifests
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.kubernetes.schedulers.base import Scheduler
from pulumi_ray.kubernetes.schedulers.volcano import gates
from pulumi_ray.kubernetes.schedulers.volcano.queues import queue_manifest, unknown_queue_problems
from pulumi_ray.kubernetes.schedulers.volcano.settings import QueueSpec, VolcanoSpec
from pulumi_ray.kubernetes.status import Reader, last_event, scheduling_message
from pulumi_ray.kubernetes.types import resource_list
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.volcano import (
    API_VERSION,
    DEFAULT_QUEUE,
    GATE_ANNOTATION,
    PRIORITY_LABEL,
    QUEUE_LABEL,
)

_POD_GROUP = (API_VERSION, "PodGroup")


@dataclass(frozen=True)
class VolcanoScheduler(Scheduler):
    owns_suspend = False

    settings: VolcanoSpec
    queues: Mapping[str, QueueSpec]
    has_every_queue: bool  # a component that stands alone knows only the queues that it is given

    def operator_values(self) -> Json:
        return {"batchScheduler": {"name": "volcano"}}

    def workload_labels(self, spec: WorkloadSpec) -> Json:
        if spec.kind.is_scheduled:
            return {}  # its runs would inherit none
        return drop_empty({QUEUE_LABEL: spec.queue, PRIORITY_LABEL: spec.priority_class})

    def pod_annotations(self) -> Json:
        # A Volcano that has no scheduling gates ignores it.
        return {GATE_ANNOTATION: "true"} if self.settings.node_autoscaler else {}

    def queue_manifests(self) -> list[Json]:
        return [
            queue_manifest(name, spec) for name, spec in self.queues.items() if not spec.existing
        ]

    def queue_capability(self, queue: str, resource: str) -> Fraction | None:
        lineage: dict[str, QueueSpec] = {}
        while queue in self.queues and queue not in lineage:  # a rule reports a cycle
            lineage[queue] = self.queues[queue]
            queue = lineage[queue].parent or ""
        limits = (amount(resource_list(spec.capability).get(resource)) for spec in lineage.values())
        return min(filter(None, limits), default=None)

    def cluster_context(self, kuberay: str) -> ClusterContext:
        queues = [queue_manifest(name, spec) for name, spec in self.queues.items()]
        return context_of_manifests(as_preview(queues), kuberay, True)

    def workload_problems(self, spec: WorkloadSpec, workload: Workload) -> Iterator[Problem]:
        if self.has_every_queue:
            yield from unknown_queue_problems("queue", spec.queue, self.queues)
        is_known = not isinstance(spec.queue, DeferredText)
        if spec.kind.is_scheduled and is_known and spec.queue not in (None, DEFAULT_QUEUE):
            message = (
                f"The queue {spec.queue} cannot hold a job with a schedule, since KubeRay puts "
                f"each run in {DEFAULT_QUEUE}."
            )
            yield error(("queue",), message, "Remove queue or schedule.")
        if spec.kind.runs_once:
            yield from _finished_job_holds_queue(workload.context.kuberay)
        if self.settings.gates_pods:
            yield from gates.uncounted_resources(workload, self.queues.values())

    @staticmethod
    async def release_patch(cluster: Reader, suspended: Json) -> Json | None:
        """Volcano goes on reserving room for a PodGroup with no pods. Resuming restores it."""
        metadata = suspended["metadata"]
        name = f"ray-{metadata['name']}-pg"
        gang = await cluster.get(*_POD_GROUP, name, metadata["namespace"])
        if not gang:
            return None
        resources = {"cpu", "memory", *(dig(gang, "spec", "minResources") or {})}
        spec = {
            "minResources": dict.fromkeys(sorted(resources), "0"),
            # KubeRay sets these only once, and the patch may be what creates the PodGroup.
            "queue": dig(metadata, "labels", QUEUE_LABEL),
            "priorityClassName": dig(metadata, "labels", PRIORITY_LABEL),
        }
        return {
            "apiVersion": API_VERSION,
            "kind": "PodGroup",
            "metadata": {"name": name},
            "spec": drop_empty(spec),
        }

    @staticmethod
    async def pending_reason(
        cluster: Reader, workload: Json, unscheduled: list[Json]
    ) -> str | None:
        pod = unscheduled[0] if unscheduled else {}
        name = dig(pod, "metadata", "annotations", "scheduling.k8s.io/group-name")
        gang = name and await cluster.get(*_POD_GROUP, name, workload["metadata"]["namespace"])
        if not gang:
            return None
        queue = dig(gang, "spec", "queue")
        if dig(gang, "status", "phase") != "Pending":
            reason = scheduling_message(pod)
            return f"pod {pod['metadata']['name']} of queue {queue} has no node: {reason}"
        needs = dig(gang, "spec", "minResources") or {}
        sizes = ", ".join(f"{resource} {size}" for resource, size in needs.items())
        # Volcano says in a Normal event why it does not enqueue a gang.
        reason = await last_event(cluster, gang, "Normal") or "the queue or the cluster is full"
        return f"its gang, which needs {sizes}, waits in queue {queue}: {reason}"


@rule("job-holds-queue")
def _finished_job_holds_queue(kuberay: str) -> Iterator[Problem]:
    """Under Volcano, KubeRay's version frees a job's share of its queue when the job finishes."""
    if not versions.JOB_FREES_QUEUE.holds(kuberay=kuberay):
        yield warning(
            (),
            f"On KubeRay {kuberay}, a finished job keeps its share of its queue for ever.",
            f"Use {versions.JOB_FREES_QUEUE}, or remove each job once it has finished.",
        )
