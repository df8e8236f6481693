"""The objects that tell Auto Mode which nodes to launch, and how to set them up."""

from collections.abc import Mapping
from typing import NamedTuple

from pulumi_ray.core.data import Json, drop_empty, override
from pulumi_ray.core.placeholders import DeferredItems, Unknown, placeholder
from pulumi_ray.eks.settings import EksSpec, NodePool
from pulumi_ray.eks.sizing import HEADS
from pulumi_ray.kubernetes.types import resource_list
from pulumi_ray.kubernetes.workloads.placement import SPOT_TAINT, WORKERS_TAINT, node_requirement
from pulumi_ray.upstream import eks, karpenter
from pulumi_ray.upstream.names import GPU

NODE_CLASS = "ray"
# Neither burstable types, which throttle, nor accelerators.
CPU_CATEGORIES = ["c", "d", "i", "m", "r", "x", "z"]
# Limits by pool, where the workloads are known. None stands for a figure that only AWS can give.
Sizes = Mapping[str, int | None] | None


class _Pool(NamedTuple):
    unit: str
    taints: list[str]
    requirements: list[Json]


_AMD64 = node_requirement(karpenter.ARCHITECTURE, ["amd64"])
_RECENT = {"key": eks.GENERATION, "operator": "Gt", "values": ["4"]}
# Only pods that name their architecture, or their types, tolerate these pools.
_CPUS = [
    node_requirement(karpenter.ARCHITECTURE, ["amd64", "arm64"]),
    node_requirement(eks.CATEGORY, CPU_CATEGORIES),
]
_GPUS = [_AMD64, node_requirement(eks.GPU_MAKER, ["nvidia"])]
POOLS = {
    HEADS: _Pool("cpu", [], [_AMD64, node_requirement(eks.CATEGORY, ["c", "m", "r"]), _RECENT]),
    "cpu": _Pool("cpu", [WORKERS_TAINT], _CPUS),
    "cpu_spot": _Pool("cpu", [WORKERS_TAINT, SPOT_TAINT], _CPUS),
    "gpu": _Pool(GPU, [GPU], _GPUS),
    "gpu_spot": _Pool(GPU, [GPU, SPOT_TAINT], _GPUS),
}


def node_pools(spec: EksSpec, sizes: Sizes) -> dict[str, Json]:
    """Returns the NodePool manifests, by their keys in the settings."""
    return {key: _node_pool(key, getattr(spec.node_pools, key), sizes) for key in POOLS}


def limits(key: str, pool: NodePool, sizes: Sizes) -> dict[str, str]:
    """Returns the limits that are set, or else the size that the stack's workloads need."""
    if (explicit := resource_list(pool.limits)) or sizes is None:
        return explicit
    if (size := sizes.get(key, 0)) is None:
        return {POOLS[key].unit: placeholder(Unknown("from the instance types"))}
    return {POOLS[key].unit: str(size)}


def _node_pool(key: str, settings: NodePool, sizes: Sizes) -> Json:
    _, taints, requirements = POOLS[key]
    market = karpenter.SPOT if SPOT_TAINT in taints else karpenter.ON_DEMAND
    node = {
        "nodeClassRef": {"group": eks.NODE_CLASS_GROUP, "kind": "NodeClass", "name": NODE_CLASS},
        "requirements": [node_requirement(karpenter.CAPACITY_TYPE, [market]), *requirements],
        "taints": [{"key": taint, "effect": "NoSchedule"} for taint in taints],
        "expireAfter": eks.EXPIRE_AFTER,
        "terminationGracePeriod": eks.DRAIN_FOR,
    }
    disruption = {
        "consolidationPolicy": "WhenEmpty",
        "consolidateAfter": "2m",
        # AWS's new images would otherwise replace each node within a day, whatever its pods ask.
        "budgets": [{"nodes": "0", "reasons": ["Drifted"]}, {"nodes": "100%"}],
    }
    pool = {
        "template": {"spec": drop_empty(node)},
        "disruption": disruption,
        "limits": limits(key, settings, sizes),
    }
    manifest = {
        "apiVersion": karpenter.API_VERSION,
        "kind": "NodePool",
        "metadata": {"name": f"ray-{key.replace('_', '-')}"},
        "spec": drop_empty(pool),
    }
    return override(manifest, settings.manifest)


def node_class(spec: EksSpec, role: str, security_group: str, subnets: list[str]) -> Json:
    settings = {
        "role": role,
        "subnetSelectorTerms": [term for subnet in subnets for term in _select_by_id(subnet)],
        "securityGroupSelectorTerms": _select_by_id(security_group),
        "networkPolicy": "DefaultAllow",
        "ephemeralStorage": {"size": f"{spec.disk_gib}Gi"},
        "tags": spec.tags,
    }
    return {
        "apiVersion": f"{eks.NODE_CLASS_GROUP}/v1",
        "kind": "NodeClass",
        "metadata": {"name": NODE_CLASS},
        "spec": drop_empty(settings),
    }


def _select_by_id(resource_id: str) -> list[object]:
    if isinstance(resource_id, DeferredItems):
        terms = DeferredItems(resource_id, lambda ids: [{"id": id_} for id_ in ids], [resource_id])
        return [terms]
    return [{"id": resource_id}]
