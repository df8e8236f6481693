"""What workloads and the operator ask of a scheduler."""

from collections.abc import Iterable
from fractions import Fraction
from typing import ClassVar, Protocol

from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error
from pulumi_ray.formats.cluster_context import ClusterContext
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.kubernetes.status import Reader, scheduling_message
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec


class Scheduler(Protocol):
    owns_suspend: ClassVar[bool]
    """Whether it holds workloads back through their `suspend` field, which users then lose."""

    def operator_values(self) -> Json:
        """Returns the Helm values that make KubeRay work with this scheduler."""

    def workload_labels(self, spec: WorkloadSpec) -> Json:
        """Returns the labels of the top-level object that put a workload in its queue."""

    def pod_annotations(self) -> Json:
        """Returns the annotations of a workload's head and worker pods."""

    def queue_manifests(self) -> list[Json]:
        """Returns the objects of the queues that the stack manages."""

    def queue_capability(self, queue: str, resource: str) -> Fraction | None:
        """Returns the most of a resource that a queue may use, or None if no limit is known."""

    def cluster_context(self, kuberay: str) -> ClusterContext:
        """Returns what the rules for manifests need to know of the cluster."""

    def workload_problems(self, spec: WorkloadSpec, workload: Workload) -> Iterable[Problem]:
        """Reports what this scheduler cannot do for a workload, by the paths of its settings."""

    @staticmethod
    async def release_patch(cluster: Reader, suspended: Json) -> Json | None:
        """Returns the patch that frees a suspended RayCluster's room in its queue, if it needs one.

        The patch is of an object that the RayCluster owns. Every scheduler is asked, since an
        existing operator, or Helm values, may use one that the settings do not name.
        """

    @staticmethod
    async def pending_reason(
        cluster: Reader, workload: Json, unscheduled: list[Json]
    ) -> str | None:
        """Says why a live workload, or its pods that have no node, wait for this scheduler.

        `pulumi-ray status` has no settings, so it asks every scheduler in turn.
        """


class NoScheduler(Scheduler):
    """Pods go to Kubernetes' default scheduler one by one, and there are no queues."""

    owns_suspend = False

    def operator_values(self) -> Json:
        return {}

    def workload_labels(self, spec: WorkloadSpec) -> Json:
        return {}

    def pod_annotations(self) -> Json:
        return {}

    def queue_manifests(self) -> list[Json]:
        return []

    def queue_capability(self, queue: str, resource: str) -> Fraction | None:
        return None

    def cluster_context(self, kuberay: str) -> ClusterContext:
        return ClusterContext(kuberay, {}, volcano=False)

    def workload_problems(self, spec: WorkloadSpec, workload: Workload) -> Iterable[Problem]:
        if spec.queue:
            message = "queue has no effect without Volcano."
            yield error(("queue",), message, "Remove it, or enable Volcano.")

    @staticmethod
    async def release_patch(cluster: Reader, suspended: Json) -> Json | None:
        return None

    @staticmethod
    async def pending_reason(
        cluster: Reader, workload: Json, unscheduled: list[Json]
    ) -> str | None:
        if not unscheduled:
            return None
        pod = unscheduled[0]
        return f"pod {pod['metadata']['name']} has no node: {scheduling_message(pod)}"
