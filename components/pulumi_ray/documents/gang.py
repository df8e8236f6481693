"""The size of a workload's gang, by KubeRay's own arithmetic."""

from collections.abc import Callable
from fractions import Fraction

from pulumi_ray.core.quantity import amount
from pulumi_ray.documents.manifest import UNLIMITED, Group, Workload
from pulumi_ray.documents.part import Part
from pulumi_ray.upstream import versions

Resources = dict[str, Fraction]

DEFAULT_SUBMITTER: Resources = {"cpu": Fraction(1, 2), "memory": Fraction(200 * 2**20)}
DEFAULT_AUTOSCALER: Resources = {"cpu": Fraction(1, 2), "memory": Fraction(512 * 2**20)}


def amounts(part: Part) -> Resources:
    found = {name: amount(each.text) for name, each in part.entries.items()}
    return {name: value for name, value in found.items() if value is not None}


def total(*parts: Resources) -> Resources:
    names = dict.fromkeys(name for part in parts for name in part)
    return {name: sum((part.get(name, Fraction()) for part in parts), Fraction()) for name in names}


def requested(resources: Part) -> Resources:
    """A container's requests, and its limits where it has none."""
    return amounts(resources.at("limits")) | amounts(resources.at("requests"))


def pod_cost(pod: Part) -> Resources:
    return total(*(requested(each.at("resources")) for each in pod.at("containers").items))


def _submitter(workload: Workload) -> Resources:
    spec = workload.root.at("spec")
    mode = spec.at("submissionMode").text or "K8sJobMode"
    if not workload.kind.runs_once or not versions.JOB_OWNS_GANG.holds(
        kuberay=workload.surroundings.kuberay
    ):
        return {}
    if mode == "K8sJobMode" and spec.at("submitterPodTemplate"):
        return pod_cost(spec.at("submitterPodTemplate", "spec"))
    return DEFAULT_SUBMITTER if mode in ("K8sJobMode", "SidecarMode") else {}


def _size(workload: Workload, replicas: Callable[[Group], int]) -> Resources:
    groups = [
        {name: value * replicas(group) * group.hosts for name, value in pod_cost(group.pod).items()}
        for group in workload.workers
        if not group.spec.at("suspend").true
    ]
    return total(pod_cost(workload.head.pod), *groups, _submitter(workload))


def smallest(workload: Workload) -> Resources:
    """The PodGroup's `minResources`. Init containers and the autoscaler are not in it."""
    if workload.autoscales:
        return _size(workload, lambda group: group.fewest)
    # KubeRay clamps `replicas` for the number of members, but not here.
    return _size(workload, lambda group: group.spec.at("replicas").number(0))


def with_autoscaler(workload: Workload) -> Resources:
    """What Volcano counts against the queue once the smallest gang runs."""
    return total(smallest(workload), _autoscaler(workload))


def largest(workload: Workload) -> Resources:
    """With every group at its most. A group with no stated limit stays at its fewest."""
    if not workload.autoscales:
        return smallest(workload)
    size = _size(workload, lambda each: each.most if each.most < UNLIMITED else each.fewest)
    return total(size, _autoscaler(workload))


def _autoscaler(workload: Workload) -> Resources:
    if not workload.autoscales:
        return {}
    resources = workload.cluster.at("autoscalerOptions", "resources")
    return requested(resources) if resources else DEFAULT_AUTOSCALER
