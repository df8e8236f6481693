"""Holds what a pod requires of its node against what the cluster's node pools launch."""

import re
from collections.abc import Iterator, Sequence

from pulumi_ray.core.placeholders import as_preview, holds_pending
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.quantity import show
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.ec2.network.settings import NetworkSpec
from pulumi_ray.eks import node_pools
from pulumi_ray.eks.node_pool_rules import pool_problems
from pulumi_ray.eks.settings import EksSpec
from pulumi_ray.eks.sizing import Demand
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.node_affinity import (
    Requirement,
    equal_to,
    named_values,
    node_terms,
    requirements_in,
    tolerates,
)
from pulumi_ray.upstream import aws, eks, gpus, karpenter
from pulumi_ray.upstream.names import GPU

_ZONE = "topology.kubernetes.io/zone"
_FAMILY, _SIZE, _GPU_NAME = (
    f"eks.amazonaws.com/instance-{name}" for name in ("family", "size", "gpu-name")
)
# Auto Mode sets the labels that start like this by itself. Any other must come from a pool.
_BUILT_IN = (
    *("kubernetes.io/", "beta.kubernetes.io/", "failure-domain.beta.kubernetes.io/", "topology."),
    *(karpenter.INSTANCE_TYPE, "karpenter.sh/", "eks.amazonaws.com/instance-"),
    "eks.amazonaws.com/capacity-reservation",
)
_ON_EVERY_NODE = {"kubernetes.io/os": "linux", "eks.amazonaws.com/compute-type": "auto"}
_OTHER_ACCELERATORS = ("amd.com/", "google.com/", "habana.ai/", "gpu.intel.com/", "nvidia.com/mig-")


@rule("node-unmatched")
def unmatched_pods(
    cluster: EksSpec, demands: Sequence[Demand], network: NetworkSpec | None = None
) -> Iterator[Problem]:
    """One of a new cluster's node pools launches a node with the labels, the devices and the disk
    that a pod asks for, in one of the network's zones, and with no taint that keeps the pod off.
    Switch it off if you add node pools of your own."""
    manifests = as_preview(node_pools.node_pools(cluster, None))
    if cluster.existing or holds_pending(manifests):
        return
    pools = {key: Located(manifest) for key, manifest in manifests.items()}
    zones = []
    if network and not network.existing and not isinstance(network.zones, int):
        zones.append(Requirement(_ZONE, "In", tuple(network.zones)))
    for demand in demands:
        if not demand.pod or any(pool_problems(cluster, [demand], {}, None)):
            continue
        reasons = {key: _why_not(pool, demand.pod, zones) for key, pool in pools.items()}
        override = f"eks.node_pools.{demand.pool}.manifest"
        if all(reasons.values()):
            yield warning(
                (*demand.path, *(["node_selector"] if demand.pods.node_selector else [])),
                f"No node pool launches a node for these pods, so they would stay pending: in the "
                f"pool {demand.pool}, {reasons[demand.pool]}.",
                f"Change what the pods ask for, or the pool's spec.template in {override}.",
            )
        for device in demand.requests:
            if device.startswith(_OTHER_ACCELERATORS):
                message = f"No node here offers {device}, so these pods would stay pending."
                yield warning(demand.path, message, f"Use gpu, which asks for {GPU}.")
        if (disk := demand.requests.get("ephemeral-storage", 0)) >= cluster.disk_gib * 2**30:
            yield warning(
                demand.path,
                f"A pod asks for {show('memory', disk)} of disk, and a node's has "
                f"{cluster.disk_gib}Gi in all, so it may stay pending.",
                "Raise eks.disk_gib, or ask for less.",
            )


def _why_not(pool: Located, pod: Located, zones: list[Requirement]) -> str | None:
    """Returns why the pool launches no node for the pod, or None if it may launch one."""
    node = pool.at("spec", "template")
    for taint in node.at("spec", "taints").items:
        if not tolerates(pod, taint):
            return f"the nodes have the taint {taint.at('key').text}, which they do not tolerate"
    labels = _ON_EVERY_NODE | {
        karpenter.NODE_POOL: pool.at("metadata", "name").text,
        "eks.amazonaws.com/nodeclass": node.at("spec", "nodeClassRef", "name").text,
    }
    offered = [
        *equal_to(Located(labels)),
        *equal_to(node.at("metadata", "labels")),
        *requirements_in(node.at("spec", "requirements")),
        *zones,
    ]
    reasons = [_first_unmet(term, offered) for term in node_terms(pod)]
    return reasons[0] if all(reasons) else None


def _first_unmet(term: list[Requirement], offered: list[Requirement]) -> str | None:
    given = {requirement.label for requirement in offered}
    # What is generated comes last in a term, so the user's own requirement gets the blame.
    for index in reversed(range(len(term))):
        requirement = term[index]
        if requirement.label in given or requirement.label.startswith(_BUILT_IN):
            if not _can_be_met([*offered, *term[index:]]):
                return f"no node has {requirement} along with all else that is asked for"
        elif not requirement.allows(None):
            return f"the nodes have no label {requirement.label}"
    return None


def _can_be_met(requirements: list[Requirement]) -> bool:
    labels = {requirement.label for requirement in requirements}
    if any(named_values(requirements, label) == [] for label in labels):
        return False
    types = named_values(requirements, karpenter.INSTANCE_TYPE)
    candidates = types or named_values(requirements, _FAMILY)
    return not candidates or any(
        all(r.allows(known[r.label]) for r in requirements if r.label in known)
        for known in map(_labels_of, candidates)
    )


def _labels_of(type_or_family: str) -> dict[str, str | None]:
    """Returns the labels that follow from the name. None stands for one that the node lacks."""
    family, _, size = type_or_family.partition(".")
    labels: dict[str, str | None] = {_FAMILY: family}
    if size:
        labels[_SIZE] = size
    if match := re.match(r"([a-z]+)(\d+)", family):
        labels |= {eks.CATEGORY: match[1], eks.GENERATION: match[2]}
    if architecture := aws.architecture(f"{family}."):
        labels[karpenter.ARCHITECTURE] = aws.docker_architecture(architecture)
    if aws.lacks_gpu(f"{family}."):
        labels[eks.GPU_MAKER] = labels[_GPU_NAME] = None
    elif (model := gpus.of_instance_type(f"{family}.")) and "-" not in model:
        labels[_GPU_NAME] = model.lower()
    return labels
