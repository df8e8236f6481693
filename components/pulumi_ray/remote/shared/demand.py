"""Whether nodes could ever hold what Ray's scheduler has been asked for.

Each test is a necessary condition. So what is refused here cannot be placed, and a placement group
that passes may still not fit.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

Resources = Mapping[str, float]

# What a node finds out only when it starts, so that the autoscaler launches none for it.
_DETECTED_RESOURCES = ("accelerator_type:", "node:", "object_store_memory", "neuron_cores", "HPU")
# Every node has one of each, and lists none. Serve's `max_replicas_per_node` asks for a share.
_IMPLICIT_RESOURCES = "node:__internal_implicit_resource_"
_DETECTED_LABELS = "ray.io/"
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Bundle:
    """What must be on one node."""

    resources: tuple[tuple[str, float], ...]
    selectors: tuple[tuple[tuple[str, str], ...], ...] = ((),)  # one of them must match

    @classmethod
    def of(cls, resources: Resources, *selectors: Mapping[str, str]) -> "Bundle":
        choices = tuple(tuple(sorted(selector.items())) for selector in selectors)
        return cls(tuple(sorted(item for item in resources.items() if item[1])), choices or ((),))

    def __str__(self) -> str:
        needs = ", ".join(_amount(*item) for item in self.resources) or "a node"
        labels = (", ".join(map("=".join, selector)) for selector in self.selectors)
        return f"{needs} with the label {' or '.join(labels)}" if all(self.selectors) else needs


@dataclass(frozen=True)
class Pool:
    """Some equal nodes, which run or could be launched."""

    count: float
    resources: Resources | None  # of each. None if they cannot be told
    labels: Mapping[str, str] = field(default_factory=dict)
    may_detect_more: bool = False

    def amount(self, resource: str) -> float:
        if resource.startswith(_IMPLICIT_RESOURCES):
            return 1
        if self.resources is None:
            return math.inf
        is_open = self.may_detect_more and resource.startswith(_DETECTED_RESOURCES)
        return self.resources.get(resource, math.inf if is_open else 0)

    def times_fitting(self, bundle: Bundle) -> float:
        """Return how many times a bundle fits on one of the nodes."""
        if not any(all(self._has(*term) for term in terms) for terms in bundle.selectors):
            return 0
        times = min((self.amount(name) / n for name, n in bundle.resources), default=math.inf)
        return math.floor(times + _ROUNDING) if math.isfinite(times) else times

    def _has(self, key: str, expression: str) -> bool:
        if key not in self.labels and self.may_detect_more and key.startswith(_DETECTED_LABELS):
            return True
        text = expression.removeprefix("!")
        among = re.fullmatch(r"in\((.*)\)", text, re.IGNORECASE)
        values = [value.strip() for value in among[1].split(",")] if among else [text]
        return (self.labels.get(key) in values) != expression.startswith("!")


def shortfall(bundles: Sequence[Bundle], strategy: str, pools: Iterable[Pool]) -> str | None:
    """Say why the pools could not hold all the bundles at once, even with nothing else on them."""
    pools, counts = [pool for pool in pools if pool.count > 0], Counter(bundles)
    if strategy == "STRICT_PACK":
        whole = Bundle.of(_total(bundles))
        if any(all(pool.times_fitting(part) for part in (whole, *counts)) for pool in pools):
            return None
        return f"no single node has {whole}"
    most_per_node = 1 if strategy == "STRICT_SPREAD" else math.inf
    for bundle, count in counts.items():
        times = ((pool.count, min(pool.times_fitting(bundle), most_per_node)) for pool in pools)
        if not (room := sum(nodes * each for nodes, each in times if each)):
            return f"no node of any group has {bundle}"
        if room < count:
            return f"with every group at its `max`, only {room:g} of those {count} bundles fit"
    usable = [pool for pool in pools if any(map(pool.times_fitting, counts))]
    if (nodes := sum(pool.count for pool in usable)) * most_per_node < len(bundles):
        return f"with every group at its `max`, there are only {nodes:g} nodes for it"
    for name, needed in _total(bundles).items():
        available = sum(pool.count * pool.amount(name) for pool in usable if pool.amount(name))
        if available + _ROUNDING < needed:
            return f"with every group at its `max`, there is only {_amount(name, available)}"
    return None


def describe(bundles: Sequence[Bundle], strategy: str) -> str:
    if not strategy:
        return str(bundles[0])
    parts = (f"{count} x ({bundle})" for bundle, count in Counter(bundles).items())
    return f"{' and '.join(parts)} by {strategy}"


def _total(bundles: Iterable[Bundle]) -> dict[str, float]:
    total: dict[str, float] = {}
    for bundle in bundles:
        for name, amount in bundle.resources:
            total[name] = total.get(name, 0) + amount
    return total


def _amount(resource: str, amount: float) -> str:
    if resource.startswith(("accelerator_type:", "node:")):  # asked for as 0.001
        return resource
    if resource.endswith("memory"):
        return f"{amount / 2**30:.3g} GiB of {resource}"
    return f"{amount:g} {resource}"
