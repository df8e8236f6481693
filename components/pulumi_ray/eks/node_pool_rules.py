"""Pods for which EKS would never launch a node."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction

from pulumi_ray.aws.machine import Machine
from pulumi_ray.core.problems import KeyPath, Problem, listed
from pulumi_ray.core.quantity import amount, show
from pulumi_ray.eks import node_pools
from pulumi_ray.eks.settings import EksSpec, NodePool
from pulumi_ray.eks.sizing import MOST_GPUS, Demand
from pulumi_ray.upstream import aws, karpenter
from pulumi_ray.upstream.names import GPU

Machines = Mapping[str, Machine]

_MIB = 2**20
# What Karpenter expects a node to keep of its memory: a share, and up to this much more.
_KEPT_SHARE, _KEPT = Fraction(75, 1000), 1565 * _MIB
_LEAST_KEPT_CPU = Fraction(60, 1000)


def pool_problems(
    cluster: EksSpec, demands: Iterable[Demand], machines: Machines, sizes: node_pools.Sizes
) -> Iterator[Problem]:
    """`machines` is what AWS has said of the instance types, if it has been asked."""
    gangs: dict[tuple[KeyPath, str], list[Demand]] = defaultdict(list)
    for demand in demands:
        launched = _launched(cluster, demand)
        if unlaunched := list(_unlaunched(demand, launched)) if _is_ours(cluster, demand) else []:
            yield from unlaunched
        else:
            yield from _misfit(
                demand, {each: machines[each] for each in launched if each in machines}
            )
        gangs[demand.owner, demand.pool].append(demand)
    for (_, key), some in gangs.items() if not cluster.existing else ():
        for unit, text in node_pools.limits(key, getattr(cluster.node_pools, key), sizes).items():
            together = sum(each.fewest * each.each.get(unit, Fraction()) for each in some)
            needed = max(together, *(_least_node(cluster, each, machines, unit) for each in some))
            if (limit := amount(text)) is not None and needed > limit:
                yield Problem(
                    some[0].path,
                    f"needs {show(unit, needed)} of {unit} at once, and the pool {key} is limited "
                    f"to {text}.",
                    f"Set higher eks.node_pools.{key}.limits. They count whole nodes.",
                )


def usable_types(cluster: EksSpec, demand: Demand, machines: Machines) -> list[str]:
    """Those that the pod's pool launches, and that the pod fits."""
    launched = (each for each in _launched(cluster, demand) if each in machines)
    return [each for each in launched if _fits(demand, machines[each])]


def _is_ours(cluster: EksSpec, demand: Demand) -> bool:
    """Whether it is known what the pod's pool launches."""
    pool: NodePool = getattr(cluster.node_pools, demand.pool)
    return not (cluster.existing or pool.manifest)


def _launched(cluster: EksSpec, demand: Demand) -> list[str]:
    def is_launched(instance_type: str) -> bool:
        category = re.split(r"\d", instance_type)[0]
        if demand.unit != GPU:
            return category in node_pools.CPU_CATEGORIES
        return category in ("g", "gr", "p") and aws.architecture(instance_type) != "arm64"

    types = demand.pods.instance_types
    return list(filter(is_launched, types)) if _is_ours(cluster, demand) else types


def _unlaunched(demand: Demand, launched: list[str]) -> Iterator[Problem]:
    has_gpu, selector = demand.unit == GPU, demand.pods.node_selector
    kinds = (
        "x86 with NVIDIA GPUs" if has_gpu else f"the families {listed(node_pools.CPU_CATEGORIES)}"
    )
    reach = (
        f"The pool {demand.pool}, for pods with{'' if has_gpu else ' no'} gpu, launches {kinds}."
    )
    override = f"or override eks.node_pools.{demand.pool}.manifest."
    if demand.pods.instance_types and not launched:
        message = f"has no type that can be launched. {reach}"
        yield Problem(
            (*demand.path, "instance_types"), message, f"Change the types or gpu, {override}"
        )
    if has_gpu and selector.get(karpenter.ARCHITECTURE) == "arm64":
        yield Problem(
            (*demand.path, "node_selector"), f"asks for Arm. {reach}", f"Use x86, {override}"
        )
    for name in (each for each in demand.each if each.startswith("aws.amazon.com/neuron")):
        yield Problem(demand.path, f"asks for {name}. {reach}", f"Remove it, {override}")
    if demand.each.get(GPU, 0) > MOST_GPUS and not launched:
        message = f"is more than the {MOST_GPUS} that one node has."
        yield Problem(
            (*demand.path, "gpu"), message, "Spread the work with hosts, or more workers."
        )
    for label in (each for each in selector if each.startswith("karpenter.k8s.aws/")):
        fix = f"Write {label.replace('karpenter.k8s.aws', 'eks.amazonaws.com')}."
        yield Problem(
            (*demand.path, "node_selector", label), "is no label of Auto Mode's nodes.", fix
        )


def _size(machine: Machine) -> dict[str, Fraction]:
    amounts = {"cpu": machine.cpus, "memory": machine.memory_mib * _MIB, GPU: machine.gpus}
    return {unit: Fraction(each) for unit, each in amounts.items()}


def _fits(demand: Demand, machine: Machine) -> bool:
    kept = {"cpu": _LEAST_KEPT_CPU, "memory": Fraction(_MIB)}
    sizes = _size(machine).items()
    return all(demand.each.get(unit, 0) + kept.get(unit, 0) <= size for unit, size in sizes)


def _least_node(cluster: EksSpec, demand: Demand, machines: Machines, unit: str) -> Fraction:
    usable = (_size(machines[each]) for each in usable_types(cluster, demand, machines))
    asked = demand.each.get(unit, Fraction())
    return min((each.get(unit, asked) for each in usable), default=asked)


def _misfit(demand: Demand, named: Machines) -> Iterator[Problem]:
    path, memory = (*demand.path, "instance_types"), demand.each.get("memory", Fraction())
    fitting = [each for each in named.values() if _fits(demand, each)]
    rooms = [each.memory_mib * _MIB * (1 - _KEPT_SHARE) - _KEPT for each in fitting]
    if named and not fitting:
        sizes = "; ".join(f"{name} has {_spelt(_size(each))}" for name, each in named.items())
        yield Problem(
            path,
            f"has no type that fits a pod with {_spelt(demand.each)}: {sizes}.",
            "Name a larger type, or ask for less. A node keeps some CPU and memory for itself.",
        )
    elif rooms and memory > max(rooms):
        message = f"may leave less than {show('memory', memory)} for a pod, so none is bought."
        fix = f"Ask for at most {max(rooms) // 2**30}Gi, or name a larger type."
        yield Problem(path, message, fix, severity="warning")


def _spelt(size: Mapping[str, Fraction]) -> str:
    units = {"cpu": "cpu", "memory": "memory", "gpu": GPU}
    return listed(f"{word} {show(unit, size.get(unit, 0))}" for word, unit in units.items())
