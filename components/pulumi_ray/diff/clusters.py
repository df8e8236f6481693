"""The Ray clusters that a preview touches, on EC2 and on Kubernetes."""

from collections.abc import Iterator

from pulumi_ray.core.preview_keys import SETTINGS, TYPE_PREFIX
from pulumi_ray.diff.markdown import code
from pulumi_ray.diff.preview import Preview, Step, is_hidden, name_in, type_in
from pulumi_ray.formats.cluster_context import ClusterContext
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.upstream import kinds, versions
from pulumi_ray.upstream.kinds import KINDS, Kind

ANY_WORKLOAD = "|".join(KINDS)
_SIZING = {
    *(step for kind in KINDS.values() for step in kind.cluster_path),
    *("headGroupSpec", "workerGroupSpecs", "replicas", "maxReplicas", "numOfHosts"),
    *("template", "submitterPodTemplate", "containers", "resources", "requests", "limits"),
}


def component_title(urn: str) -> str:
    kind = type_in(urn).removeprefix(TYPE_PREFIX)
    label = {"Ec2RayCluster": "EC2 cluster", "EksCluster": "EKS cluster"}.get(kind, kind)
    return f"{label} {code(name_in(urn))}"


def cluster_components(preview: Preview) -> list[Step]:
    """Return the steps of the components that are a Ray cluster, on either platform."""
    cluster_kinds = ("Ec2RayCluster", *KINDS)
    return [step for step in preview.steps if step.is_component and step.kind in cluster_kinds]


def settings_changes(preview: Preview) -> Iterator[tuple[str, Located, Located]]:
    """Yield each cluster's title, with its settings before and after."""
    for step in cluster_components(preview):
        # A state that an older Pulumi wrote has no inputs of components.
        if step.op != "update" or step.old.at(SETTINGS):
            yield component_title(step.urn), step.old.at(SETTINGS), step.new.at(SETTINGS)


def head_and_groups(settings: Located) -> list[Located]:
    return [settings.at("head"), *settings.at("workers").entries.values()]


def workload_kind(step: Step) -> Kind | None:
    """Return a step's kind of workload, or None if it is not a workload of ours."""
    kind = KINDS.get(step.kind)
    return kind if kind and step.is_under(kind.component, f"{kinds.API_VERSION}:{kind}") else None


def workload_steps(preview: Preview) -> list[Step]:
    return list(filter(workload_kind, preview.steps))


def is_eks(step: Step) -> bool:
    return step.is_under("EksCluster", "eks/cluster:Cluster")


def queue_steps(preview: Preview) -> list[Step]:
    return [step for step in preview.steps if step.is_under("VolcanoQueue", ":Queue")]


def workload_of(inputs: Located) -> Workload | None:
    known = inputs.at("kind").text in KINDS
    return Workload(inputs, ClusterContext(versions.DEFAULT_KUBERAY, {})) if known else None


def hides_size(field: Located) -> bool:
    """Return whether a count or a request, or a field that holds one, is secret or unknown."""
    if field.path[-2:-1] == ("resources",):
        return is_hidden(field.value)
    inner = [*field.items, *(entry for key, entry in field.entries.items() if key in _SIZING)]
    return any(map(hides_size, inner)) or (isinstance(field.value, str) and is_hidden(field.value))


def object_name(manifest: Located) -> str:
    # Until its CRD exists, the provider gives a queue a namespace too.
    keys = ("name",) if manifest.at("kind").text == "Queue" else ("namespace", "name")
    return "/".join(filter(None, (manifest.at("metadata", key).text for key in keys)))


def object_title(step: Step) -> str:
    return f"{step.kind} {code(object_name(step.inputs))}"
