"""The settings of clusters, jobs and services on Kubernetes."""

from collections.abc import Iterator, Mapping
from typing import Literal

from pydantic import Field

from pulumi_ray.core.placeholders import unknowns
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.kubernetes.features.code import Code
from pulumi_ray.kubernetes.features.domain import Domain
from pulumi_ray.kubernetes.features.monitor import PodMonitor
from pulumi_ray.kubernetes.types import Namespace, OptionalName
from pulumi_ray.kubernetes.workloads.pod_settings import (
    Pods,
    PodSettings,
    SecretKey,
    WorkerPods,
    ports_apart_from_head,
    split_in_two,
)
from pulumi_ray.settings.allow import cidrs_among
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.files import Files, LocalPath
from pulumi_ray.settings.iam import WorkloadIam
from pulumi_ray.settings.ports import Ports
from pulumi_ray.settings.shared import SHARED, Shared, group_port_problems
from pulumi_ray.settings.types import Count, OptionalText, Positive, Raw, Text
from pulumi_ray.upstream.kinds import CLUSTER, CRON_JOB, JOB, SERVICE, Kind, for_each_kind


class Redis(Spec):
    """A Redis in which GCS keeps its state, so that workers outlive their head."""

    address: Text = Field(examples=["redis:6379"])
    """Host and port, or a `rediss://` address."""
    username: SecretKey | None = None
    """The user name, if Redis wants one."""
    password: SecretKey | None = None
    """The password, if Redis wants one."""
    storage_namespace: OptionalText = None
    """The prefix of the cluster's keys. Defaults to the cluster's uid."""


class WorkloadSpec(Shared, PodSettings):
    """What clusters, jobs and services have in common."""

    inherits = (*SHARED, "namespace")

    namespace: Namespace = "default"
    """The namespace."""
    queue: OptionalName = None
    """The Volcano queue. Without one, Volcano uses its `default` queue."""
    head: Pods = Pods()
    """The head pod."""
    workers: dict[str, WorkerPods] = {}
    """Worker groups, by name."""
    files: Files = {}
    """A path in every pod, to the local folder or file that goes there."""
    autoscaling: bool | None = None
    """By default on for a cluster, or if a `max` is above its `min`. Off, a group has `min`."""
    idle_timeout_minutes: Count = 5
    """An idle worker above its group's `min` is deleted after this long."""
    token_secret: OptionalName = None
    """An existing Secret with the token under `auth_token`. By default KubeRay creates one."""
    iam: WorkloadIam | None = None
    """Gives the pods an IAM role of their own, through EKS Pod Identity. It needs `eks`."""
    redis: Redis | None = None
    """Turns on GCS fault tolerance."""
    network_policy: bool = True
    """Allow only the workload's own pods, the operator, and what `allow` names."""
    pod_monitor: PodMonitor | None = None
    """Have Prometheus scrape every pod. `{}` takes the defaults."""
    ready_timeout_minutes: Count = 30
    """How long `pulumi up` waits for the workload to be ready. With 0 it does not wait."""
    retain_on_delete: bool = False
    """Leave it running when it is removed or the stack is destroyed, for another to take over."""
    manifest: Raw = {}
    """Merged over the generated manifest; worker groups by `groupName`."""

    @property
    def kind(self) -> Kind:
        raise NotImplementedError

    @property
    def code(self) -> Code:
        return Code(self.files, None)

    @property
    def autoscales(self) -> bool:
        """Whether the settings call for an autoscaler. A cluster may be given one in advance."""
        if self.autoscaling is not None:
            return self.autoscaling
        return any(group.max > group.min for group in self.workers.values())

    def ports_of(self, group: Pods) -> Ports:
        """Returns a group's ports as deployed. On the host's network, they avoid each other's."""
        head = self.head
        sharing = [workers for workers in self.workers.values() if workers.host_network]
        if not (head.host_network and group.host_network):
            return group.ports
        if group is not head:
            return ports_apart_from_head(group.ports, head.ports)
        if any(workers.ports.worker_range == head.ports.worker_range for workers in sharing):
            return head.ports.model_copy(
                update={"worker_range": split_in_two(head.ports.worker_range)[0]}
            )
        return head.ports

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from group_port_problems(self.ports, self.head, self.workers)


class ClusterSpec(WorkloadSpec):
    """A long-lived Ray cluster."""

    suspended: bool = False
    """Delete all pods and free the queue. The address and the token stay for when it resumes."""

    @property
    def kind(self) -> Kind:
        return CLUSTER


class JobSpec(WorkloadSpec):
    """A command that runs once or on a schedule, on a cluster of its own."""

    entrypoint: Text = Field(examples=["python train.py"])
    """The shell command, which reaches the head exactly as written."""
    working_dir: LocalPath | None = None
    """A local folder. The entrypoint and its tasks run in a copy of it, and import from it."""
    runtime_env: Raw = {}
    """Ray's runtime environment, such as `pip`, `env_vars` or a `working_dir` at an address."""
    schedule: Text | None = None
    """When to run, as in cron: `0 2 * * *` or `@daily`. The job is then a RayCronJob."""
    time_zone: Text | None = None
    """The schedule's zone, such as `Europe/Dublin`. Defaults to the operator's, which is UTC."""
    deadline_seconds: Positive | None = None
    """The job fails if it has not finished after this long, time in the queue included."""
    retries: Count = 0
    """How often a failed job is run again, each time on a new cluster."""
    clean_up: bool = True
    """Delete the job's cluster when the job ends."""
    clean_up_delay_seconds: Count = 0
    """Keep the cluster, and so its dashboard and logs, for this long first."""
    keep_failed_head_minutes: Count | None = None
    """How long a failed job's head stays, to be examined. By default 15, where that is safe."""
    wait: bool = False
    """Make `pulumi up` wait for the job's end (a day, without a deadline), and fail with it."""

    @property
    def kind(self) -> Kind:
        return CRON_JOB if self.schedule else JOB

    @property
    def code(self) -> Code:
        return Code(self.files, self.working_dir)

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.time_zone and not self.schedule:
            message = "time_zone has no effect without a schedule."
            yield error(("time_zone",), message, "Remove it, or add one.")
        if self.schedule and self.wait:
            message = "There is no end to wait for, since the job has a schedule."
            yield error(("wait",), message, "Remove wait or schedule.")
        yield from _schedule_leaves_clusters(self)


@rule("schedule-leaves-clusters")
def _schedule_leaves_clusters(job: JobSpec) -> Iterator[Problem]:
    """A job with a `schedule` cleans up after each run."""
    if job.schedule and not job.clean_up:
        message = "clean_up is off, so every scheduled run leaves a cluster running."
        fix = "Remove it. clean_up_delay_seconds keeps each cluster for a while."
        yield warning(("clean_up",), message, fix)


class ServiceSpec(WorkloadSpec):
    """Ray Serve applications, which move to a new cluster with no downtime when it changes."""

    serve_config: Raw = Field(examples=[{"applications": [{"import_path": "main:app"}]}])
    """Serve's own config, with `applications`. `ports` gives the ports, `grpc_options` add gRPC."""
    working_dir: LocalPath | None = None
    """A local folder, which each application runs in and imports from unless it names its own."""
    expose: Literal["cluster", "internal", "public"] = "cluster"
    """Inside Kubernetes, or on a load balancer. `public` needs `allow.serve` or `allow_public`."""
    domain: Domain | None = None
    """Serve HTTPS at this name, on the load balancer. It needs `eks`."""

    @property
    def kind(self) -> Kind:
        return SERVICE

    @property
    def code(self) -> Code:
        return Code(self.files, self.working_dir)

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.expose == "cluster":
            return
        sources = self.allow.get("serve")
        if sources is None and self.expose == "public" and "serve" not in self.allow_public:
            yield error(
                ("expose",),
                "expose is public, but nothing says who may connect, and Serve's port asks for no "
                "token.",
                "Name your networks, as in allow: {serve: [203.0.113.0/24]}, or open it to the "
                "whole internet with allow_public: [serve].",
            )
        elif sources is not None and not any(unknowns(sources)) and not cidrs_among(sources):
            yield error(
                ("allow", "serve"),
                "This list has no CIDR, so nobody could use the load balancer of expose: "
                f"{self.expose}. A load balancer cannot allow a security group, a prefix list or a "
                "namespace.",
                "Add a CIDR, or set expose: cluster.",
            )
        if not self.ready_timeout_minutes:
            yield error(
                ("ready_timeout_minutes",),
                "ready_timeout_minutes is 0, but a load balancer has an address only once the "
                "service is ready.",
                "Remove it, or set expose: cluster.",
            )


MODELS: Mapping[Kind, type[WorkloadSpec]] = for_each_kind(
    {CLUSTER: ClusterSpec, JOB: JobSpec, SERVICE: ServiceSpec, CRON_JOB: JobSpec}
)
