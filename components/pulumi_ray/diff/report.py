"""Renders a pull request's comment, with the most dangerous changes first."""

import difflib
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import accumulate
from typing import NamedTuple

from pulumi_ray.core.problems import listed
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.diff import clusters, markdown
from pulumi_ray.diff.access import access_changes
from pulumi_ray.diff.capacity import capacity_changes
from pulumi_ray.diff.causes import format_change
from pulumi_ray.diff.disruptions import disruptions, serve_ops
from pulumi_ray.diff.markdown import MOST_BYTES, code, size
from pulumi_ray.diff.ports import port_changes
from pulumi_ray.diff.preview import OPS, Preview, name_in
from pulumi_ray.ec2.cluster.settings import FEATURES
from pulumi_ray.ec2.features.base import Fact
from pulumi_ray.formats.located import Located

_ACCESS = "access"
GATES = (*OPS, _ACCESS)
_SECTION_BYTES = 10_000
_SMALLEST_FOLD = 3_000


class Report(NamedTuple):
    markdown: str
    passes: bool  # false if the preview failed, or has a change that `fail_on` names


class _Fold(NamedTuple):
    title: str
    lines: list[str]
    language: str
    is_open: bool = False

    def render(self, room: int) -> str:
        return markdown.folded_block(self.title, self.lines, room, self.language, self.is_open)


def render_report(preview: Preview, fail_on: Collection[str] = (), cost: str = "") -> Report:
    of_stack = f" of {code(preview.stack)}" if preview.stack else ""
    if preview.failed:
        # Its steps are left out: they are only those that came before the failure.
        errors = "\n\n".join(preview.messages("error")) or "Pulumi gave no result. See its log."
        block = markdown.code_block(errors.split("\n"), MOST_BYTES - 1000)
        return Report(f"### Preview{of_stack} failed\n\n{block}\n", passes=False)

    counts = Counter(step.op for step in preview.changes)
    summary = ", ".join(f"{counts[op]} to {op}" for op in OPS if counts[op]) or "no changes"
    parts = [f"### Preview{of_stack}: {summary}"]
    access = access_changes(preview)
    blocked = []
    if ops := [op for op in OPS if counts[op] and op in fail_on]:
        blocked.append(f"{listed(ops)} resources")
    if ops := sorted(serve_ops(preview) & {*fail_on}):
        blocked.append(f"{listed(ops)} running Serve applications")
    if access and _ACCESS in fail_on:
        blocked.append("change access")
    if blocked:
        parts.append(f"**Blocked:** this would {', and '.join(blocked)}.")
    sections = {
        "Disruption": disruptions(preview),
        "Access": access,
        "Ports": port_changes(preview),
        "Capacity": capacity_changes(preview),
    }
    for title, line in _feature_changes(preview):
        sections.setdefault(title, []).append(line)
    for title, items in sections.items():
        if items:
            lines = [f"- {item}" for item in items]
            parts += [f"#### {title}", markdown.truncate(lines, _SECTION_BYTES, "- … {} more")]
    if cost:
        parts += ["#### Cost", cost]
    folds = list(_folds(preview, is_disruptive=bool(sections["Disruption"])))
    parts += _render_folds(folds, MOST_BYTES - size("\n\n".join(parts)) - 200)
    return Report("\n\n".join(parts) + "\n", passes=not blocked)


def _feature_changes(preview: Preview) -> Iterator[tuple[str, str]]:
    """Yield a section's heading and a line for each fact of an EC2 feature that changes."""
    for cluster in preview.ec2_changes:
        sides = _facts(cluster.old.config), _facts(cluster.new.config)
        for key, fact in (sides[0] | sides[1]).items():
            old, new = (facts[key].value if key in facts else "" for facts in sides)
            if old == new:
                continue
            if fact.describe:
                change = fact.describe(old, new, not cluster.old.text)
                yield fact.section, f"{cluster.title} {change}"
            else:
                label = f"{fact.label} {code(fact.subject)}" if fact.subject else fact.label
                change = format_change(old or None, new or None, 120)
                yield fact.section, f"{cluster.title}: {label}, {change}."


def _facts(config: Located) -> dict[tuple[str, str], Fact]:
    facts = [fact for feature in FEATURES for fact in feature.facts(config)]
    return {(fact.label, fact.subject): fact for fact in facts}


def _folds(preview: Preview, is_disruptive: bool) -> Iterator[_Fold]:
    if warnings := preview.messages("warning"):
        # They may say that what replaces a working cluster or model will not work.
        yield _Fold("Warnings", "\n\n".join(warnings).split("\n"), "text", is_open=is_disruptive)
    texts = [
        (f"{name_in(cluster.urn)}: cluster.yaml", cluster.old.text, cluster.new.text)
        for cluster in preview.ec2_changes
    ]
    # Only objects of ours are shown. Another's, such as a Secret, could hold anything.
    for step in preview.changes:
        if step.is_under(f"{clusters.ANY_WORKLOAD}|VolcanoQueue") and step.inputs.at("kind"):
            title = f"{step.inputs.at('kind').text} {clusters.object_name(step.inputs)}"
            texts.append((title, _as_text(step.old), _as_text(step.new)))
    for title, old, new in texts:
        if lines := list(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm=""))[2:]:
            yield _Fold(title, lines, "diff")
    steps = sorted(preview.changes, key=lambda step: OPS.index(step.op))
    if steps:
        yield _Fold(
            "All resources", [f"{step.op:7} {step.type} {step.name}" for step in steps], "text"
        )


def _as_text(manifest: Located) -> str:
    return to_yaml(manifest.value) if manifest else ""


def _render_folds(folds: list[_Fold], room: int) -> list[str]:
    """Render the folds that fit. Short ones stay whole, and long ones share the rest."""
    texts = [fold.render(room) for fold in folds]
    needs = accumulate(min(size(text), _SMALLEST_FOLD) + 2 for text in texts)
    count = sum(need <= room for need in needs)
    for done, index in enumerate(sorted(range(count), key=lambda index: size(texts[index]))):
        share = max(room // (count - done) - 2, min(size(texts[index]), _SMALLEST_FOLD))
        if size(texts[index]) > share:
            texts[index] = folds[index].render(share)
        room -= size(texts[index]) + 2
    if count < len(folds):
        texts[count:] = [f"{len(folds) - count} more do not fit. See `pulumi preview --diff`."]
    return texts
