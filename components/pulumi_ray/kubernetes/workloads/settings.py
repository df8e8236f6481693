"""Ray on Kubernetes: clusters, jobs and services."""

from collections.abc import Iterator, Mapping
from typing import Literal

from pydantic import Field

from pulumi_ray.core.data import dig
from pulumi_ray.core.placeholders import DeferredText, unknowns
from pulumi_ray.core.problems import Problem
from pulumi_ray.kubernetes.features.code_settings import Code, excludes_problems, override_problems
from pulumi_ray.kubernetes.features.domain import Domain
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.types import DnsLabel, Namespace, OptionalName
from pulumi_ray.kubernetes.workloads.pod_settings import (
    Pods,
    PodSettings,
    SecretKey,
    WorkerPods,
    clear_of_head,
    split_in_two,
)
from pulumi_ray.settings.allow import cidrs_among, kind_of
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.files import Files, LocalPath
from pulumi_ray.settings.iam import WorkloadIam
from pulumi_ray.settings.ports import Ports
from pulumi_ray.settings.shared import SHARED, Labels, Shared, group_port_problems, nodes_by_path
from pulumi_ray.settings.types import Count, OptionalText, Positive, Raw, Text
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.kinds import CLUSTER, CRON_JOB, JOB, SERVICE, Kind, for_each_kind
from pulumi_ray.upstream.volcano import DEFAULT_QUEUE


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


class PodMonitor(Spec):
    """A PodMonitor for the Prometheus Operator, whose CRDs must be installed."""

    prometheus_namespace: DnsLabel = "monitoring"
    """Where Prometheus runs. The network policy admits it to the metrics ports from there."""
    labels: Labels = {}
    """The labels that your Prometheus selects PodMonitors by."""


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
    """A place in every pod, to the local folder or file that goes there."""
    autoscaling: bool | None = None
    """By default on for a cluster, or if a `max` is above its `min`. Off, a group has `min`."""
    idle_timeout_minutes: Count = 5
    """An idle worker above its group's `min` is ended after this long."""
    token_secret: OptionalName = None
    """An existing Secret with the token under `auth_token`. By default KubeRay makes one."""
    iam: WorkloadIam | None = None
    """Gives the pods an IAM role of their own, through EKS Pod Identity. It needs `eks`."""
    redis: Redis | None = None
    """Turns on GCS fault tolerance."""
    network_policy: bool = True
    """Admit only the workload's own pods, the operator, and what `allow` names."""
    pod_monitor: PodMonitor | None = None
    """Have Prometheus scrape every pod. `{}` takes the defaults."""
    ready_timeout_minutes: Count = 30
    """How long `pulumi up` waits for the workload to be ready. With 0 it does not wait."""
    retain_on_delete: bool = False
    """Leave it running when it is removed or the stack is destroyed, for another to take over."""
    manifest: Raw = {}
    """Merged over the derived manifest; worker groups by `groupName`."""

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

    def metrics_lack_token(self, kuberay: str) -> bool:
        """Whether Ray wants the token for metrics, and a PodMonitor cannot name its Secret."""
        wanted = self.uses_token(kuberay) and versions.METRICS_TOKEN.holds(ray=self.ray_version)
        unnamed = self.kind.makes_cluster and not self.token_secret  # it is named after the cluster
        return bool(self.pod_monitor and wanted and unnamed)

    def ports_of(self, group: Pods) -> Ports:
        """A group's ports as deployed. On the host's network the head and workers keep apart."""
        head = self.head
        sharing = [each for each in self.workers.values() if each.host_network]
        if not (head.host_network and group.host_network):
            return group.ports
        if group is not head:
            return clear_of_head(group.ports, head.ports)
        if any(each.ports.worker_range == head.ports.worker_range for each in sharing):
            return head.ports.model_copy(
                update={"worker_range": split_in_two(head.ports.worker_range)[0]}
            )
        return head.ports

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from group_port_problems(self.ports, self.head, self.workers)
        yield from self.code.problems()
        yield from self._mount_problems()
        if self.iam:
            yield from self._account_problems()
        if self.network_policy:
            yield from self._network_policy_problems()

    def _mount_problems(self) -> Iterator[Problem]:
        for group in (self.head, *self.workers.values()):
            for name, volume in group.volumes.items():
                if (place := volume.mount_path.rstrip("/")) in self.files:
                    message = f"is where the volume {name} is mounted."
                    yield Problem(("files", place), message, "Move one of the two.")

    def _account_problems(self) -> Iterator[Problem]:
        place = ("pod_template", "spec", "serviceAccountName")
        for path, group in nodes_by_path(self.head, self.workers).items():
            if dig(dict(group), *place):
                message = "would take these pods away from the role that iam gives them."
                yield Problem((*path, *place), message, "Set service_account instead.")

    def _network_policy_problems(self) -> Iterator[Problem]:
        on_host = {group.host_network for group in (self.head, *self.workers.values())}
        if on_host == {True, False}:
            yield Problem(
                ("network_policy",),
                "would keep the pods with host_network from the others, since their traffic comes "
                "from a node and not from a pod.",
                "Set host_network for the whole workload, or set network_policy: false.",
            )
        elif on_host == {True}:
            yield Problem(
                ("host_network",),
                "takes the pods out of their network policy, so only the nodes' firewall guards "
                "Ray's ports.",
                "Guard them there, and say so with network_policy: false.",
                severity="warning",
            )
        for port, sources in self.allow.items():
            kinds = {None if isinstance(each, DeferredText) else kind_of(each) for each in sources}
            if kinds and kinds <= {"security_group", "prefix_list"}:
                yield Problem(
                    ("allow", port),
                    "names only AWS ids, so on Kubernetes it admits nobody.",
                    f'Add a CIDR or "namespace:NAME", or keep allow.{port} to the EC2 clusters.',
                    severity="warning",
                )

    def platform_problems(self, platform: Platform) -> Iterator[Problem]:
        kuberay = platform.operator.version
        yield from self.auth_problems(kuberay)
        if self.iam and not platform.is_eks:
            yield _needs_eks("iam", "a role")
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
        if self.metrics_lack_token(kuberay):
            yield Problem(
                ("pod_monitor",),
                f"cannot know the Secret of a {self.kind}'s token, so metrics need no token.",
                "To guard them, name a Secret of your own as token_secret.",
                severity="warning",
            )


class ClusterSpec(WorkloadSpec):
    """A long-lived Ray cluster."""

    suspended: bool = False
    """End all pods and free the queue. The address and the token stay for when it resumes."""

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
        if self.working_dir and self.runtime_env.get("working_dir") is not None:
            message = "is set in runtime_env too, and a job has only one."
            yield Problem(("working_dir",), message, "Keep one of the two.")
        if self.working_dir:
            yield from excludes_problems(self.runtime_env)
            yield from override_problems(self.manifest, *self.kind.body_path, "runtimeEnvYAML")
        if self.time_zone and not self.schedule:
            message = "has no effect without a schedule."
            yield Problem(("time_zone",), message, "Remove it, or add one.")
        if self.schedule and self.wait:
            message = "has no end to wait for, since the job has a schedule."
            yield Problem(("wait",), message, "Remove one of the two.")
        if self.schedule and not self.clean_up:
            message = "is off, so every scheduled run leaves a cluster running."
            fix = "Remove it. clean_up_delay_seconds keeps each cluster for a while."
            yield Problem(("clean_up",), message, fix, severity="warning")

    def _schedule_problems(self, platform: Platform) -> Iterator[Problem]:
        operator = platform.operator
        if not versions.CRON_JOBS.holds(kuberay=operator.version):
            message = f"KubeRay {operator.version} runs no job on a schedule."
            yield Problem(("schedule",), message, f"Use {versions.CRON_JOBS}.")
        elif not operator.runs_schedules:
            is_unsure = operator.existing and operator.runs_schedules is None
            yield Problem(
                ("schedule",),
                f"starts nothing unless the operator's feature gate {CRON_JOB} is on.",
                "Set scheduled_jobs: true on the operator"
                + (", here and where it is installed." if operator.existing else "."),
                severity="warning" if is_unsure else "error",
            )
        if self.time_zone and not versions.CRON_TIME_ZONE.holds(kuberay=operator.version):
            yield Problem(
                ("time_zone",),
                f"KubeRay {operator.version} has no field for a time zone.",
                f"Use {versions.CRON_TIME_ZONE}, or write the schedule in UTC.",
            )
        is_elsewhere = self.queue not in (None, DEFAULT_QUEUE) and not isinstance(
            self.queue, DeferredText
        )
        if platform.volcano.enabled and is_elsewhere:
            yield Problem(
                ("queue",),
                f"cannot hold a job with a schedule: KubeRay puts each run in {DEFAULT_QUEUE}.",
                "Remove queue or schedule.",
            )

    def platform_problems(self, platform: Platform) -> Iterator[Problem]:
        yield from super().platform_problems(platform)
        if self.schedule:
            yield from self._schedule_problems(platform)
        kuberay = platform.operator.version
        if platform.volcano.enabled and not versions.JOB_FREES_QUEUE.holds(kuberay=kuberay):
            yield Problem(
                (),
                f"on KubeRay {kuberay}, a finished job keeps its share of its queue for ever.",
                f"Use {versions.JOB_FREES_QUEUE}, or remove each job once it has finished.",
                severity="warning",
            )


class ServiceSpec(WorkloadSpec):
    """Ray Serve applications, which move to a new cluster with no downtime when it changes."""

    serve_config: Raw = Field(examples=[{"applications": [{"import_path": "main:app"}]}])
    """Serve's own config, with its `applications`. The HTTP port comes from `ports.serve`."""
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

    def _code_problems(self) -> Iterator[Problem]:
        applications = self.serve_config.get("applications")
        if self.working_dir and isinstance(applications, list):
            yield from override_problems(self.manifest, "spec", "serveConfigV2")
            for index, each in enumerate(applications):
                path = ("serve_config", "applications", index)
                yield from excludes_problems(dig(each, "runtime_env"), *path)

    def _load_balancer_problems(self) -> Iterator[Problem]:
        sources = self.allow.get("serve")
        if sources is None and self.expose == "public" and "serve" not in self.allow_public:
            yield Problem(
                ("expose",),
                "is public, but nothing says who may connect, and Serve's port asks for no token.",
                "Name your networks, as in allow: {serve: [203.0.113.0/24]}, or open it to the "
                "whole internet with allow_public: [serve].",
            )
        elif sources is not None and not any(unknowns(sources)) and not cidrs_among(sources):
            yield Problem(
                ("allow", "serve"),
                f"has no CIDR, so nobody could use the load balancer of expose: {self.expose}. A "
                "load balancer cannot allow a security group, a prefix list or a namespace.",
                "Add a CIDR, or set expose: cluster.",
            )

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.expose != "cluster":
            yield from self._load_balancer_problems()
        if self.code:
            yield from self._code_problems()
        if self.expose != "cluster" and not self.ready_timeout_minutes:
            yield Problem(
                ("ready_timeout_minutes",),
                "is 0, but a load balancer has an address only once the service is ready.",
                "Remove it, or set expose: cluster.",
            )
        if self.domain and self.expose == "cluster":
            message = "has no load balancer to point at."
            yield Problem(("domain",), message, "Set expose to internal or public.")

    def platform_problems(self, platform: Platform) -> Iterator[Problem]:
        yield from super().platform_problems(platform)
        if self.domain and not platform.is_eks:
            yield _needs_eks("domain", "a certificate")


def _needs_eks(key: str, made: str) -> Problem:
    return Problem(
        (key,),
        f"has no AWS account to make {made} in, since this cluster is not known to be on EKS.",
        "Name the cluster with kubernetes.eks: {existing: NAME}, or in Python pass an EksCluster "
        "as eks.",
    )


MODELS: Mapping[Kind, type[WorkloadSpec]] = for_each_kind(
    {CLUSTER: ClusterSpec, JOB: JobSpec, SERVICE: ServiceSpec, CRON_JOB: JobSpec}
)
