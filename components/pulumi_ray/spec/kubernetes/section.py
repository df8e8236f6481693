"""The `kubernetes` section of an environment."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from pulumi_ray.core.placeholders import Late
from pulumi_ray.core.problems import Problem, nearest
from pulumi_ray.spec.kubernetes.platform import (
    Connection,
    OperatorSpec,
    Platform,
    QueueSpec,
    VolcanoSpec,
)
from pulumi_ray.spec.kubernetes.types import Namespace
from pulumi_ray.spec.kubernetes.workloads import ClusterSpec, JobSpec, ServiceSpec, WorkloadSpec
from pulumi_ray.upstream.volcano import DEFAULT_QUEUE, ROOT_QUEUE


class KubernetesSpec(Connection):
    """Ray on Kubernetes."""

    namespace: Namespace = "default"
    """The namespace of every workload that names none."""
    create_namespaces: bool = True
    """Create the workloads' namespaces. Turn it off for namespaces that others manage."""
    operator: OperatorSpec = OperatorSpec()
    """The KubeRay operator."""
    volcano: VolcanoSpec = VolcanoSpec()
    """The Volcano scheduler."""
    queues: dict[str, QueueSpec] = {}
    """Volcano queues, by name."""
    clusters: dict[str, ClusterSpec] = {}
    """Ray clusters, by name."""
    jobs: dict[str, JobSpec] = {}
    """Ray jobs, by name."""
    services: dict[str, ServiceSpec] = {}
    """Ray services, by name."""

    @property
    def platform(self) -> Platform:
        return Platform(self.operator, self.volcano, self.queues)

    def workloads(self) -> Iterator[tuple[str, str, WorkloadSpec]]:
        """Each workload with its section and name."""
        for section in ("clusters", "jobs", "services"):
            yield from ((section, name, each) for name, each in getattr(self, section).items())

    def queues_parents_first(self) -> list[tuple[str, QueueSpec]]:
        parents = {name: {queue.parent} & self.queues.keys() for name, queue in self.queues.items()}
        return [(str(n), self.queues[str(n)]) for n in TopologicalSorter(parents).static_order()]

    def workload_namespaces(self) -> list[str]:
        """But for those that a chart's installation creates."""
        used = dict.fromkeys(workload.namespace for _, _, workload in self.workloads())
        return [n for n in used if not (self.operator.creates(n) or self.volcano.creates(n))]

    def problems(self) -> Iterator[Problem]:
        try:
            self.queues_parents_first()
        except CycleError as error:
            circle = error.args[1]
            yield Problem(
                ("queues", circle[0], "parent"),
                f"the parents form a circle: {' -> '.join(reversed(circle))}.",
                "Remove one of these parents.",
                rule="queue-parent",
            )
        for name, queue in self.queues.items():
            if queue.parent != ROOT_QUEUE:
                yield from self._undeclared(queue.parent, "queues", name, "parent")
        seen: dict[tuple[str, str], str] = {}
        for section, name, workload in self.workloads():
            if self.volcano.enabled:
                yield from self._undeclared(workload.queue, section, name, "queue")
            if (other := seen.setdefault((workload.namespace, name), section)) != section:
                yield Problem(
                    (section, name),
                    f"has the same name as {other}.{name}, so the two would share a Service.",
                    "Rename one, or put it in another namespace.",
                )

    def _undeclared(self, queue: str | None, *path: str) -> Iterator[Problem]:
        if queue not in (None, DEFAULT_QUEUE, *self.queues) and not isinstance(queue, Late):
            meant = nearest(queue, self.queues)
            yield Problem(
                path,
                f"the queue {queue} is not declared, and Volcano refuses what names a missing one.",
                (f"Did you mean {meant}? Otherwise declare" if meant else "Declare")
                + f" it under queues, as `{queue}: {{existing: true}}` if someone else manages it.",
                rule="queue-unknown",
            )
