"""The settings of Volcano and of its queues."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.kubernetes.charts.settings import Chart
from pulumi_ray.kubernetes.types import Amounts, DnsLabel, OptionalName, VolcanoVersion
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.types import Count, Raw, RuleNames, Tags, Whole
from pulumi_ray.upstream import versions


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
        if not (self.enabled and self.node_autoscaler and self.policy == "capacity"):
            return False
        return versions.SCHEDULING_GATES.holds(volcano=self.version)

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        yield from _capacity_stalls(self)


@rule("capacity-stalls")
def _capacity_stalls(volcano: VolcanoSpec) -> Iterator[Problem]:
    """With the `capacity` policy, Volcano's version keeps scheduling when the queues' limits exceed
    the nodes that are present."""
    fixed = versions.QUEUES_MAY_EXCEED_NODES
    if (
        volcano.enabled
        and volcano.policy == "capacity"
        and not fixed.holds(volcano=volcano.version)
    ):
        yield warning(
            ("policy",),
            f"On Volcano {volcano.version}, the capacity policy stops all scheduling while the "
            "queues' limits exceed the nodes that are present, as when GPU nodes are scaled to "
            "zero.",
            f"Use {fixed}, or keep every queue's amounts within nodes that are always there.",
        )


class QueueSpec(Spec):
    """A Volcano queue."""

    inherits = ("tags",)

    existing: bool = False
    """Someone else manages the queue. Limits stated here are only used to validate workloads."""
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
    """Merged over the generated manifest."""
    ignore_rules: RuleNames = []
    """Rules to switch off, by name."""
