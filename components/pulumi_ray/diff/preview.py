"""A preview's steps and errors, with secrets masked. It takes JSON of any shape."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pulumi_ray.core.preview_keys import EDIT, READY, SUBNET, SUSPEND, TYPE_PREFIX
from pulumi_ray.diff.masking import Masks
from pulumi_ray.formats.located import Located
from pulumi_ray.kubernetes.labels import CLAIM
from pulumi_ray.upstream.kinds import JOB, KINDS

OPS = ("delete", "replace", "update", "create", "import")
UNKNOWN, SECRET = "(known after up)", "[secret]"

_SAME = "same"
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
            # A chart is only a parent, and a Job makes the certificate of Volcano's webhook once.
            or self.type.endswith(":Chart")
            or (self.is_under("Volcano") and self.name.endswith("-certificate"))
        )

    @property
    def is_shown(self) -> bool:
        """Whether its inputs may appear in a comment."""
        return self.is_component or self.is_under("|".join(["Ec2RayCluster", *KINDS]))

    def is_under(self, component: str, type_ending: str = "") -> bool:
        """Whether this is a child of one of our components, whose types `component` matches."""
        is_child = re.fullmatch(f"{TYPE_PREFIX}({component})", type_in(self.parent))
        return bool(is_child) and self.type.endswith(type_ending)


def is_hidden(value: object) -> bool:
    """Whether a value is, or holds, a secret or something that is not known yet."""
    if isinstance(value, dict | list):
        return any(map(is_hidden, value.values() if isinstance(value, dict) else value))
    return value in (UNKNOWN, SECRET)


def _urn_parts(urn: str) -> list[str]:
    return [*urn.split("::", 3), "", "", ""]


def type_in(urn: str) -> str:
    return _urn_parts(urn)[2].rpartition("$")[2]


def name_in(urn: str) -> str:
    return _urn_parts(urn)[3]


def _masked(value: Any) -> Any:
    """Pulumi masks secrets itself, unless it is given --show-secrets."""
    if isinstance(value, dict):
        if value.get(_SIGNATURE) == _OF_SECRET:
            return SECRET
        return {key: _masked(item) for key, item in value.items() if key != "__defaults"}
    if isinstance(value, list):
        return [_masked(item) for item in value]
    return UNKNOWN if value == _UNKNOWN else value


def _step(step: Located) -> Step:
    op, old, new = step.at("op").text, step.at("oldState"), step.at("newState")
    old = (old or new) if op == _SAME else old
    differing = step.at("detailedDiff").entries
    forcing = [path for path, each in differing.items() if each.at("kind").text.endswith("replace")]
    reasons = [each.text for each in step.at("replaceReasons").items]
    return Step(
        op,
        step.at("urn").text,
        (new or old).at("parent").text,
        Located(None if op in ("create", "import") else _masked(old.at("inputs").value or {})),
        Located(None if op == "delete" else _masked(new.at("inputs").value or {})),
        reasons or forcing or [*differing] or [each.text for each in step.at("diffReasons").items],
        (old or new).at("retainOnDelete").is_true,
        old.at("id").text,
        step.at("provider").text.rpartition("::")[0],
        old.at("deletedWith").text,
    )


def _is_tidied_away(job: Step, steps: Iterable[Step]) -> bool:
    """A RayJob leaves the state while its component stays only if it has left the cluster."""
    return job.kind == JOB.name and not any(
        (step.op == "delete" and (step.urn == job.parent or step.name == f"{job.name}-run"))
        or (step.parent == job.parent and step.kind in KINDS and step.urn != job.urn)
        for step in steps
    )


@dataclass(frozen=True)
class Preview:
    root: Located
    ops: tuple[str, ...] = OPS

    @property
    def stack(self) -> str:
        return _urn_parts(self.root.at("steps", 0, "urn").text)[0].removeprefix("urn:pulumi:")

    @cached_property
    def _steps(self) -> dict[str, Step]:
        """One step for each resource that changes. The halves of a replacement are left out.

        With --refresh, a resource that has vanished comes as a deletion and then as a creation.
        """
        steps = (
            _step(each) for each in self.root.at("steps").items if each.at("op").text in self.ops
        )
        last = {step.urn: step for step in steps}
        leaving = {urn for urn, step in last.items() if step.op == "delete"}
        # Pulumi only drops these from the state.
        kept = {urn for urn in leaving if last[urn].retained or last[urn].deleted_with in leaving}
        kept |= {urn for urn in leaving if _is_tidied_away(last[urn], last.values())}
        return {urn: step for urn, step in last.items() if urn not in kept}

    @cached_property
    def by_urn(self) -> dict[str, Step]:
        def masked(step: Step) -> Step:
            old, new = (Located(self._masks(each.value)) for each in (step.old, step.new))
            return replace(step, old=old, new=new)

        return {urn: masked(step) if step.is_shown else step for urn, step in self._steps.items()}

    @cached_property
    def _masks(self) -> Masks:
        shown = (each for each in self._steps.values() if each.is_shown)
        said = (each.at("message").text for each in self.root.at("diagnostics").items)
        return Masks([*(side.value for each in shown for side in (each.old, each.new)), *said])

    @property
    def with_unchanged(self) -> "Preview":
        return Preview(self.root, (*OPS, _SAME))

    @property
    def has_unchanged(self) -> bool:
        """Pulumi lists them only with --show-sames."""
        listed = sum(each.at("op").text == _SAME for each in self.root.at("steps").items)
        return listed >= self.root.at("changeSummary", _SAME).number(0)

    @cached_property
    def steps(self) -> list[Step]:
        return list(self.by_urn.values())

    @cached_property
    def changes(self) -> list[Step]:
        return [step for step in self.steps if not step.is_bookkeeping]

    def messages(self, severity: str) -> list[str]:
        found = (
            each
            for each in self.root.at("diagnostics").items
            if each.at("severity").text == severity
        )
        texts = (_COLOUR.sub("", each.at("message").text).strip() for each in found)
        return list(dict.fromkeys(map(self._masks, texts)))

    @property
    def failed(self) -> bool:
        """A preview that was cut short has no summary."""
        return bool(self.messages("error")) or not self.root.at("changeSummary")
