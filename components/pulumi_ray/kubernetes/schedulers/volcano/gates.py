"""Scheduling gates, which hide a pod from a node autoscaler until its queue has room for it."""

from collections.abc import Iterable, Iterator

from pulumi_ray.core.placeholders import as_preview
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats import gang_resources
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.kubernetes.schedulers.volcano.settings import QueueSpec
from pulumi_ray.upstream.names import GPU
from pulumi_ray.upstream.volcano import DEFAULT_ADMISSIONS, GATES_FEATURE

HELM_VALUES = {
    "scheduler_feature_gates": f"{GATES_FEATURE}=true",
    "admission_feature_gates": f"{GATES_FEATURE}=true",
    "enabled_admissions": ",".join([*DEFAULT_ADMISSIONS, "/pods/mutate"]),
}
# The root queue is given an unlimited capability of each.
COMMON_RESOURCES = (
    *("cpu", "memory", "ephemeral-storage", "hugepages-1Gi", "hugepages-2Mi"),
    *(GPU, "amd.com/gpu", "google.com/tpu"),
    *("aws.amazon.com/neuron", "aws.amazon.com/neuroncore", "vpc.amazonaws.com/efa"),
)


def uncommon_resources(queue: QueueSpec) -> set[str]:
    """Returns the resources that a queue names, other than the common ones."""
    limits = filter(None, (queue.capability, queue.deserved))
    return {name for amounts in limits for name in amounts.other} - {*COMMON_RESOURCES}


def unlimited_capability(resources: Iterable[str]) -> dict[str, str]:
    """Returns a capability for the root queue.

    By default the root has none of a resource that no node has now. A GPU gang would then wait for
    a node, and the node for the gang.
    """
    # Volcano counts all but memory in thousandths, in 63 bits.
    return {name: "1Ei" if name == "memory" else "1Pi" for name in sorted(resources)}


@rule("resource-not-in-queue")
def uncounted_resources(workload: Workload, queues: Iterable[QueueSpec]) -> Iterator[Problem]:
    """With scheduling gates, some queue names each uncommon resource that a pod asks for."""
    counted = {*COMMON_RESOURCES}.union(*map(uncommon_resources, queues))
    for group in workload.groups:
        path = ("head",) if group.is_head else ("workers", group.spec.at("groupName").text)
        requests = gang_resources.pod_requests(Located(as_preview(group.pod.value)))
        for name in sorted(requests.keys() - counted):
            yield warning(
                path,
                f"This group asks for {name}. With node_autoscaler, Volcano schedules no such pod "
                "unless a queue names that resource.",
                "Put it under `other` in the queue's capability.",
            )
