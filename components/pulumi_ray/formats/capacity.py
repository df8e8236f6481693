"""Computes the Ray resources that the pods of each group offer to Ray's scheduler."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from pulumi_ray.core.data import json_object
from pulumi_ray.core.placeholders import holds_pending
from pulumi_ray.core.quantity import amount
from pulumi_ray.formats.gang_resources import container_requests
from pulumi_ray.formats.gpu_models import gpu_models
from pulumi_ray.formats.manifest import Group, Workload
from pulumi_ray.upstream import gpus
from pulumi_ray.upstream.serve import WHOLE_ACCELERATORS, as_number

Demand = Mapping[str, float]

_FLAGS = {"CPU": "num-cpus", "GPU": "num-gpus", "memory": "memory"}
# Resources that Ray adds by itself: to every node, and to one on which it finds an accelerator.
_NODE_RESOURCES = ("node:", "object_store_memory", "bundle")
_ACCELERATOR_RESOURCES = ("NPU", "MLU", *WHOLE_ACCELERATORS)
_ROUNDING = 1e-9


@dataclass(frozen=True)
class GroupCapacity:
    """An amount that cannot be told from the manifest is infinite, so no demand exceeds it."""

    group: Group
    pods: int

    def amount(self, resource: str) -> float:
        """Returns how much of a resource one pod has."""
        group = self.group
        if not group.start.complete or "RAY_OVERRIDE_RESOURCES" in group.env:
            return math.inf
        for name, quantity in group.spec.at("resources").entries.items():
            if _ray_name(str(name)) == resource:
                return _quantity(quantity.text, round_up=resource in _FLAGS)
        flag = group.start.flag(_FLAGS.get(resource, "resources"))
        if resource not in _FLAGS:
            custom = (json_object(flag.value) if flag.known else None) if flag else {}
            return math.inf if custom is None else self._custom_amount(resource, custom)
        if flag:
            return math.inf if flag.integer is None else flag.integer
        if resource == "GPU":
            counts = [n for name, n in self._devices.items() if "gpu" in name or "/mig-" in name]
            return math.inf if self._has_claims else sum(counts)
        limit = group.container.at("resources", "limits", "memory")
        return _quantity((group.amount("cpu") if resource == "CPU" else limit).text) or math.inf

    def times_fitting(self, demand: Demand) -> float:
        """Returns how many times a demand fits into one pod."""
        times = min((self.amount(name) / n for name, n in demand.items() if n), default=math.inf)
        return math.floor(times + _ROUNDING) if math.isfinite(times) else math.inf

    def states(self, resource: str) -> bool:
        """Whether the spec names a custom resource, so that the autoscaler knows of it."""
        flag = self.group.start.flag("resources")
        in_flag = flag and (not flag.known or resource in (json_object(flag.value) or {}))
        return bool(in_flag) or resource in self.group.spec.at("resources").entries

    def may_detect(self, model: str) -> bool:
        """Whether Ray may find this model of accelerator on the group's nodes."""
        if not (self._devices or self._has_claims or self.amount("GPU")):
            return False
        if self.gpu_models is not None:
            return model in self.gpu_models
        return gpus.named_in(model) in (None, model)  # Ray finds an A100, but no A100-80G

    @cached_property
    def gpu_models(self) -> frozenset[str] | None:
        return gpu_models(self.group.pod)

    @cached_property
    def labels(self) -> dict[str, str] | None:
        """Ray's labels that the spec gives each node, or None if there may be others."""
        group, start = self.group, self.group.start
        flag, own = start.flag("labels"), group.spec.at("labels")
        has_others = start.flag("labels-file") or "RAY_OVERRIDE_LABELS" in group.env
        if has_others or not start.complete or holds_pending(own.value):
            return None
        if not flag:
            return own.texts
        text = (flag.value or "").strip('"')
        pairs = json_object(text) or dict(pair.partition("=")[::2] for pair in text.split(","))
        return pairs | own.texts if flag.known else None

    def _custom_amount(self, resource: str, declared: Mapping[str, object]) -> float:
        if resource in declared:
            return math.inf if (number := as_number(declared[resource])) is None else number
        if resource.startswith(gpus.RESOURCE_PREFIX):
            return math.inf if self.may_detect(resource.removeprefix(gpus.RESOURCE_PREFIX)) else 0
        has_devices = self._devices or self._has_claims or self.amount("GPU")
        is_detected = resource.startswith(_NODE_RESOURCES) or (
            has_devices and resource.startswith(_ACCELERATOR_RESOURCES)
        )
        # A TPU slice is also offered under its own name, which only its node knows.
        return math.inf if is_detected or "google.com/tpu" in self._devices else 0

    @cached_property
    def _devices(self) -> dict[str, float]:
        resources = self.group.container.at("resources")
        names = [*container_requests(resources), *resources.at("limits").entries]
        counts = {name: _quantity(self.group.amount(name).text) for name in names if "/" in name}
        return {name: count for name, count in counts.items() if count}

    @property
    def _has_claims(self) -> bool:
        return bool(self.group.container.at("resources", "claims"))


def _ray_name(name: str) -> str:
    """Returns the Ray resource that KubeRay maps a key of a group's `resources` to."""
    known = {"cpu": "CPU", "memory": "memory"}.get(name.lower(), name)
    return "GPU" if name.lower().endswith("gpu") or "/mig-" in name else known


def _quantity(text: str, round_up: bool = True) -> float:
    if (exact := amount(text)) is None:
        return math.inf
    return float(math.ceil(exact) if round_up else exact)


def group_capacities(workload: Workload) -> list[GroupCapacity]:
    """Returns each group at its maximum size, or nothing if any size is unknown."""
    specs = workload.cluster.at("workerGroupSpecs")
    groups = (workload.head, *workload.workers)
    if specs.text or not all(map(_is_known, groups)):
        return []
    return [
        GroupCapacity(group, _max_pods(group, workload.autoscales)) for group in workload.groups
    ]


def _is_known(group: Group) -> bool:
    sizes = [group.spec.at(key) for key in ("resources", "numOfHosts", "minReplicas")]
    sizes.append(group.container.at("resources"))
    has_structure = group.container.entries and not group.spec.at("rayStartParams").text
    return bool(has_structure) and not any(holds_pending(size.value) for size in sizes)


def _max_pods(group: Group, autoscales: bool) -> int:
    if group.is_head:
        return 1
    if group.spec.at("suspend").is_true:
        return 0
    count = group.max_replicas
    if not autoscales:
        replicas = group.spec.at("replicas")
        count = min(count, max(replicas.number(count if replicas else 0), group.min_replicas))
    return max(count, 0) * max(group.hosts, 1)
