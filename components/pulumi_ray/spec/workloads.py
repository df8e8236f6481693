"""Ray on Kubernetes: clusters, jobs and services."""

from collections.abc import Iterator
from typing import ClassVar

from pydantic import Field

from pulumi_ray import versions
from pulumi_ray.problems import Problem
from pulumi_ray.spec.base import Spec
from pulumi_ray.spec.platform import Platform
from pulumi_ray.spec.pods import Pods, PodSettings, SecretKey, WorkerPods, beside, halves
from pulumi_ray.spec.ports import Ports
from pulumi_ray.spec.shared import SHARED, Shared, group_port_problems, name_problems
from pulumi_ray.spec.types import Count, Namespace, ObjectName, Positive, Raw, Text


class Redis(Spec):
    """A Redis in which GCS keeps its state, so that workers outlive their head."""

    address: Text = Field(examples=["redis:6379"])
    """Host and port, or a `rediss://` address."""
    username: SecretKey | None = None
    """The user name, if Redis wants one."""
    password: SecretKey | None = None
    """The password, if Redis wants one."""
    storage_namespace: Text | None = None
    """The prefix of the cluster's keys. Defaults to the cluster's uid."""


class WorkloadSpec(Shared, PodSettings):
    """What clusters, jobs and services have in common."""

    kind: ClassVar[str]
    longest_name: ClassVar[int]
    inherits = (*SHARED, "namespace")

    namespace: Namespace = "default"
    """The namespace."""
    queue: ObjectName | None = None
    """The Volcano queue. Without one, Volcano uses its `default` queue."""
    head: Pods = Pods()
    """The head pod."""
    workers: dict[str, WorkerPods] = {}
    """Worker groups, by name."""
    idle_timeout_minutes: Count = 5
    """An idle worker above its group's `min` is ended after this long."""
    token_secret: ObjectName | None = None
    """An existing Secret with the token under `auth_token`. By default KubeRay makes one."""
    redis: Redis | None = None
    """Turns on GCS fault tolerance."""
    manifest: Raw = {}
    """Merged over the derived manifest; worker groups by `groupName`."""

    @property
    def autoscales(self) -> bool:
        return any(group.max > group.min for group in self.workers.values())

    def ports_of(self, group: Pods) -> Ports:
        """A group's ports as deployed. On the host's network the head and workers keep apart."""
        head = self.head
        sharing = [each for each in self.workers.values() if each.host_network]
        if not (head.host_network and group.host_network):
            return group.ports
        if group is not head:
            return beside(group.ports, head.ports)
        if any(each.ports.worker_range == head.ports.worker_range for each in sharing):
            return head.ports.model_copy(
                update={"worker_range": halves(head.ports.worker_range)[0]}
            )
        return head.ports

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from group_port_problems(self.ports, self.head, self.workers)
        for name in self.workers:
            problems = name_problems(name, "a worker group", 63, "a Kubernetes label")
            yield from (problem.under("workers", name) for problem in problems)

    def platform_problems(self, name: str, platform: Platform) -> Iterator[Problem]:
        kuberay = platform.operator.version
        yield from name_problems(name, f"a {self.kind}", self.longest_name, "KubeRay")
        yield from self.auth_problems(kuberay)
        if self.queue and not platform.volcano.enabled:
            yield Problem(
                ("queue",), "has no effect without Volcano.", "Remove it, or enable Volcano."
            )
        if self.token_secret and not (
            self.uses_token(kuberay) and versions.TOKEN_FROM_SECRET.holds(kuberay=kuberay)
        ):
            yield Problem(
                ("token_secret",),
                f"has no effect without token authentication and {versions.TOKEN_FROM_SECRET}.",
                "Remove it, or set auth: token on versions that have it.",
            )


class ClusterSpec(WorkloadSpec):
    """A long-lived Ray cluster."""

    kind = "RayCluster"
    longest_name = 53


class JobSpec(WorkloadSpec):
    """A command that runs once, on a cluster of its own."""

    kind = "RayJob"
    longest_name = 47

    entrypoint: Text = Field(examples=["python train.py"])
    """The shell command, which reaches the head exactly as written."""
    runtime_env: Raw = {}
    """Ray's runtime environment, such as `working_dir`, `pip` and `env_vars`."""
    deadline_seconds: Positive | None = None
    """The job fails if it has not finished after this long, time in the queue included."""
    retries: Count = 0
    """How often a failed job is run again, each time on a new cluster."""
    clean_up: bool = True
    """Delete the job's cluster when the job ends."""
    clean_up_delay_seconds: Count = 0
    """Keep the cluster, and so its dashboard and logs, for this long first."""

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.clean_up_delay_seconds and not self.clean_up:
            yield Problem(
                ("clean_up_delay_seconds",),
                "is refused by KubeRay when nothing is cleaned up.",
                "Remove it, or set clean_up to true.",
                rule="job-settings",
            )
