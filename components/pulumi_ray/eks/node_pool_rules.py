"""Finds pods for which EKS would never launch a node."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction

from pulumi_ray.aws.machine import Machine
from pulumi_ray.core.problems import KeyPath, Problem, listed
from pulumi_ray.core.quantity import amount, show
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.eks import node_pools
from pulumi_ray.eks.settings import EksSpec, NodePool
from pulumi_ray.eks.sizing import MAX_GPUS, Demand
from pulumi_ray.upstream import aws, karpenter
from pulumi_ray.upstream.names import GPU

Machines = Mapping[str, Machine]

_MIB = 2**20
# Karpenter expects a node to reserve this share of its memory, and up to this much more.
_RESERVED_SHARE, _RESERVED_MEMORY = Fraction(75, 1000), 1565 * _MIB
_MIN_RESERVED = {"cpu": Fraction(60, 1000), "memory": Fraction(_MIB)}


def pool_problems(
    cluster: EksSpec, demands: Sequence[Demand], machines: Machines, sizes: node_pools.Sizes
) -> Iterator[Problem]:
    """`machines` holds what AWS says of the instance types, and is empty until it is asked."""
    for demand in demands:
        types = _launchable_types(cluster, demand)
        if _has_default_pool(cluster, demand) and (
            problems := list(_never_launched(demand, types))
        ):
            yield from problems
        else:
            candidates = {name: machines[name] for name in types if name in machines}
            yield from _too_small(demand, candidates)
            yield from _tight_memory(demand, candidates)
    if not cluster.existing:
        yield from _over_limits(cluster, demands, machines, sizes)


def usable_types(cluster: EksSpec, demand: Demand, machines: Machines) -> list[str]:
    """Returns the instance types that the pod's pool launches and that the pod fits."""
    types = _launchable_types(cluster, demand)
    return [name for name in types if name in machines and _fits(demand, machines[name])]


def _has_default_pool(cluster: EksSpec, demand: Demand) -> bool:
    """True if the pod's pool is ours and has no override, so that we know what it launches."""
    pool: NodePool = getattr(cluster.node_pools, demand.pool)
    return not (cluster.existing or pool.manifest)


def _launchable_types(cluster: EksSpec, demand: Demand) -> list[str]:
    def is_launchable(instance_type: str) -> bool:
        category = re.split(r"\d", instance_type)[0]
        if demand.unit != GPU:
            return category in node_pools.CPU_CATEGORIES
        return category in ("g", "gr", "p") and aws.architecture(instance_type) != "arm64"

    types = demand.pods.instance_types
    return list(filter(is_launchable, types)) if _has_default_pool(cluster, demand) else types


@rule("node-pool", mandatory=True)
def _never_launched(demand: Demand, types: list[str]) -> Iterator[Problem]:
    """A pod asks only for types, accelerators and labels that its node pool launches."""
    path, selector = demand.path, demand.pods.node_selector
    if demand.unit == GPU:
        launches = f"The pool {demand.pool}, for pods with gpu, launches x86 with NVIDIA GPUs."
    else:
        families = listed(node_pools.CPU_CATEGORIES)
        launches = (
            f"The pool {demand.pool}, for pods with no gpu, launches the families {families}."
        )
    override = f"or override eks.node_pools.{demand.pool}.manifest."
    if demand.pods.instance_types and not types:
        message = f"None of these types can be launched. {launches}"
        yield error((*path, "instance_types"), message, f"Change the types or gpu, {override}")
    if demand.unit == GPU and selector.get(karpenter.ARCHITECTURE) == "arm64":
        message = f"The selector asks for Arm. {launches}"
        yield error((*path, "node_selector"), message, f"Use x86, {override}")
    for resource in demand.requests:
        if resource.startswith("aws.amazon.com/neuron"):
            yield error(path, f"The pod asks for {resource}. {launches}", f"Remove it, {override}")
    if demand.requests.get(GPU, 0) > MAX_GPUS and not types:
        message = f"The pod asks for more GPUs than the {MAX_GPUS} that one node has."
        yield error((*path, "gpu"), message, "Spread the work with hosts, or more workers.")
    for label in selector:
        if label.startswith("karpenter.k8s.aws/"):
            message = "Auto Mode's nodes do not have this label, so the pod would stay pending."
            fix = f"Write {label.replace('karpenter.k8s.aws', 'eks.amazonaws.com')}."
            yield error((*path, "node_selector", label), message, fix)


@rule("node-pool", mandatory=True)
def _too_small(demand: Demand, candidates: Machines) -> Iterator[Problem]:
    """It fits one of its `instance_types`."""
    if candidates and not any(_fits(demand, machine) for machine in candidates.values()):
        sizes = "; ".join(
            f"{name} has {_describe(_capacity(machine))}" for name, machine in candidates.items()
        )
        yield error(
            (*demand.path, "instance_types"),
            f"The list has no type that fits a pod with {_describe(demand.requests)}: {sizes}.",
            "Name a larger type, or ask for less. A node keeps some CPU and memory for itself.",
        )


@rule("node-memory")
def _tight_memory(demand: Demand, candidates: Machines) -> Iterator[Problem]:
    """A pod's memory fits in what Karpenter expects one of its `instance_types` to have free."""
    memory = demand.requests.get("memory", Fraction())
    allocatable = [
        machine.memory_mib * _MIB * (1 - _RESERVED_SHARE) - _RESERVED_MEMORY
        for machine in candidates.values()
        if _fits(demand, machine)
    ]
    if allocatable and memory > max(allocatable):
        yield warning(
            (*demand.path, "instance_types"),
            f"These types may leave less than {show('memory', memory)} for a pod, and then no "
            "node is launched.",
            f"Ask for at most {max(allocatable) // 2**30}Gi, or name a larger type.",
        )


@rule("node-pool-limit", mandatory=True)
def _over_limits(
    cluster: EksSpec, demands: Sequence[Demand], machines: Machines, sizes: node_pools.Sizes
) -> Iterator[Problem]:
    """The pods that a workload needs at once fit within the limits of their node pool."""
    gangs: dict[tuple[KeyPath, str], list[Demand]] = defaultdict(list)
    for demand in demands:
        gangs[demand.workload, demand.pool].append(demand)
    for (_, pool), gang in gangs.items():
        limits = node_pools.limits(pool, getattr(cluster.node_pools, pool), sizes)
        for unit, text in limits.items():
            total = sum(demand.min_pods * demand.requests.get(unit, Fraction()) for demand in gang)
            nodes = (_smallest_node(cluster, demand, machines, unit) for demand in gang)
            needed = max(total, *nodes)
            if (limit := amount(text)) is not None and needed > limit:
                yield error(
                    gang[0].path,
                    f"The workload needs {show(unit, needed)} of {unit} at once, and the pool "
                    f"{pool} is limited to {text}.",
                    f"Set higher eks.node_pools.{pool}.limits. They count whole nodes.",
                )


@rule("node-pool-full")
def shared_limit_problems(cluster: EksSpec, demands: Sequence[Demand]) -> Iterator[Problem]:
    """The stack's clusters and services together fit within the `limits` that a pool is given."""
    for key, pool in cluster.node_pools:
        own = [demand for demand in demands if demand.pool == key and demand.is_lasting]
        for unit, text in node_pools.limits(key, pool, None).items():
            needs: dict[KeyPath, Fraction] = defaultdict(Fraction)
            for demand in own:
                needs[demand.workload] += demand.min_pods * demand.requests.get(unit, Fraction())
            limit, total = amount(text), sum(needs.values())
            # One that is too large by itself has an error of its own.
            if limit is not None and max(needs.values(), default=0) <= limit < total:
                names = listed(path[-1] for path, needed in needs.items() if needed)
                yield warning(
                    ("eks", "node_pools", key, "limits"),
                    f"{names} need {show(unit, total)} of {unit} together, and the pool is limited "
                    f"to {text}, so one of them would wait for ever.",
                    "Raise the limit, or lower the minimum number of pods.",
                )


def _capacity(machine: Machine) -> dict[str, Fraction]:
    amounts = {"cpu": machine.cpus, "memory": machine.memory_mib * _MIB, GPU: machine.gpus}
    return {unit: Fraction(value) for unit, value in amounts.items()}


def _fits(demand: Demand, machine: Machine) -> bool:
    return all(
        demand.requests.get(unit, 0) + _MIN_RESERVED.get(unit, 0) <= capacity
        for unit, capacity in _capacity(machine).items()
    )


def _smallest_node(cluster: EksSpec, demand: Demand, machines: Machines, unit: str) -> Fraction:
    """Returns how much of a resource the smallest node that holds the pod has."""
    capacities = (_capacity(machines[name]) for name in usable_types(cluster, demand, machines))
    requested = demand.requests.get(unit, Fraction())
    return min((capacity.get(unit, requested) for capacity in capacities), default=requested)


def _describe(amounts: Mapping[str, Fraction]) -> str:
    units = {"cpu": "cpu", "memory": "memory", "gpu": GPU}
    return listed(f"{word} {show(unit, amounts.get(unit, 0))}" for word, unit in units.items())
