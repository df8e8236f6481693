"""What Volcano needs to hide a pod from a node autoscaler until its queue has room for it."""

from collections.abc import Iterable

from pulumi_ray.core.data import Json, dig, merge
from pulumi_ray.kubernetes.labels import WORKLOAD
from pulumi_ray.kubernetes.platform import QueueSpec
from pulumi_ray.upstream.names import GPU
from pulumi_ray.upstream.volcano import DEFAULT_ADMISSIONS, GATES_FEATURE

VALUES = {
    "scheduler_feature_gates": f"{GATES_FEATURE}=true",
    "admission_feature_gates": f"{GATES_FEATURE}=true",
    "enabled_admissions": ",".join([*DEFAULT_ADMISSIONS, "/pods/mutate"]),
}
RESOURCES = (
    *("cpu", "memory", "ephemeral-storage", "hugepages-1Gi", "hugepages-2Mi"),
    *(GPU, "amd.com/gpu", "google.com/tpu"),
    *("aws.amazon.com/neuron", "aws.amazon.com/neuroncore", "vpc.amazonaws.com/efa"),
)


def other_resources(queue: QueueSpec) -> set[str]:
    amounts = (each for each in (queue.capability, queue.deserved) if each)
    return {name for each in amounts for name in each.other} - {*RESOURCES}


def unlimited_capability(resources: Iterable[str]) -> dict[str, str]:
    """A capability for the root queue.

    By default that has none of a resource that no node has now. A GPU gang would then wait for a
    node, and the node for the gang.
    """
    # Volcano counts all but memory in thousandths, in 63 bits.
    return {name: "1Ei" if name == "memory" else "1Pi" for name in sorted(resources)}


def patch_chart_object(obj: Json) -> Json:
    """One of the chart's objects, with what the chart has no value for."""
    match obj["kind"], dig(obj, "metadata", "name"):
        case "Deployment", "volcano-admission":
            return with_flag(obj, "--enable-root-queue-protection=false")
        case "MutatingWebhookConfiguration", "volcano-admission-service-pods-mutate":
            # Otherwise no pod at all could be made while the webhook moves to another node.
            ours = {"matchExpressions": [{"key": WORKLOAD, "operator": "Exists"}]}
            return obj | {"webhooks": [each | {"objectSelector": ours} for each in obj["webhooks"]]}
    return obj


def with_flag(deployment: Json, flag: str) -> Json:
    container = deployment["spec"]["template"]["spec"]["containers"][0]
    pod = {"containers": [{"name": container["name"], "args": [flag, *container.get("args", [])]}]}
    return dict(merge(deployment, {"spec": {"template": {"spec": pod}}}))
