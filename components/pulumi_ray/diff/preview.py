"""A preview's steps and errors, with secrets masked. It accepts JSON of any shape."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pulumi_ray.core.errors import YamlError
from pulumi_ray.core.preview_keys import (
    CLUSTER_YAML_INPUT,
    EDIT,
    READY,
    SUBNET,
    SUSPEND,
    TYPE_PREFIX,
)
from pulumi_ray.diff.markdown import code
from pulumi_ray.diff.masking import Masks
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.kubernetes.labels import CLAIM
from pulumi_ray.remote.shared.bucket import CLUSTER_YAML
from pulumi_ray.upstream.kinds import JOB, KINDS

OPS = ("delete", "replace", "update", "create", "import")
UNKNOWN, SECRET = "(known after up)", "[secret]"

_SAME = "same"
# Pulumi's other steps only read, or are the halves of a replacement.
_KNOWN_OPS = {
    *OPS,
    _SAME,
    *("read", "refresh", "diff", "discard", "remove-pending-replace"),
    *("create-replacement", "read-replacement", "import-replacement"),
    *("delete-replaced", "discard-replaced"),
}
_UNKNOWN = "04da6b54-80e4-46f7-96ec-b56ff0331ba9"
_SIGNATURE, _OF_SECRET = "4dabf18193072939515e22adb298388d", "1b47061264138c4ac30d75fd1eb44270"
_COLOUR = re.compile(r"<\{%.*?%\}>|\x1b\[[\d;]*m")


@dataclass(frozen=True)
class Step:
    op: str
    urn: str
    parent: str
    old: Located  # the inputs; nothing where the resource does not exist
    new: Located
    properties: list[str]  # those that differ, or of a replacement those that force it
    retained: bool
    old_id: str
    provider: str  # its URN
    deleted_with: str  # a URN

    @property
    def type(self) -> str:
        return type_in(self.urn)

    @property
    def kind(self) -> str:
        return self.type.rpartition(":")[2]

    @property
    def name(self) -> str:
        return name_in(self.urn)

    @property
    def inputs(self) -> Located:
        return self.new or self.old

    @property
    def is_component(self) -> bool:
        return self.type.startswith(TYPE_PREFIX)

    @property
    def is_bookkeeping(self) -> bool:
        """Whether nothing that runs is touched. Any edit replaces a wait, for instance."""
        waits = self.is_under("Ec2RayCluster", "lambda/invocation:Invocation")
        return (
            self.is_component
            or self.type.startswith("pulumi:")
            or (waits and bool(re.search(rf"-({EDIT}|{READY}|{SUSPEND}|{SUBNET}\.\d)$", self.name)))
            or (self.retained and self.type.endswith("Patch") and self.kind != "NamespacePatch")
            # Its workload changes with it.
            or (self.kind == "ConfigMap" and self.is_under("|".join(KINDS)))
            # Claims, and the records of an installation and of the program's own writes.
            or (self.kind == "Lease" and bool(self.inputs.at("metadata", "labels", CLAIM)))
            or self.is_under("Volcano|KubeRayOperator|VolcanoQueue", ":ConfigMap")
            # A chart is only a parent, and a Job creates the certificate of Volcano's webhook once.
            or self.type.endswith(":Chart")
            or (self.is_under("Volcano") and self.name.endswith("-certificate"))
        )

    @property
    def is_shown(self) -> bool:
        """Whether its inputs may appear in a comment."""
        return self.is_component or self.is_under("|".join(["Ec2RayCluster", *KINDS]))

    def is_under(self, component: str, type_ending: str = "") -> bool:
        """Return whether this is a child of a component of ours whose kind `component` matches."""
        is_child = re.fullmatch(f"{TYPE_PREFIX}({component})", type_in(self.parent))
        return bool(is_child) and self.type.endswith(type_ending)


def is_hidden(value: object) -> bool:
    """Return whether a value is, or holds, a secret or something that is not known yet."""
    if isinstance(value, dict | list):
        return any(map(is_hidden, value.values() if isinstance(value, dict) else value))
    return value in (UNKNOWN, SECRET)


def _urn_parts(urn: str) -> list[str]:
    return [*urn.split("::", 3), "", "", ""]


def type_in(urn: str) -> str:
    return _urn_parts(urn)[2].rpartition("$")[2]


def name_in(urn: str) -> str:
    return _urn_parts(urn)[3]


def _mask_secrets(value: Any) -> Any:
    """Replace secrets and unknowns. Pulumi masks secrets itself, except with --show-secrets."""
    if isinstance(value, dict):
        if value.get(_SIGNATURE) == _OF_SECRET:
            return SECRET
        return {key: _mask_secrets(item) for key, item in value.items() if key != "__defaults"}
    if isinstance(value, list):
        return [_mask_secrets(item) for item in value]
    return UNKNOWN if value == _UNKNOWN else value


def _parse_step(step: Located) -> Step:
    op, old, new = step.at("op").text, step.at("oldState"), step.at("newState")
    old = (old or new) if op == _SAME else old
    differing = step.at("detailedDiff").entries
    forcing = [path for path, diff in differing.items() if diff.at("kind").text.endswith("replace")]
    reasons = [reason.text for reason in step.at("replaceReasons").items]
    return Step(
        op,
        step.at("urn").text,
        (new or old).at("parent").text,
        Located(
            None if op in ("create", "import") else _mask_secrets(old.at("inputs").value or {})
        ),
        Located(None if op == "delete" else _mask_secrets(new.at("inputs").value or {})),
        reasons
        or forcing
        or [*differing]
        or [reason.text for reason in step.at("diffReasons").items],
        (old or new).at("retainOnDelete").is_true,
        old.at("id").text,
        step.at("provider").text.rpartition("::")[0],
        old.at("deletedWith").text,
    )


def _is_finished_job(job: Step, steps: Iterable[Step]) -> bool:
    """Return whether a RayJob leaves the state only because it has already left the cluster."""
    is_job = job.kind == JOB.name and not job.is_component
    return is_job and not any(
        (step.op == "delete" and (step.urn == job.parent or step.name == f"{job.name}-run"))
        or (step.parent == job.parent and step.kind in KINDS and step.urn != job.urn)
        for step in steps
    )


@dataclass(frozen=True)
class ClusterYaml:
    """One version of an EC2 cluster's file. Its text is empty if it does not exist."""

    text: str

    @cached_property
    def config(self) -> Located:
        try:
            return Located(self.text).parsed()
        except YamlError:
            return NOTHING

    @property
    def is_suspended(self) -> bool:
        return self.config.at("metadata", "suspended").is_true


@dataclass(frozen=True)
class Ec2Change:
    urn: str
    component: Step | None
    head: Step | None
    old: ClusterYaml
    new: ClusterYaml
    deployed: ClusterYaml  # the old one with no placeholders, if the preview has it

    @property
    def title(self) -> str:
        return ec2_title(self.urn)


def ec2_title(urn: str) -> str:
    return f"EC2 cluster {code(name_in(urn))}"


def _old_and_new(step: Step | None, key: str) -> tuple[str, str]:
    return (step.old.at(key).text, step.new.at(key).text) if step else ("", "")


@dataclass(frozen=True)
class Preview:
    root: Located
    ops: tuple[str, ...] = OPS

    @property
    def stack(self) -> str:
        return _urn_parts(self.root.at("steps", 0, "urn").text)[0].removeprefix("urn:pulumi:")

    @property
    def unknown_ops(self) -> set[str]:
        return {step.at("op").text for step in self.root.at("steps").items} - _KNOWN_OPS

    @cached_property
    def _steps(self) -> dict[str, Step]:
        """One step for each resource that changes. The halves of a replacement are left out.

        With --refresh, a resource that has vanished comes as a deletion and then as a creation.
        """
        steps = (
            _parse_step(step)
            for step in self.root.at("steps").items
            if step.at("op").text in self.ops
        )
        last = {step.urn: step for step in steps}
        leaving = {urn for urn, step in last.items() if step.op == "delete"}
        # Pulumi only drops these from the state.
        kept = {urn for urn in leaving if last[urn].retained or last[urn].deleted_with in leaving}
        kept |= {urn for urn in leaving if _is_finished_job(last[urn], last.values())}
        return {urn: step for urn, step in last.items() if urn not in kept}

    @cached_property
    def by_urn(self) -> dict[str, Step]:
        def masked(step: Step) -> Step:
            old, new = (Located(self._masks(side.value)) for side in (step.old, step.new))
            return replace(step, old=old, new=new)

        return {urn: masked(step) if step.is_shown else step for urn, step in self._steps.items()}

    @cached_property
    def _masks(self) -> Masks:
        shown = (step for step in self._steps.values() if step.is_shown)
        messages = (entry.at("message").text for entry in self.root.at("diagnostics").items)
        return Masks([*(side.value for step in shown for side in (step.old, step.new)), *messages])

    @property
    def with_unchanged(self) -> "Preview":
        return Preview(self.root, (*OPS, _SAME))

    @property
    def has_unchanged(self) -> bool:
        """Whether the unchanged resources are listed, which needs --show-sames."""
        listed = sum(step.at("op").text == _SAME for step in self.root.at("steps").items)
        return listed >= self.root.at("changeSummary", _SAME).number(0)

    @cached_property
    def steps(self) -> list[Step]:
        return list(self.by_urn.values())

    @cached_property
    def changes(self) -> list[Step]:
        return [step for step in self.steps if not step.is_bookkeeping]

    @cached_property
    def ec2_changes(self) -> list[Ec2Change]:
        heads, files = {}, {}
        for step in self.steps:
            is_object = step.is_under("Ec2RayCluster", "Objectv2")
            if step.is_under("Ec2RayCluster", "ec2/instance:Instance"):
                heads[step.parent] = step
            elif is_object and step.inputs.at("key").text == CLUSTER_YAML:
                files[step.parent] = step
        components = [step.urn for step in self.steps if step.type == f"{TYPE_PREFIX}Ec2RayCluster"]
        changes = []
        for urn in dict.fromkeys([*components, *heads, *files]):
            component, file = self.by_urn.get(urn), files.get(urn)
            old, new = _old_and_new(file, "content")
            deployed = old
            # One unknown id makes the whole file unknown. The component has it with placeholders.
            if not file or is_hidden([old, new]):
                recorded = _old_and_new(component, CLUSTER_YAML_INPUT)
                # A state that an older Pulumi wrote has no inputs of components.
                is_missing = not component or (component.op == "update" and not all(recorded))
                old, new = ("", "") if is_missing else recorded
            # Equal texts share one object, so that they are parsed once.
            yamls = {text: ClusterYaml(text) for text in (old, new, deployed)}
            head = heads.get(urn)
            changes.append(Ec2Change(urn, component, head, yamls[old], yamls[new], yamls[deployed]))
        return changes

    def messages(self, severity: str) -> list[str]:
        texts = (
            _COLOUR.sub("", entry.at("message").text).strip()
            for entry in self.root.at("diagnostics").items
            if entry.at("severity").text == severity
        )
        return list(dict.fromkeys(map(self._masks, texts)))

    @property
    def failed(self) -> bool:
        """Whether the preview has an error, or was interrupted and so has no summary."""
        return bool(self.messages("error")) or not self.root.at("changeSummary")
