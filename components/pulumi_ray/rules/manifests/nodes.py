"""Rules for the nodes that a group's pods may land on."""

from collections.abc import Iterator

from pulumi_ray.core.placeholders import holds_pending
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.quantity import show
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats.gang_resources import pod_requests
from pulumi_ray.formats.manifest import Group, Workload
from pulumi_ray.formats.node_affinity import node_terms, possible_values
from pulumi_ray.rules.shared import wrong_architecture
from pulumi_ray.upstream import aws, karpenter
from pulumi_ray.upstream.instance_types import known_size
from pulumi_ray.upstream.names import GPU

_DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
# Only the nodes that Karpenter launches have labels that start like this.
_OF_KARPENTER = ("karpenter.", "eks.amazonaws.com/instance-")
_SPOT_LABELS = {
    karpenter.CAPACITY_TYPE: karpenter.SPOT,
    "eks.amazonaws.com/capacityType": "SPOT",
    "cloud.google.com/gke-spot": "true",
    "cloud.google.com/gke-preemptible": "true",
    "kubernetes.azure.com/scalesetpriority": "spot",
}


@rule("head-evictable", Workload)
def head_evictable(workload: Workload) -> Iterator[Problem]:
    """Without GCS fault tolerance, the head is not on Spot, and a node autoscaler that its spec
    mentions is told to leave it alone."""
    head = workload.head
    annotated = workload.root.at("metadata", "annotations", "ray.io/ft-enabled").is_true
    outlives_head = workload.cluster.at("gcsFaultToleranceOptions") or annotated
    if outlives_head and not workload.kind.runs_once:
        return
    annotations = head.spec.at("template", "metadata", "annotations")
    loss = "and all work on the cluster is lost with it"
    labels = [requirement.label for term in node_terms(head.pod) for requirement in term]
    is_on_karpenter = any(label.startswith(_OF_KARPENTER) for label in labels)
    is_protected = annotations.at(_DO_NOT_DISRUPT).text not in ("", "false")
    if any(possible_values(head.pod, label) == [spot] for label, spot in _SPOT_LABELS.items()):
        message = f"The head runs on a Spot node, which can be taken back at any time, {loss}."
        yield warning(head.pod.at("nodeSelector").path, message, "Keep Spot for the workers.")
    elif is_on_karpenter and not is_protected and not annotations.text:
        message = f"Karpenter may evict the head to pack its nodes, {loss}."
        yield warning(annotations.path, message, f'Annotate its pod {_DO_NOT_DISRUPT}: "true".')
    elif (evictable := annotations.at(_SAFE_TO_EVICT)).is_true:
        message = f"The cluster autoscaler may evict the head to pack its nodes, {loss}."
        yield warning(evictable.path, message, 'Set it to "false".')


@rule("image-architecture", Workload)
def image_architecture(workload: Workload) -> Iterator[Problem]:
    """An image whose name tells its architecture runs on nodes of that architecture."""
    for group in workload.groups:
        yield from wrong_architecture(group.image, group.name, _architectures(group))


def _architectures(group: Group) -> list[str | None]:
    if named := possible_values(group.pod, karpenter.ARCHITECTURE):
        return ["x86_64" if name == "amd64" else name for name in named]
    return list(map(aws.architecture, possible_values(group.pod, karpenter.INSTANCE_TYPE)))


@rule("node-too-small", Workload)
def node_too_small(workload: Workload) -> Iterator[Problem]:
    """A pod fits one of the EC2 instance types that it selects, as far as their names tell."""
    for group in workload.groups:
        requests = pod_requests(group.pod)
        lacking = {}
        types = possible_values(group.pod, karpenter.INSTANCE_TYPE)
        for name in types:
            for unit, size in known_size(name).items():
                # A node keeps some CPU and memory for itself, so no pod gets all of either.
                if (needed := requests.get(unit, 0)) > size or (needed == size and unit != GPU):
                    lacking[name] = f"{name} has {show(unit, size)} {unit} for {show(unit, needed)}"
        if types and len(lacking) == len(types):
            yield warning(
                group.container.at("resources").path,
                f"A pod of {group.name} fits none of its instance types, and would stay pending: "
                f"{listed(lacking.values())}.",
                "Name a larger type, or ask for less. A node keeps some CPU and memory for itself.",
            )


@rule("gpu-not-requested", Workload)
def gpu_not_requested(workload: Workload) -> Iterator[Problem]:
    """A group whose `num-gpus` offers GPUs to Ray asks Kubernetes for some."""
    for group in workload.groups:
        flag, resources = group.start.flag("num-gpus"), group.container.at("resources")
        has_devices = any("/" in str(name) for name in pod_requests(group.pod))
        has_other_way = (
            resources.at("claims")
            or group.pod.at("runtimeClassName")
            or group.container.at("securityContext", "privileged").is_true
            or "NVIDIA_VISIBLE_DEVICES" in group.env
        )
        is_known = not holds_pending(resources.value)
        if flag and (flag.integer or 0) > 0 and is_known and not (has_devices or has_other_way):
            yield warning(
                flag.path,
                f"Ray is told that {group.name} has GPUs, but its pods ask for none, so tasks "
                "there find no GPU.",
                f"Ask for them, with gpu in a stack or a limit of {GPU} in a manifest.",
            )
