"""Computes the resources of a workload's gang, as KubeRay does for its PodGroup."""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from pulumi_ray.core.quantity import amount
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import UNLIMITED, Group, Workload

Resources = dict[str, Fraction]

DEFAULT_SUBMITTER: Resources = {"cpu": Fraction(1, 2), "memory": Fraction(200 * 2**20)}
DEFAULT_AUTOSCALER: Resources = {"cpu": Fraction(1, 2), "memory": Fraction(512 * 2**20)}


class PodSet(NamedTuple):
    """A number of identical pods."""

    name: str
    pods: int
    per_pod: Resources


def parse_quantities(mapping: Located) -> Resources:
    parsed = {name: amount(quantity.text) for name, quantity in mapping.entries.items()}
    return {name: value for name, value in parsed.items() if value is not None}


def add_resources(*summands: Resources) -> Resources:
    total: Resources = {}
    for resources in summands:
        for name, value in resources.items():
            total[name] = total.get(name, Fraction()) + value
    return total


def container_requests(resources: Located) -> Resources:
    """Returns a container's requests, and its limits where it has none."""
    return parse_quantities(resources.at("limits")) | parse_quantities(resources.at("requests"))


def pod_requests(pod: Located) -> Resources:
    containers = pod.at("containers").items
    return add_resources(*(container_requests(c.at("resources")) for c in containers))


def submitter_requests(workload: Workload) -> Resources:
    spec, mode = workload.body, workload.submission_mode
    if not workload.kind.runs_once:
        return {}
    if mode == "K8sJobMode" and spec.at("submitterPodTemplate"):
        return pod_requests(spec.at("submitterPodTemplate", "spec"))
    return DEFAULT_SUBMITTER if mode in ("K8sJobMode", "SidecarMode") else {}


def _pod_sets(workload: Workload, replicas: Callable[[Group], int]) -> list[PodSet]:
    groups = [
        PodSet(group.name, replicas(group) * group.hosts, pod_requests(group.pod))
        for group in workload.workers
        if not group.spec.at("suspend").is_true
    ]
    head = PodSet(workload.head.name, 1, pod_requests(workload.head.pod))
    return [head, *groups, PodSet("the submitter", 1, submitter_requests(workload))]


def min_gang(workload: Workload) -> list[PodSet]:
    """Returns the pods that must fit at once, without init containers and the autoscaler."""
    if workload.autoscales:
        return _pod_sets(workload, lambda group: group.min_replicas)
    # The PodGroup's resources follow `replicas` as it stands, and its members at least the minimum.
    return _pod_sets(
        workload, lambda group: max(group.spec.at("replicas").number(0), group.min_replicas)
    )


def min_gang_with_autoscaler(workload: Workload) -> list[PodSet]:
    """Returns the pods that Volcano counts against the queue once the minimum gang runs."""
    return [*min_gang(workload), PodSet("the autoscaler", 1, autoscaler_requests(workload))]


def max_gang(workload: Workload) -> list[PodSet]:
    """Returns the pods with every group at its maximum, or at its minimum if it has none."""
    if not workload.autoscales:
        return min_gang(workload)

    def replicas(group: Group) -> int:
        return group.max_replicas if group.max_replicas < UNLIMITED else group.min_replicas

    autoscaler = PodSet("the autoscaler", 1, autoscaler_requests(workload))
    return [*_pod_sets(workload, replicas), autoscaler]


def total_resources(pod_sets: list[PodSet]) -> Resources:
    return add_resources(
        *({name: value * pods for name, value in per_pod.items()} for _, pods, per_pod in pod_sets)
    )


def autoscaler_requests(workload: Workload) -> Resources:
    if not workload.autoscales:
        return {}
    resources = workload.cluster.at("autoscalerOptions", "resources")
    return container_requests(resources) if resources else DEFAULT_AUTOSCALER
