"""The size of a workload's gang, by KubeRay's own arithmetic."""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from pulumi_ray.core.quantity import amount
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import UNLIMITED, Group, Workload
from pulumi_ray.upstream import versions

Resources = dict[str, Fraction]

DEFAULT_SUBMITTER: Resources = {"cpu": Fraction(1, 2), "memory": Fraction(200 * 2**20)}
DEFAULT_AUTOSCALER: Resources = {"cpu": Fraction(1, 2), "memory": Fraction(512 * 2**20)}


class PodSet(NamedTuple):
    """Some pods of one kind."""

    name: str
    pods: int
    per_pod: Resources


def parse_quantities(part: Located) -> Resources:
    found = {name: amount(each.text) for name, each in part.entries.items()}
    return {name: value for name, value in found.items() if value is not None}


def add_resources(*parts: Resources) -> Resources:
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: sum((part.get(name, Fraction()) for part in parts), Fraction()) for name in names}


def container_requests(resources: Located) -> Resources:
    """A container's requests, and its limits where it has none."""
    return parse_quantities(resources.at("limits")) | parse_quantities(resources.at("requests"))


def pod_requests(pod: Located) -> Resources:
    return add_resources(
        *(container_requests(each.at("resources")) for each in pod.at("containers").items)
    )


def submitter_requests(workload: Workload) -> Resources:
    spec, mode, kuberay = workload.body, workload.submission_mode, workload.context.kuberay
    if not (workload.kind.runs_once and versions.JOB_OWNS_GANG.holds(kuberay=kuberay)):
        return {}
    if mode == "K8sJobMode" and spec.at("submitterPodTemplate"):
        return pod_requests(spec.at("submitterPodTemplate", "spec"))
    return DEFAULT_SUBMITTER if mode in ("K8sJobMode", "SidecarMode") else {}


def _terms(workload: Workload, replicas: Callable[[Group], int]) -> list[PodSet]:
    groups = [
        PodSet(group.name, replicas(group) * group.hosts, pod_requests(group.pod))
        for group in workload.workers
        if not group.spec.at("suspend").is_true
    ]
    head = PodSet(workload.head.name, 1, pod_requests(workload.head.pod))
    return [head, *groups, PodSet("the submitter", 1, submitter_requests(workload))]


def min_gang(workload: Workload) -> list[PodSet]:
    """What must fit at once. Init containers and the autoscaler are not in it."""
    if workload.autoscales:
        return _terms(workload, lambda group: group.min_replicas)
    # The PodGroup's resources follow `replicas` as it stands, and its members at least the minimum.
    return _terms(
        workload, lambda group: max(group.spec.at("replicas").number(0), group.min_replicas)
    )


def min_gang_with_autoscaler(workload: Workload) -> list[PodSet]:
    """What Volcano counts against the queue once the smallest gang runs."""
    return [*min_gang(workload), PodSet("the autoscaler", 1, autoscaler_requests(workload))]


def max_gang(workload: Workload) -> list[PodSet]:
    """With every group at its most. A group with no stated limit stays at its fewest."""
    if not workload.autoscales:
        return min_gang(workload)
    terms = _terms(
        workload,
        lambda each: each.max_replicas if each.max_replicas < UNLIMITED else each.min_replicas,
    )
    return [*terms, PodSet("the autoscaler", 1, autoscaler_requests(workload))]


def total_resources(terms: list[PodSet]) -> Resources:
    return add_resources(
        *({name: value * t.pods for name, value in t.per_pod.items()} for t in terms)
    )


def autoscaler_requests(workload: Workload) -> Resources:
    if not workload.autoscales:
        return {}
    resources = workload.cluster.at("autoscalerOptions", "resources")
    return container_requests(resources) if resources else DEFAULT_AUTOSCALER
