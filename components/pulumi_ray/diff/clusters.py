"""The Ray clusters that a preview touches, on EC2 and on Kubernetes."""

from collections.abc import Iterator
from dataclasses import dataclass

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.preview_keys import CLUSTER_YAML_INPUT, SETTINGS, TYPE_PREFIX
from pulumi_ray.diff.markdown import code
from pulumi_ray.diff.preview import Preview, Step, is_hidden, name_in, type_in
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import ClusterContext, Workload
from pulumi_ray.remote.shared.bucket import CLUSTER_YAML
from pulumi_ray.upstream import kinds, versions
from pulumi_ray.upstream.kinds import KINDS, Kind

ANY_WORKLOAD = "|".join(KINDS)
_SIZING = {
    *(step for kind in KINDS.values() for step in kind.cluster_path),
    *("headGroupSpec", "workerGroupSpecs", "replicas", "maxReplicas", "numOfHosts"),
    *("template", "submitterPodTemplate", "containers", "resources", "requests", "limits"),
}


@dataclass(frozen=True)
class Ec2Change:
    urn: str
    component: Step | None
    head: Step | None
    old_yaml: str
    new_yaml: str
    deployed_yaml: str  # the old one with no placeholders, where the preview has it

    @property
    def name(self) -> str:
        return name_in(self.urn)

    @property
    def title(self) -> str:
        return ec2_title(self.name)


def ec2_title(name: str) -> str:
    return f"EC2 cluster {code(name)}"


def component_title(urn: str) -> str:
    kind = type_in(urn).removeprefix(TYPE_PREFIX)
    spelt = {"Ec2RayCluster": "EC2 cluster", "EksCluster": "EKS cluster"}.get(kind, kind)
    return f"{spelt} {code(name_in(urn))}"


def components(preview: Preview) -> list[Step]:
    """Those that are a Ray cluster, on either platform."""
    ours = (each for each in preview.steps if each.is_component)
    return [each for each in ours if each.kind in ("Ec2RayCluster", *KINDS)]


def settings_changes(preview: Preview) -> Iterator[tuple[str, Located, Located]]:
    """Each cluster's title, with its settings before and after."""
    for step in components(preview):
        # A state that an older Pulumi wrote has no inputs of components.
        if step.op != "update" or step.old.at(SETTINGS):
            yield component_title(step.urn), step.old.at(SETTINGS), step.new.at(SETTINGS)


def nodes_in(settings: Located) -> list[Located]:
    return [settings.at("head"), *settings.at("workers").entries.values()]


def ec2_changes(preview: Preview) -> list[Ec2Change]:
    heads, files = {}, {}
    for step in preview.steps:
        if step.is_under("Ec2RayCluster", "ec2/instance:Instance"):
            heads[step.parent] = step
        elif (
            step.is_under("Ec2RayCluster", "Objectv2")
            and step.inputs.at("key").text == CLUSTER_YAML
        ):
            files[step.parent] = step
    own = [step.urn for step in preview.steps if step.type == f"{TYPE_PREFIX}Ec2RayCluster"]
    changes = []
    for urn in dict.fromkeys([*own, *heads, *files]):
        component, live = preview.by_urn.get(urn), files.get(urn)
        old, new = _both(live, "content")
        deployed = old
        # One unknown id makes the whole file unknown. The component has it with placeholders.
        if not live or is_hidden([old, new]):
            recorded = _both(component, CLUSTER_YAML_INPUT)
            # A state that an older Pulumi wrote has no inputs of components.
            lacking = not component or (component.op == "update" and not all(recorded))
            old, new = ("", "") if lacking else recorded
        changes.append(Ec2Change(urn, component, heads.get(urn), old, new, deployed))
    return changes


def _both(step: Step | None, key: str) -> tuple[str, str]:
    return (step.old.at(key).text, step.new.at(key).text) if step else ("", "")


def parsed(text: str) -> Located:
    try:
        return Located(text).parsed()
    except yaml_reader.YamlError:
        return NOTHING


def is_suspended(cluster_yaml: str) -> bool:
    return parsed(cluster_yaml).at("metadata", "suspended").is_true


def workload_kind(step: Step) -> Kind | None:
    """None unless the step is that of a workload of ours."""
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


def hides_size(part: Located) -> bool:
    """Whether a placeholder stands anywhere on the way to a count or a request."""
    if part.path[-2:-1] == ("resources",):
        return is_hidden(part.value)
    inner = [*part.items, *(each for key, each in part.entries.items() if key in _SIZING)]
    return any(map(hides_size, inner)) or (isinstance(part.value, str) and is_hidden(part.value))


def object_name(manifest: Located) -> str:
    # Until its CRD exists, the provider gives a queue a namespace too.
    keys = ("name",) if manifest.at("kind").text == "Queue" else ("namespace", "name")
    return "/".join(filter(None, (manifest.at("metadata", key).text for key in keys)))


def object_title(step: Step) -> str:
    return f"{step.kind} {code(object_name(step.inputs))}"
