"""What workloads on Kubernetes run on: the KubeRay operator, Volcano and its queues."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from pydantic import Field

from pulumi_ray.core.data import by_name, dig
from pulumi_ray.core.placeholders import Unknown, placeholder
from pulumi_ray.core.problems import Problem
from pulumi_ray.kubernetes.types import (
    Cpu,
    DnsLabel,
    KubeRayVersion,
    Memory,
    OptionalName,
    Quantity,
    VolcanoVersion,
)
from pulumi_ray.settings.base import Spec, ignored_with_existing
from pulumi_ray.settings.types import OPTIONAL_INPUT, SECRET_INPUT, Count, Raw, Tags, Text, Whole
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.kinds import CRON_JOB

# The provider also takes a mapping, such as the one that pulumi-eks gives.
Kubeconfig = Annotated[
    Text, replace(SECRET_INPUT, unparsed=lambda value: not value or isinstance(value, dict))
]
Context = Annotated[Text, replace(OPTIONAL_INPUT, may_be_secret=True)]


class Connection(Spec):
    """Which Kubernetes cluster. With neither key, the provider in `opts` or the ambient one."""

    context: Context | None = None
    """A context of the kubeconfig."""
    kubeconfig: Kubeconfig | None = None
    """A kubeconfig's content, or its path from the program's folder. It is secret in the state."""

    @property
    def is_explicit(self) -> bool:
        return bool(self.context or self.kubeconfig)

    def beside_new_eks(self) -> Iterator[Problem]:
        for key in ("context", "kubeconfig"):
            if getattr(self, key):
                yield Problem(
                    (key,),
                    "names a cluster, and eks creates another.",
                    f"Remove {key}. To use a cluster that you have, give eks its name as existing.",
                )


class Chart(Spec):
    """A Helm chart."""

    existing: bool = False
    """It is installed already. The other settings then describe that installation."""
    create_namespace: bool = True
    """Create the chart's namespace."""
    keep_on_destroy: bool = True
    """Leave it running when the stack is destroyed, since others may use it."""
    repository: Annotated[Text, SECRET_INPUT] | None = None
    """A Helm repository to use instead of upstream's."""
    namespace: DnsLabel
    values: Raw = {}
    """Helm values, merged over the derived ones."""

    @property
    def installs(self) -> bool:
        return not self.existing

    def creates(self, namespace: str) -> bool:
        return self.installs and self.create_namespace and namespace == self.namespace

    def problems(self) -> Iterator[Problem]:
        if self.existing:
            keys = ("create_namespace", "keep_on_destroy", "repository", "values")
            yield from ignored_with_existing(self, "installation", *keys)


class OperatorSpec(Chart):
    """The KubeRay operator."""

    version: KubeRayVersion = versions.DEFAULT_KUBERAY
    """The version of the chart and the operator."""
    namespace: DnsLabel = "kuberay-system"
    """Where the operator runs. Network policies admit it from there."""
    scheduled_jobs: bool | None = None
    """The feature gate that a job's `schedule` needs. Such a job in the stack file turns it on."""

    @property
    def runs_schedules(self) -> bool | None:
        """None if nothing says. A gate in `values` has the last word."""
        gates = by_name(self.values.get("featureGates")) or {}
        stated = dig(gates, CRON_JOB.name, "enabled")
        return self.scheduled_jobs if stated is None else bool(stated)

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.scheduled_jobs and not versions.CRON_JOBS.holds(kuberay=self.version):
            message = f"KubeRay {self.version} has no such gate, and would not start."
            yield Problem(("scheduled_jobs",), message, f"Use {versions.CRON_JOBS}.")


class VolcanoSpec(Chart):
    """The Volcano scheduler."""

    enabled: bool = True
    """With `false`, Ray pods go to the default scheduler and there are no queues."""
    version: VolcanoVersion = versions.DEFAULT_VOLCANO
    """The version of the chart and of Volcano."""
    namespace: DnsLabel = "volcano-system"
    """Where Volcano runs."""
    policy: Literal["proportion", "capacity"] = "proportion"
    """How queues share the cluster: by `weight`, or by `deserved` amounts and `parent` queues."""
    reclaim: bool = False
    """Evict pods of queues above their share for queues below theirs."""
    node_autoscaler: bool | None = None
    """Nodes come from an autoscaler such as Karpenter. A new `eks` cluster turns it on."""

    @property
    def installs(self) -> bool:
        return self.enabled and not self.existing

    @property
    def gates_pods(self) -> bool:
        """Whether a pod that only its queue holds back is hidden from the node autoscaler."""
        can = self.policy == "capacity" and versions.SCHEDULING_GATES.holds(volcano=self.version)
        return can and self.enabled and bool(self.node_autoscaler)

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        mended = versions.QUEUES_MAY_EXCEED_NODES
        if self.enabled and self.policy == "capacity" and not mended.holds(volcano=self.version):
            yield Problem(
                ("policy",),
                f"on Volcano {self.version}, capacity stops all scheduling while the queues' "
                "limits exceed the nodes that are present, as when GPU nodes are scaled to zero.",
                f"Use {mended}, or keep every queue's amounts within nodes that are always there.",
                severity="warning",
            )


class Amounts(Spec):
    """Amounts of resources."""

    cpu: Cpu | None = None
    """CPUs."""
    memory: Memory | None = None
    """Memory."""
    gpu: Count | None = None
    """NVIDIA GPUs."""
    other: dict[str, Quantity] = {}
    """Other resources, by their Kubernetes names."""


class QueueSpec(Spec):
    """A Volcano queue."""

    inherits = ("tags",)

    existing: bool = False
    """Someone else manages the queue. Limits stated here are only used to judge workloads."""
    keep_on_destroy: bool = True
    """Leave the queue when the stack is destroyed, since others may have work in it."""
    weight: Annotated[Whole, Field(ge=1, le=65535)] | None = None
    """The queue's share under the `proportion` policy. Volcano's default is 1."""
    capability: Amounts | None = None
    """The most that the queue may use."""
    deserved: Amounts | None = None
    """The queue's share under the `capacity` policy. Defaults to the guarantee."""
    guarantee: Amounts | None = None
    """What is kept free for the queue even when it is idle."""
    priority: Count | None = None
    """Queues with a higher priority are served first and reclaimed from last."""
    reclaimable: bool | None = None
    """Whether others may take back what it uses above its share. Volcano's default is true."""
    parent: OptionalName = None
    """The parent queue, under the `capacity` policy. Only leaves run workloads."""
    tags: Tags = {}
    """Those that are valid labels become labels."""
    manifest: Raw = {}
    """Merged over the derived manifest."""

    def policy_problems(self, volcano: VolcanoSpec) -> Iterator[Problem]:
        """Fields that Volcano would accept and then ignore."""
        other = "capacity" if volcano.policy == "proportion" else "proportion"
        for key in ("deserved", "parent") if volcano.policy == "proportion" else ("weight",):
            if getattr(self, key) is not None:
                yield Problem(
                    (key,),
                    f"is ignored by Volcano's {volcano.policy} policy.",
                    f"Remove {key}, or set volcano.policy to {other}.",
                )
        if self.reclaimable is not None and not volcano.reclaim:
            yield Problem(
                ("reclaimable",),
                "is ignored, since Volcano reclaims nothing.",
                "Remove reclaimable, or set volcano.reclaim to true.",
            )

    def autoscaler_problems(self, volcano: VolcanoSpec) -> Iterator[Problem]:
        if not volcano.node_autoscaler or volcano.gates_pods:
            return
        fix = f"Set volcano.policy to capacity, on {versions.SCHEDULING_GATES}."
        if self.capability:
            message = "holds pods back, but the node autoscaler still buys nodes for them."
            yield Problem(("capability",), message, fix, severity="warning")
        if self.guarantee and volcano.policy == "proportion":
            message = (
                "is taken out of the nodes that are there, and nothing buys nodes for it. Other "
                "queues' gangs may wait for ever."
            )
            yield Problem(("guarantee",), message, fix, severity="warning")


@dataclass(frozen=True)
class Platform:
    """All that a workload knows of the cluster that it runs on."""

    operator: OperatorSpec = field(default_factory=OperatorSpec)
    volcano: VolcanoSpec = field(default_factory=VolcanoSpec)
    queues: dict[str, QueueSpec] = field(default_factory=dict)
    has_every_queue: bool = False
    is_eks: bool = False
    certificate: str = field(default=placeholder(Unknown("certificate")))  # for its `domain`
