"""The comment on a pull request: the most dangerous first, and the details folded."""

import difflib
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import accumulate

from pulumi_ray.core.problems import listed
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.diff import clusters, markdown
from pulumi_ray.diff.access import access_changes
from pulumi_ray.diff.always_on import always_on_changes
from pulumi_ray.diff.capacity import capacity_changes
from pulumi_ray.diff.disruptions import disruptions
from pulumi_ray.diff.features import feature_changes
from pulumi_ray.diff.markdown import MOST_BYTES, code, size
from pulumi_ray.diff.ports import port_changes
from pulumi_ray.diff.preview import OPS, Preview
from pulumi_ray.formats.located import Located

_ACCESS = "access"
GATES = (*OPS, _ACCESS)
_SECTION_BYTES = 10_000
_SMALLEST_FOLD = 3_000


def blocked_by(preview: Preview, fail_on: Collection[str]) -> list[str]:
    found = {step.op for step in preview.changes}
    if _ACCESS in fail_on and access_changes(preview):
        found.add(_ACCESS)
    return [each for each in GATES if each in fail_on and each in found]


def report(preview: Preview, fail_on: Collection[str] = (), cost: str = "") -> str:
    of_stack = f" of {code(preview.stack)}" if preview.stack else ""
    if preview.failed:
        # Its steps are left out: they are only those that came before the failure.
        errors = (
            "\n\n".join(preview.messages("error")) or "Pulumi ended with no result. See its log."
        )
        shown = markdown.block(errors.split("\n"), MOST_BYTES - 1000)
        return f"### Preview{of_stack} failed\n\n{shown}\n"

    counts = Counter(step.op for step in preview.changes)
    summary = ", ".join(f"{counts[op]} to {op}" for op in OPS if counts[op]) or "no changes"
    parts = [f"### Preview{of_stack}: {summary}"]
    if blocking := blocked_by(preview, fail_on):
        ops = [each for each in blocking if each != _ACCESS]
        deeds = [f"{listed(ops)} resources"] if ops else []
        deeds += ["change access"] * (_ACCESS in blocking)
        parts.append(f"**Blocked:** this would {', and '.join(deeds)}.")
    sections = {
        "Disruption": disruptions(preview),
        "Access": access_changes(preview),
        "Ports": port_changes(preview),
        "Capacity": [*always_on_changes(preview), *capacity_changes(preview)],
    }
    for title, line in feature_changes(preview):
        sections.setdefault(title, []).append(line)
    for title, items in sections.items():
        if items:
            lines = [f"- {item}" for item in items]
            parts += [f"#### {title}", markdown.fitted(lines, _SECTION_BYTES, "- … {} more")]
    parts += ["#### Cost", cost] if cost else []
    parts += _fitted_folds(list(_folds(preview)), MOST_BYTES - size("\n\n".join(parts)) - 200)
    return "\n\n".join(parts) + "\n"


def _folds(preview: Preview) -> Iterator[tuple[str, list[str], str]]:
    if warnings := preview.messages("warning"):
        yield "Warnings", "\n\n".join(warnings).split("\n"), "text"
    texts = [
        (f"{each.name}: cluster.yaml", each.old_yaml, each.new_yaml)
        for each in clusters.ec2_changes(preview)
    ]
    # Only objects of ours are shown. Another's, such as a Secret, could hold anything.
    for step in preview.changes:
        if step.is_under(f"{clusters.ANY_WORKLOAD}|VolcanoQueue") and step.inputs.at("kind"):
            title = f"{step.inputs.at('kind').text} {clusters.object_name(step.inputs)}"
            texts.append((title, _as_text(step.old), _as_text(step.new)))
    for title, old, new in texts:
        if lines := list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm=""))[2:]:
            yield title, lines, "diff"
    steps = sorted(preview.changes, key=lambda step: OPS.index(step.op))
    if steps:
        yield "All resources", [f"{step.op:7} {step.type} {step.name}" for step in steps], "text"


def _as_text(manifest: Located) -> str:
    return to_yaml(manifest.value) if manifest else ""


def _fitted_folds(folds: list[tuple[str, list[str], str]], room: int) -> list[str]:
    """Short ones stay whole, and the long ones share the rest of the room."""
    whole = [markdown.folded(title, lines, room, language) for title, lines, language in folds]
    needs = accumulate(min(size(each), _SMALLEST_FOLD) + 2 for each in whole)
    shown = sum(need <= room for need in needs)
    for done, index in enumerate(sorted(range(shown), key=lambda index: size(whole[index]))):
        share = max(room // (shown - done) - 2, min(size(whole[index]), _SMALLEST_FOLD))
        if size(whole[index]) > share:
            whole[index] = markdown.folded(folds[index][0], folds[index][1], share, folds[index][2])
        room -= size(whole[index]) + 2
    left_out = [f"{len(folds) - shown} more do not fit. See `pulumi preview --diff`."]
    return whole[:shown] + left_out * (shown < len(folds))
