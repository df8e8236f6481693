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
from pulumi_ray.eks.settings import KubernetesSpec
from pulumi_ray.formats import gang_resources
from pulumi_ray.formats.cluster_context import ClusterContext
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import UNLIMITED, Workload
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.workloads import placement
from pulumi_ray.kubernetes.workloads.manifest import workload_manifest
from pulumi_ray.kubernetes.workloads.pod_settings import Pods, WorkerPods
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.upstream.names import GPU
from pulumi_ray.upstream.volcano import DEFAULT_QUEUE

HEADS = "heads"
# These are added to the heads' pool, for KubeRay, Volcano and whatever else people run.
SPARE_CPUS = 32

_GIB = 2**30
# The size of the largest node that Karpenter may choose.
MAX_GPUS, _MAX_CPUS = 8, 192


class Demand(NamedTuple):
    """What one group of identical pods, in one workload, needs from a node pool."""

    group: KeyPath
    pods: Pods
    requests: gang_resources.Resources  # of one pod
    min_pods: int
    max_pods: int
    queue: str
    workload: KeyPath = ()
    pod: Located = NOTHING  # its spec, as rendered
    is_lasting: bool = False  # whether its workload runs until it is removed

    @property
    def path(self) -> KeyPath:
        return (*self.workload, *self.group)

    @property
    def unit(self) -> str:
        """The resource by which their pool is limited."""
        return GPU if self.requests.get(GPU) else "cpu"

    @property
    def pool(self) -> str:
        kind = "gpu" if self.unit == GPU else "cpu" if placement.taints_for(self.pods) else HEADS
        return f"{kind}_spot" if placement.is_spot(self.pods) else kind


def workload_demands(name: str, spec: WorkloadSpec, platform: Platform) -> Iterator[Demand]:
    """Reads the sizes from the rendered manifest, so that overrides and sidecars count."""
    manifest = as_preview(workload_manifest(name, spec, platform)) | {"kind": spec.kind.name}
    workload = Workload(Located(manifest), ClusterContext(platform.operator.version, {}))
    # An upgrade runs two clusters at once, and so does a scheduled run that is late.
    clusters = 2 if spec.kind.serves or spec.kind.is_scheduled else 1
    queue = as_preview(spec.queue or DEFAULT_QUEUE)
    head = gang_resources.add_resources(
        gang_resources.pod_requests(workload.head.pod), gang_resources.autoscaler_requests(workload)
    )
    yield Demand(("head",), spec.head, head, 1, clusters, queue, pod=workload.head.pod)
    if submitter := gang_resources.submitter_requests(workload):
        yield Demand(("head",), placement.as_submitter(spec.head), submitter, 1, clusters, queue)
    for group in workload.workers:
        key = group.spec.at("groupName").text
        if workload.autoscales and group.max_replicas < UNLIMITED:
            replicas = group.max_replicas
        else:
            replicas = max(group.spec.at("replicas").number(0), group.min_replicas)
        yield Demand(
            ("workers", key),
            spec.workers.get(key) or WorkerPods(),
            gang_resources.pod_requests(group.pod),
            min_pods=group.min_replicas * group.hosts,
            max_pods=replicas * group.hosts * clusters,
            queue=queue,
            pod=group.pod,
        )


def section_demands(spec: KubernetesSpec) -> Iterator[Demand]:
    platform = spec.platform
    for section, name, workload in spec.workloads():
        is_lasting = not (workload.kind.runs_once or dict(workload).get("suspended"))
        for demand in workload_demands(name, workload, platform):
            yield demand._replace(workload=(section, name), is_lasting=is_lasting)


def pool_sizes(spec: KubernetesSpec, machines: Mapping[str, Machine]) -> dict[str, int | None]:
    """Returns the CPUs or GPUs of each pool, or None where `machines` lacks all of a group's."""
    by_queue: dict[tuple[str, str], list[Demand]] = defaultdict(list)
    for demand in section_demands(spec):
        by_queue[demand.pool, demand.queue].append(demand)
    scheduler = spec.platform.scheduler
    sizes: dict[str, int | None] = defaultdict(int, {HEADS: SPARE_CPUS})
    for (pool, queue), demands in by_queue.items():
        named_types = (demand.pods.instance_types for demand in demands)
        is_known = all(machines.keys() & types for types in named_types if types)
        if (size := sizes[pool]) is None or not is_known:
            sizes[pool] = None
        else:
            capability = scheduler.queue_capability(queue, demands[0].unit)
            sizes[pool] = size + _queue_share(demands, capability, machines)
    return sizes


def _queue_share(
    demands: list[Demand], capability: Fraction | None, machines: Mapping[str, Machine]
) -> int:
    """Returns the most CPUs or GPUs of nodes that one queue's pods can need in one pool."""
    nodes = [(demand, _largest_node(demand, machines)) for demand in demands]
    total = sum(demand.max_pods * size for demand, size in nodes)
    if capability is None or not all(demand.requests.get(demand.unit) for demand in demands):
        return total
    # The queue may fill up with whichever pods need the most node for what they request.
    worst = max(size / demand.requests[demand.unit] for demand, size in nodes)
    return min(total, math.ceil(capability * worst))


def _largest_node(demand: Demand, machines: Mapping[str, Machine]) -> int:
    """Returns the CPUs or GPUs of the largest node that one pod may need."""
    if named := [machines[name] for name in demand.pods.instance_types if name in machines]:
        return max(machine.gpus if demand.unit == GPU else machine.cpus for machine in named)
    if demand.unit == GPU:
        # Karpenter packs pods onto a larger node, whose CPUs may run out before its GPUs do.
        return MAX_GPUS
    cpus, gib = demand.requests.get("cpu", 0), demand.requests.get("memory", 0) / _GIB
    # The node keeps some of each for itself, and the leanest types have 2 GiB for a CPU.
    needed = max(cpus + 1, (gib * 1.1 + 1) / 2)
    size: int = 1 << math.ceil(math.log2(needed))
    # A selector may ask for a kind of node that comes in one size only.
    override = Located(as_preview(demand.pods.pod_template)).at("spec").entries
    return max(size, _MAX_CPUS) if demand.pods.node_selector or "affinity" in override else size
