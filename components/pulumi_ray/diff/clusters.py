"""The Ray clusters that a preview touches, on EC2 and on Kubernetes."""

from dataclasses import dataclass

from pulumi_ray.core import yaml_reader
from pulumi_ray.diff.markdown import code
from pulumi_ray.diff.preview import Preview, Step, is_hidden, name_in
from pulumi_ray.documents.manifest import Surroundings, Workload
from pulumi_ray.documents.part import NOTHING, Part
from pulumi_ray.remote.shared.bucket import CLUSTER_YAML
from pulumi_ray.render.marks import CLUSTER_YAML_INPUT, TYPE_PREFIX
from pulumi_ray.upstream import kinds, versions
from pulumi_ray.upstream.kinds import KINDS, Kind

ANY_WORKLOAD = "|".join(KINDS)


@dataclass(frozen=True)
class Ec2Change:
    name: str
    component: Step | None
    head: Step | None
    old_yaml: str
    new_yaml: str
    deployed_yaml: str  # the old one with no placeholders, where the preview has it

    @property
    def title(self) -> str:
        return ec2_title(self.name)


def ec2_title(name: str) -> str:
    return f"EC2 cluster {code(name)}"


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
    components = [step.urn for step in preview.steps if step.type == f"{TYPE_PREFIX}Ec2RayCluster"]
    changes = []
    for urn in dict.fromkeys([*components, *heads, *files]):
        component, live = preview.by_urn.get(urn), files.get(urn)
        old, new = _both(live, "content")
        deployed = old
        # One unknown id makes the whole file unknown. The component has it with placeholders.
        if not live or is_hidden([old, new]):
            recorded = _both(component, CLUSTER_YAML_INPUT)
            # A state that an older Pulumi wrote has no inputs of components.
            lacking = not component or (component.op == "update" and not all(recorded))
            old, new = ("", "") if lacking else recorded
        changes.append(Ec2Change(name_in(urn), component, heads.get(urn), old, new, deployed))
    return changes


def _both(step: Step | None, key: str) -> tuple[str, str]:
    return (step.old.at(key).text, step.new.at(key).text) if step else ("", "")


def parsed(text: str) -> Part:
    try:
        return Part(text).parsed()
    except yaml_reader.Unreadable:
        return NOTHING


def is_suspended(cluster_yaml: str) -> bool:
    return parsed(cluster_yaml).at("metadata", "suspended").true


def workload_kind(step: Step) -> Kind | None:
    """None unless the step is that of a workload of ours."""
    kind = KINDS.get(step.kind)
    return kind if kind and step.is_under(kind.component, f"{kinds.API_VERSION}:{kind}") else None


def workload_steps(preview: Preview) -> list[Step]:
    return list(filter(workload_kind, preview.steps))


def queue_steps(preview: Preview) -> list[Step]:
    return [step for step in preview.steps if step.is_under("VolcanoQueue", ":Queue")]


def workload_of(inputs: Part) -> Workload | None:
    known = inputs.at("kind").text in KINDS
    return Workload(inputs, Surroundings(versions.DEFAULT_KUBERAY, {})) if known else None


def object_name(manifest: Part) -> str:
    # Until its CRD exists, the provider gives a queue a namespace too.
    keys = ("name",) if manifest.at("kind").text == "Queue" else ("namespace", "name")
    return "/".join(filter(None, (manifest.at("metadata", key).text for key in keys)))


def object_title(step: Step) -> str:
    return f"{step.kind} {code(object_name(step.inputs))}"
