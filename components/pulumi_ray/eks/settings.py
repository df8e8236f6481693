"""The settings of an EKS cluster, and of the `kubernetes` section that may name one."""

import ipaddress
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

from pydantic import Field

from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.placeholders import as_preview
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.gpu_models import models_meeting
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.node_affinity import requirements_in
from pulumi_ray.kubernetes.platform import Connection, Platform
from pulumi_ray.kubernetes.schedulers.volcano.settings import VolcanoSpec
from pulumi_ray.kubernetes.settings import KubernetesSection
from pulumi_ray.kubernetes.types import Amounts
from pulumi_ray.settings.allow import whole_internet
from pulumi_ray.settings.base import Spec, ignored_with_existing
from pulumi_ray.settings.iam import Roles
from pulumi_ray.settings.types import (
    INPUT,
    Raw,
    RuleNames,
    Tags,
    Whole,
    cidr,
    matches_pattern,
    parsed_by,
    version_of,
)
from pulumi_ray.upstream import eks, versions


def _ipv4_cidr(value: object) -> str:
    if ipaddress.ip_network(network := cidr(value)).version != 4:
        raise InvalidValueError(
            f"{network} is IPv6, and the API has no such address.", "Use an IPv4 range."
        )
    return network


KubernetesVersion = Annotated[str, version_of(versions.KUBERNETES, r"\d\.\d\d?", "1.34")]
ClusterName = Annotated[
    str,
    matches_pattern(
        r"[0-9A-Za-z][\w-]{0,99}", "the name of an EKS cluster", "Give its name, not its ARN."
    ),
    INPUT,
]
Principal = Annotated[
    str,
    matches_pattern(
        r"arn:[\w-]+:iam::\d{12}:(root|(role|user)/[\w+=,.@/-]+)",
        "the ARN of an IAM role or user",
        "Write it like arn:aws:iam::123456789012:role/platform. For a session, name its role.",
    ),
    INPUT,
]


class NodePool(Spec):
    """One of Karpenter's node pools."""

    limits: Amounts | None = None
    """The most that its nodes may have together. Defaults to what the stack's workloads need."""
    manifest: Raw = {}
    """Merged over the generated manifest."""


class NodePools(Spec):
    """The five kinds of node. Each pool has nodes only while a pod needs them."""

    heads: NodePool = NodePool()
    """On-demand nodes for heads, KubeRay, Volcano and every pod that is not Ray's."""
    cpu: NodePool = NodePool()
    """On-demand nodes for workers with no GPU."""
    cpu_spot: NodePool = NodePool()
    """The same, as Spot."""
    gpu: NodePool = NodePool()
    """On-demand nodes with NVIDIA GPUs."""
    gpu_spot: NodePool = NodePool()
    """The same, as Spot."""

    @property
    def gpu_models(self) -> dict[bool, frozenset[str]]:
        """The models that overrides limit the two pools for GPUs to, by whether it is Spot."""
        limited = {}
        for is_spot, pool in ((False, self.gpu), (True, self.gpu_spot)):
            node = Located(as_preview(pool.manifest)).at("spec", "template", "spec")
            if models := models_meeting(requirements_in(node.at("requirements"))):
                limited[is_spot] = models
        return limited


class EksSpec(Spec):
    """A new EKS cluster in Auto Mode, or an existing cluster."""

    inherits = ("tags", "roles")

    version: KubernetesVersion | None = None
    """The version of Kubernetes, such as `"1.34"`. A new cluster needs it."""
    api_access: list[Annotated[str, parsed_by(_ipv4_cidr)]] | None = None
    """CIDRs that reach the API from outside the VPC. `[]` says that you deploy from inside."""
    admins: list[Principal] = []
    """IAM roles and users that administer the cluster, besides whoever creates it."""
    node_pools: NodePools = NodePools()
    """Limits and overrides of the node pools."""
    disk_gib: Annotated[Whole, Field(ge=8, le=eks.MOST_DISK_GIB)] = 128
    """The size of each node's disk for images and scratch files."""
    existing: ClusterName | None = None
    """Use this cluster, for `iam` and `domain`, and create nothing."""
    retain_on_delete: bool = False
    """Keep the cluster and its VPC when they leave the stack. Deploy this before `existing`."""
    roles: Roles = Roles()
    """Settings of the IAM roles of the cluster and its nodes."""
    tags: Tags = {}
    """AWS tags, which the nodes get too."""
    ignore_rules: RuleNames = []
    """Rules to switch off, by name."""

    @property
    def public_ranges(self) -> list[str]:
        return sorted({net for net in self.api_access or () if not eks.is_private(net)})

    @property
    def private_ranges(self) -> list[str]:
        return sorted({net for net in self.api_access or () if eks.is_private(net)})

    def with_node_autoscaler(self, volcano: VolcanoSpec) -> VolcanoSpec:
        """Turns `node_autoscaler` on for a new cluster, all of whose nodes come from one."""
        return volcano if self.existing else volcano.model_copy(update={"node_autoscaler": True})

    def problems(self) -> Iterator[Problem]:
        if self.existing:
            keys = ("version", "api_access", "admins", "node_pools", "disk_gib")
            yield from ignored_with_existing(self, "cluster", *keys)
        yield from _too_many_ranges(self.public_ranges)
        yield from _open_to_everyone(self.public_ranges)


@rule("eks-api-ranges", mandatory=True)
def _too_many_ranges(ranges: list[str]) -> Iterator[Problem]:
    """`api_access` has no more public ranges than EKS allows."""
    if len(ranges) > (limit := eks.MOST_PUBLIC_RANGES):
        message = f"api_access has {len(ranges)} public ranges, and EKS allows {limit}."
        yield error(("api_access",), message, "Join some.")


@rule("eks-api-public")
def _open_to_everyone(ranges: list[str]) -> Iterator[Problem]:
    """`api_access` does not add up to the whole internet."""
    if everyone := whole_internet(ranges):
        message = f"{everyone} lets everyone reach the API, so only IAM guards it."
        yield warning(("api_access",), message, "Name your own networks.")


# A base of its own, so that the reference lists `eks` beside `context` and `kubeconfig`.
class ClusterChoice(Connection):
    eks: EksSpec | None = None
    """An EKS cluster in the environment's network, or the name of an existing one."""


class KubernetesSpec(KubernetesSection, ClusterChoice):
    """Ray on Kubernetes."""

    @property
    def new_eks(self) -> EksSpec | None:
        return self.eks if self.eks and not self.eks.existing else None

    @property
    def platform(self) -> Platform:
        platform = super().platform
        if not self.eks:
            return platform
        volcano, models = (
            self.eks.with_node_autoscaler(self.volcano),
            self.eks.node_pools.gpu_models,
        )
        return replace(platform, volcano=volcano, is_eks=True, gpu_models=models)

    def problems(self) -> Iterator[Problem]:
        if self.new_eks:
            yield from self.conflicts_with_new_eks()
        yield from super().problems()
