"""The `kubernetes` section of an environment."""

from collections.abc import Iterator

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error
from pulumi_ray.kubernetes.operator.settings import OperatorSpec
from pulumi_ray.kubernetes.platform import Connection, Platform
from pulumi_ray.kubernetes.schedulers.volcano.settings import QueueSpec, VolcanoSpec
from pulumi_ray.kubernetes.types import Namespace
from pulumi_ray.kubernetes.workloads.settings import ClusterSpec, JobSpec, ServiceSpec, WorkloadSpec
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.kinds import SECTIONS


class KubernetesSection(Connection):
    """The keys that mean the same on any cluster. `KubernetesSpec` adds `eks`."""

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
        operator = self.operator
        is_unset = operator.installs and operator.scheduled_jobs is None
        can_schedule = is_unset and versions.CRON_JOBS.holds(kuberay=operator.version)
        if can_schedule and any(job.schedule for job in self.jobs.values()):
            operator = operator.model_copy(update={"scheduled_jobs": True})
        return Platform(operator, self.volcano, self.queues, has_every_queue=True)

    def workloads(self) -> Iterator[tuple[str, str, WorkloadSpec]]:
        """Yields each workload with its section and name."""
        for section in SECTIONS:
            for name, workload in getattr(self, section).items():
                yield section, name, workload

    def queues_parents_first(self) -> list[tuple[str, QueueSpec]]:
        def depth(name: str | None, below: tuple[str, ...] = ()) -> int:
            if name is None or name not in self.queues or name in below:  # a rule reports a cycle
                return 0
            return 1 + depth(self.queues[name].parent, (*below, name))

        return sorted(self.queues.items(), key=lambda queue: depth(queue[0]))

    def workload_namespaces(self) -> list[str]:
        """Returns the workloads' namespaces, but for those that a chart's installation creates."""
        used = dict.fromkeys(workload.namespace for _, _, workload in self.workloads())
        charts = (self.operator, self.volcano)
        return [name for name in used if not any(chart.creates_namespace(name) for chart in charts)]

    def problems(self) -> Iterator[Problem]:
        served: dict[str, str] = {}
        for name, service in self.services.items():
            if service.domain and (first := served.setdefault(service.domain.name, name)) != name:
                message = f"{service.domain.name} is the name of services.{first} too."
                yield error(("services", name, "domain", "name"), message, "Give each its own.")
        seen: dict[tuple[str, str], str] = {}
        for section, name, workload in self.workloads():
            if (other := seen.setdefault((workload.namespace, name), section)) != section:
                yield error(
                    (section, name),
                    f"This has the same name as {other}.{name}, so the two would share a Service.",
                    "Rename one, or put it in another namespace.",
                )
