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


class Term(NamedTuple):
    """Some pods of one kind."""

    name: str
    pods: int
    each: Resources


def amounts(part: Located) -> Resources:
    found = {name: amount(each.text) for name, each in part.entries.items()}
    return {name: value for name, value in found.items() if value is not None}


def total(*parts: Resources) -> Resources:
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: sum((part.get(name, Fraction()) for part in parts), Fraction()) for name in names}


def requested(resources: Located) -> Resources:
    """A container's requests, and its limits where it has none."""
    return amounts(resources.at("limits")) | amounts(resources.at("requests"))


def pod_cost(pod: Located) -> Resources:
    return total(*(requested(each.at("resources")) for each in pod.at("containers").items))


def submitter_cost(workload: Workload) -> Resources:
    spec, mode, kuberay = workload.body, workload.submission_mode, workload.surroundings.kuberay
    if not (workload.kind.runs_once and versions.JOB_OWNS_GANG.holds(kuberay=kuberay)):
        return {}
    if mode == "K8sJobMode" and spec.at("submitterPodTemplate"):
        return pod_cost(spec.at("submitterPodTemplate", "spec"))
    return DEFAULT_SUBMITTER if mode in ("K8sJobMode", "SidecarMode") else {}


def _terms(workload: Workload, replicas: Callable[[Group], int]) -> list[Term]:
    groups = [
        Term(group.name, replicas(group) * group.hosts, pod_cost(group.pod))
        for group in workload.workers
        if not group.spec.at("suspend").true
    ]
    head = Term(workload.head.name, 1, pod_cost(workload.head.pod))
    return [head, *groups, Term("the submitter", 1, submitter_cost(workload))]


def smallest(workload: Workload) -> list[Term]:
    """What must fit at once. Init containers and the autoscaler are not in it."""
    if workload.autoscales:
        return _terms(workload, lambda group: group.fewest)
    # The PodGroup's resources follow `replicas` as it stands, and its members at least the minimum.
    return _terms(workload, lambda group: max(group.spec.at("replicas").number(0), group.fewest))


def with_autoscaler(workload: Workload) -> list[Term]:
    """What Volcano counts against the queue once the smallest gang runs."""
    return [*smallest(workload), Term("the autoscaler", 1, autoscaler_cost(workload))]


def largest(workload: Workload) -> list[Term]:
    """With every group at its most. A group with no stated limit stays at its fewest."""
    if not workload.autoscales:
        return smallest(workload)
    terms = _terms(workload, lambda each: each.most if each.most < UNLIMITED else each.fewest)
    return [*terms, Term("the autoscaler", 1, autoscaler_cost(workload))]


def size(terms: list[Term]) -> Resources:
    return total(*({name: value * t.pods for name, value in t.each.items()} for t in terms))


def autoscaler_cost(workload: Workload) -> Resources:
    if not workload.autoscales:
        return {}
    resources = workload.cluster.at("autoscalerOptions", "resources")
    return requested(resources) if resources else DEFAULT_AUTOSCALER
