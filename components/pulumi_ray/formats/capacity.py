"""What the pods of each group offer to Ray's scheduler."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from pulumi_ray.core.data import json_object
from pulumi_ray.core.placeholders import holds_pending
from pulumi_ray.core.quantity import amount
from pulumi_ray.formats.gang_resources import container_requests
from pulumi_ray.formats.manifest import Group, Workload
from pulumi_ray.upstream.serve import WHOLE_ACCELERATORS, as_number

Demand = Mapping[str, float]

_FLAGS = {"CPU": "num-cpus", "GPU": "num-gpus", "memory": "memory"}
# Names that Ray gives by itself: to every node, and to one on which it finds an accelerator.
_OF_EVERY_NODE = ("node:", "object_store_memory", "bundle")
_OF_ACCELERATORS = ("accelerator_type:", "NPU", "MLU", *WHOLE_ACCELERATORS)
_ROUNDING = 1e-9


@dataclass(frozen=True)
class GroupCapacity:
    """An amount that cannot be told from the manifest is infinite, so no demand exceeds it."""

    group: Group
    pods: int

    def amount(self, resource: str) -> float:
        """What one pod has."""
        group = self.group
        if not group.start.complete or "RAY_OVERRIDE_RESOURCES" in group.env:
            return math.inf
        for name, stated in group.spec.at("resources").entries.items():
            if _ray_name(str(name)) == resource:
                return _quantity(stated.text, whole=resource in _FLAGS)
        flag = group.start.flag(_FLAGS.get(resource, "resources"))
        if resource not in _FLAGS:
            custom = (json_object(flag.value) if flag.known else None) if flag else {}
            return math.inf if custom is None else self._custom(resource, custom)
        if flag:
            return math.inf if flag.integer is None else flag.integer
        if resource == "GPU":
            gpus = [n for name, n in self._devices.items() if "gpu" in name or "/mig-" in name]
            return math.inf if self._has_claims else sum(gpus)
        limit = group.container.at("resources", "limits", "memory")
        return _quantity((group.amount("cpu") if resource == "CPU" else limit).text) or math.inf

    def times_fitting(self, demand: Demand) -> float:
        """How many times one pod can meet a demand."""
        times = min((self.amount(name) / n for name, n in demand.items() if n), default=math.inf)
        return math.floor(times + _ROUNDING) if math.isfinite(times) else math.inf

    def _custom(self, resource: str, stated: Mapping[str, object]) -> float:
        if resource in stated:
            return math.inf if (read := as_number(stated[resource])) is None else read
        has_devices = self._devices or self._has_claims or self.amount("GPU")
        found_by_ray = resource.startswith(_OF_EVERY_NODE) or (
            has_devices and resource.startswith(_OF_ACCELERATORS)
        )
        # A TPU slice is also offered under its own name, which only its node knows.
        return math.inf if found_by_ray or "google.com/tpu" in self._devices else 0

    @cached_property
    def _devices(self) -> dict[str, float]:
        resources = self.group.container.at("resources")
        names = [*container_requests(resources), *resources.at("limits").entries]
        counts = {each: _quantity(self.group.amount(each).text) for each in names if "/" in each}
        return {name: count for name, count in counts.items() if count}

    @property
    def _has_claims(self) -> bool:
        return bool(self.group.container.at("resources", "claims"))


def _ray_name(name: str) -> str:
    """What KubeRay makes of a key in a group's `resources`."""
    known = {"cpu": "CPU", "memory": "memory"}.get(name.lower(), name)
    return "GPU" if name.lower().endswith("gpu") or "/mig-" in name else known


def _quantity(text: str, whole: bool = True) -> float:
    if (exact := amount(text)) is None:
        return math.inf
    return float(math.ceil(exact) if whole else exact)


def group_capacities(workload: Workload) -> list[GroupCapacity]:
    """Each group, with the most pods that it can have. Empty if some are not known."""
    specs = workload.cluster.at("workerGroupSpecs")
    groups = (workload.head, *workload.workers)
    if specs.text or not all(map(_is_known, groups)):
        return []
    return [
        GroupCapacity(group, _most_pods(group, workload.autoscales)) for group in workload.groups
    ]


def _is_known(group: Group) -> bool:
    sizes = [group.spec.at(key) for key in ("resources", "numOfHosts", "minReplicas")]
    sizes.append(group.container.at("resources"))
    is_laid_out = group.container.entries and not group.spec.at("rayStartParams").text
    return bool(is_laid_out) and not any(holds_pending(each.value) for each in sizes)


def _most_pods(group: Group, autoscales: bool) -> int:
    if group.is_head:
        return 1
    if group.spec.at("suspend").is_true:
        return 0
    stated = group.spec.at("replicas")
    fixed = max(stated.number(group.max_replicas if stated else 0), group.min_replicas)
    return max(group.max_replicas if autoscales else min(fixed, group.max_replicas), 0) * max(
        group.hosts, 1
    )
