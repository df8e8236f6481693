"""Every feature of a workload. `render`, the components and the validator all read this list."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import Problem
from pulumi_ray.kubernetes.features import (
    code,
    domain,
    entry_points,
    identity,
    monitor,
    network_policy,
)
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.workloads.settings import ServiceSpec, WorkloadSpec


class Feature(NamedTuple):
    problems: Callable[[Any, Platform], Iterable[Problem]]
    objects: Callable[[str, Any, Platform], list[Json]] | None = None  # beside the workload
    applies_to: type[WorkloadSpec] = WorkloadSpec


FEATURES = (
    Feature(identity.problems, identity.service_accounts),
    Feature(code.problems, code.config_maps),
    Feature(entry_points.problems),
    Feature(network_policy.problems, network_policy.network_policies),
    Feature(monitor.problems, monitor.pod_monitors),
    Feature(domain.problems, applies_to=ServiceSpec),
)


def feature_objects(name: str, spec: WorkloadSpec, platform: Platform) -> Iterator[Json]:
    """Yields the Kubernetes objects that the features add beside a workload."""
    for feature in FEATURES:
        if feature.objects and isinstance(spec, feature.applies_to):
            yield from feature.objects(name, spec, platform)


def feature_problems(spec: WorkloadSpec, platform: Platform) -> Iterator[Problem]:
    for feature in FEATURES:
        if isinstance(spec, feature.applies_to):
            yield from feature.problems(spec, platform)
