"""What a workload knows of its Kubernetes cluster: how to reach it, and what is installed there."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated

from pulumi_ray.core.placeholders import Unknown, placeholder
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error
from pulumi_ray.kubernetes.operator.settings import OperatorSpec
from pulumi_ray.kubernetes.schedulers.base import NoScheduler, Scheduler
from pulumi_ray.kubernetes.schedulers.volcano.scheduler import VolcanoScheduler
from pulumi_ray.kubernetes.schedulers.volcano.settings import QueueSpec, VolcanoSpec
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.types import OPTIONAL_INPUT, SECRET_INPUT, Text

# The provider also takes a mapping, such as the one that pulumi-eks gives.
Kubeconfig = Annotated[
    Text, replace(SECRET_INPUT, unparsed=lambda value: not value or isinstance(value, dict))
]
Context = Annotated[Text, replace(OPTIONAL_INPUT, may_be_secret=True)]
SCHEDULERS: tuple[type[Scheduler], ...] = (VolcanoScheduler, NoScheduler)


class Connection(Spec):
    """Which Kubernetes cluster. With neither key, the provider in `opts` or the ambient one."""

    context: Context | None = None
    """A context of the kubeconfig."""
    kubeconfig: Kubeconfig | None = None
    """A kubeconfig's content, or its path from the program's folder. It is secret in the state."""

    @property
    def is_explicit(self) -> bool:
        return bool(self.context or self.kubeconfig)

    def conflicts_with_new_eks(self) -> Iterator[Problem]:
        """Reports each key that contradicts the creation of an EKS cluster."""
        for key in ("context", "kubeconfig"):
            if getattr(self, key):
                yield error(
                    (key,),
                    f"{key} names a cluster, and eks creates another.",
                    f"Remove {key}. To use a cluster that you have, give eks its name as existing.",
                )


@dataclass(frozen=True)
class Platform:
    """The operator, scheduler and queues of a cluster, as far as a component knows them."""

    operator: OperatorSpec = field(default_factory=OperatorSpec)
    volcano: VolcanoSpec = field(default_factory=VolcanoSpec)
    queues: dict[str, QueueSpec] = field(default_factory=dict)
    has_every_queue: bool = False
    is_eks: bool = False
    # The models that the node pools for GPUs are limited to, by whether the pool is Spot.
    gpu_models: Mapping[bool, frozenset[str]] = field(default_factory=dict)
    certificate: str = field(default=placeholder(Unknown("certificate")))  # for its `domain`

    @property
    def scheduler(self) -> Scheduler:
        """The scheduler that the settings choose. Workloads and the operator ask only this."""
        if not self.volcano.enabled:
            return NoScheduler()
        return VolcanoScheduler(self.volcano, self.queues, self.has_every_queue)

    @property
    def has_node_autoscaler(self) -> bool:
        return bool(self.volcano.node_autoscaler)

    def scheduler_creates(self, namespace: str) -> bool:
        """Whether installing the scheduler creates this namespace."""
        return self.volcano.creates_namespace(namespace)
