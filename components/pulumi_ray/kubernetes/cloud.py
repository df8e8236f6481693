"""What a component asks of the cloud under its cluster. EksCluster provides it."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import pulumi

from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.kubernetes.features.domain import Domain
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.schedulers.volcano.settings import VolcanoSpec
from pulumi_ray.kubernetes.workloads.settings import ServiceSpec, WorkloadSpec
from pulumi_ray.runtime.component import Child
from pulumi_ray.runtime.preflight import Need


class WorkloadRole(NamedTuple):
    role_arn: pulumi.Output[str]
    resources: pulumi.Output[list[pulumi.Resource]]  # these must exist for as long as a pod does


class Cloud(Protocol):
    @property
    def is_new(self) -> bool:
        """Whether this program creates the cluster."""

    @property
    def ready(self) -> Sequence[pulumi.Resource]:
        """The resources that must exist for as long as anything runs on the cluster."""

    @property
    def gpu_models(self) -> Mapping[bool, frozenset[str]]:
        """The models that the node pools for GPUs are limited to, by whether the pool is Spot."""

    def with_node_autoscaler(self, volcano: VolcanoSpec) -> VolcanoSpec:
        """Returns the settings with `node_autoscaler` on, if the cluster is sure to have one."""

    def volcano_problems(self, volcano: VolcanoSpec) -> list[Problem]: ...

    def workload_problems(
        self, name: str, spec: WorkloadSpec, platform: Platform
    ) -> list[Problem]: ...

    async def workload_needs(
        self, spec: WorkloadSpec, workload: Workload, to_setting: Callable[[KeyPath], KeyPath]
    ) -> list[Need]:
        """Returns what the workload names in the cloud's account, by the paths of its settings."""

    def declare_role(
        self, name: str, workload: str, spec: WorkloadSpec, parent: Child
    ) -> WorkloadRole:
        """Gives the workload's service accounts what its `iam` asks for."""

    def declare_certificate(
        self, name: str, spec: ServiceSpec, parent: Child
    ) -> pulumi.Output[str]:
        """Requests a certificate for the service's domain. Returns its ARN, once it is issued."""

    def declare_dns_record(
        self, name: str, domain: Domain, balancer: pulumi.Output[str], parent: Child
    ) -> pulumi.Output[str]:
        """Points the domain at a load balancer's host name. Returns the domain, once it does."""
