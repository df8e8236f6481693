"""How large each node pool may grow, given the workloads and their queues.

A limit counts whole nodes, and a gang waits for ever under one that is too low. So each figure is
the most that the pods can need, with every pod on a node of its own.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple

from pulumi_ray.aws.machine import Machine
from pulumi_ray.core.placeholders import as_preview
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.core.quantity import amount
from pulumi_ray.eks.settings import KubernetesSpec
from pulumi_ray.formats import gang_resources
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import UNLIMITED, ClusterContext, Workload
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.types import resource_list
from pulumi_ray.kubernetes.workloads import placement
from pulumi_ray.kubernetes.workloads.manifest import workload_manifest
from pulumi_ray.kubernetes.workloads.pod_settings import Pods, WorkerPods
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.upstream.names import GPU
from pulumi_ray.upstream.volcano import DEFAULT_QUEUE

HEADS = "heads"
# In the heads' pool: for KubeRay, Volcano and whatever else people run.
SPARE_CPUS = 32

_GIB = 2**30
# Of the largest node that Karpenter may choose.
MOST_GPUS, _MOST_CPUS = 8, 192


class Demand(NamedTuple):
    """Like pods of one workload."""

    group: KeyPath
    pods: Pods
    each: gang_resources.Resources
    fewest: int
    most: int
    queue: str
    owner: KeyPath = ()  # the workload

    @property
    def path(self) -> KeyPath:
        return (*self.owner, *self.group)

    @property
    def unit(self) -> str:
        """What their pool is limited by."""
        return GPU if self.each.get(GPU) else "cpu"

    @property
    def pool(self) -> str:
        kind = "gpu" if self.unit == GPU else "cpu" if placement.taints_for(self.pods) else HEADS
        return f"{kind}_spot" if placement.is_spot(self.pods) else kind


def demands_of(name: str, spec: WorkloadSpec, platform: Platform) -> Iterator[Demand]:
    """Sizes are read from the manifest, so that overrides and sidecars count."""
    manifest = as_preview(workload_manifest(name, spec, platform)) | {"kind": spec.kind.name}
    made = Workload(Located(manifest), ClusterContext(platform.operator.version, {}))
    # An upgrade runs two clusters at once, and so does a scheduled run that is late.
    clusters = 2 if spec.kind.serves or spec.kind.is_scheduled else 1
    queue = as_preview(spec.queue or DEFAULT_QUEUE)
    head = gang_resources.add_resources(
        gang_resources.pod_requests(made.head.pod), gang_resources.autoscaler_requests(made)
    )
    yield Demand(("head",), spec.head, head, 1, clusters, queue)
    if submitter := gang_resources.submitter_requests(made):
        yield Demand(("head",), placement.as_submitter(spec.head), submitter, 1, clusters, queue)
    for group in made.workers:
        key = group.spec.at("groupName").text
        pods, each = spec.workers.get(key) or WorkerPods(), gang_resources.pod_requests(group.pod)
        fixed = max(group.spec.at("replicas").number(0), group.min_replicas)
        most = group.max_replicas if made.autoscales and group.max_replicas < UNLIMITED else fixed
        yield Demand(
            ("workers", key),
            pods,
            each,
            group.min_replicas * group.hosts,
            most * group.hosts * clusters,
            queue,
        )


def demands(spec: KubernetesSpec) -> Iterator[Demand]:
    platform = spec.platform
    for section, name, each in spec.workloads():
        for demand in demands_of(name, each, platform):
            yield demand._replace(owner=(section, name))


def limits(spec: KubernetesSpec, machines: Mapping[str, Machine]) -> dict[str, int | None]:
    """CPUs or GPUs, by pool. None where no type of some group is among the machines."""
    shares: dict[tuple[str, str], list[Demand]] = defaultdict(list)
    for demand in demands(spec):
        shares[demand.pool, demand.queue].append(demand)
    found: dict[str, int | None] = defaultdict(int, {HEADS: SPARE_CPUS})
    for (pool, queue), some in shares.items():
        named = (each.pods.instance_types for each in some)
        is_known = all(machines.keys() & types for types in named if types)
        if (so_far := found[pool]) is None or not is_known:
            found[pool] = None
        else:
            found[pool] = so_far + _share(some, _capability(spec, queue, some[0].unit), machines)
    return found


def _share(some: list[Demand], capability: Fraction | None, machines: Mapping[str, Machine]) -> int:
    nodes = [(each, _node(each, machines)) for each in some]
    wanted = sum(each.most * size for each, size in nodes)
    if capability is None or not all(each.each.get(each.unit) for each in some):
        return wanted
    # The queue may be filled with whichever pods take the most node for what they ask.
    return min(wanted, math.ceil(max(capability * size / e.each[e.unit] for e, size in nodes)))


def _capability(spec: KubernetesSpec, name: str, unit: str) -> Fraction | None:
    """The least of a queue's own and its ancestors'."""
    line: list[str] = []
    while name in spec.queues and name not in line:  # a rule names a circle
        line.append(name)
        name = spec.queues[name].parent or ""
    stated = (amount(resource_list(spec.queues[each].capability).get(unit)) for each in line)
    return min(filter(None, stated), default=None)


def _node(demand: Demand, machines: Mapping[str, Machine]) -> int:
    """The CPUs or GPUs of the largest node that one pod may need."""
    if named := [machines[each] for each in demand.pods.instance_types if each in machines]:
        return max(each.gpus if demand.unit == GPU else each.cpus for each in named)
    if demand.unit == GPU:
        # Karpenter packs pods onto a larger node, whose CPUs may run out before its GPUs do.
        return MOST_GPUS
    cpus, gib = demand.each.get("cpu", 0), demand.each.get("memory", 0) / _GIB
    # A selector may ask for a kind of node that comes in one size only.
    is_selective = bool(demand.pods.node_selector or "affinity" in _override(demand.pods))
    # The node keeps some of each for itself, and the leanest types have 2 GiB for a CPU.
    least = max(cpus + 1, (gib * 1.1 + 1) / 2)
    return max(1 << math.ceil(math.log2(least)), _MOST_CPUS * is_selective)


def _override(pods: Pods) -> Mapping[str, Located]:
    return Located(as_preview(pods.pod_template)).at("spec").entries
