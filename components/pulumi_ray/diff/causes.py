"""Finds the settings whose change replaces or restarts a cluster.

Each changed setting is applied alone to the old settings, and the result is rendered. So there is
no second list of what is disruptive, which could drift from what the components do.
"""

import copy
import json
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from pulumi_ray.core.data import Json, differences, dig
from pulumi_ray.core.packing import changed_names
from pulumi_ray.core.placeholders import as_preview
from pulumi_ray.core.preview_keys import SETTINGS
from pulumi_ray.core.problems import KeyPath, dotted
from pulumi_ray.diff.markdown import code, from_difference
from pulumi_ray.diff.preview import Step
from pulumi_ray.ec2.cluster.cluster_yaml import cluster_config
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.workloads import updates
from pulumi_ray.kubernetes.workloads.manifest import workload_manifest
from pulumi_ray.kubernetes.workloads.settings import MODELS
from pulumi_ray.remote.head.metadata import metadata_of
from pulumi_ray.settings.parse import parse
from pulumi_ray.upstream.kinds import KINDS

_MAX_CAUSES = 5


class Cause(NamedTuple):
    path: KeyPath
    old: object
    new: object


def format_causes(causes: Iterable[Cause]) -> str:
    """Return a sentence to append to a line, or "" if there is no cause."""
    first = list(islice(causes, _MAX_CAUSES + 1))
    shown = (
        f"{code(dotted(path))} ({format_change(old, new)})"
        for path, old, new in first[:_MAX_CAUSES]
    )
    more = " and more" if first[_MAX_CAUSES:] else ""
    return f" Cause: {', '.join(shown)}{more}." if first else ""


def format_change(old: object, new: object, max_length: int = 60) -> str:
    """Return "old → new", in which the two never read the same."""
    as_json = [json.dumps(value, ensure_ascii=False, default=str) for value in (old, new)]
    plain = [
        value if isinstance(value, str) and value else text
        for value, text in zip((old, new), as_json, strict=True)
    ]
    # Only quotes tell "1" from 1, or show a space at the end.
    old_text, new_text = as_json if plain[0].split() == plain[1].split() else plain
    before, after = from_difference(old_text, new_text, max_length)
    return f"{'unset' if old is None else before} → {'unset' if new is None else after}"


def disrupting_settings(component: Step) -> Iterator[Cause]:
    old, new = (side.at(SETTINGS).value for side in (component.old, component.new))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return
    disrupts = _disruption_test(component.kind, old)
    for path, affected in _changed_settings(old, new).items():
        if disrupts(_apply_changes(old, new, affected)):
            yield Cause(path, dig(old, *path), dig(new, *path))


def changed_files(component: Step) -> list[str]:
    """Return the files that change. A component has one input for each, named by its path."""
    if not component.old.at(SETTINGS):
        return []  # it is new, or an older Pulumi has kept no inputs
    before, after = (
        {name: text for name, text in side.texts.items() if "/" in name}
        for side in (component.old, component.new)
    )
    return changed_names(before, after)


def _disruption_test(kind: str, old: Json) -> Callable[[Json], bool]:
    """Return a function that says whether a change from `old` to other settings disrupts."""

    def boot_settings(settings: Json) -> object:
        config = cluster_config(parse(Ec2ClusterSpec, _without_files(settings))[0], Deployed())
        return metadata_of(config)["boot_settings"]

    def manifest(settings: Json) -> Json:
        spec = parse(MODELS[KINDS[kind]], _without_files(settings))[0]
        return dict(as_preview(updates.as_deployed(workload_manifest("any", spec, Platform()))))

    if kind in KINDS:
        before = manifest(old)
        return lambda new: (
            updates.replaces_workload(before, after := updates.adapt_to_live(manifest(new), before))
            or updates.upgrades_service(before, after)
        )
    booted = boot_settings(old)
    return lambda new: boot_settings(new) != booted


def _without_files(settings: Json) -> Json:
    """Drop the files, which `diff` cannot read. `changed_files` compares their hashes."""
    return {key: item for key, item in settings.items() if key not in ("files", "working_dir")}


def _changed_settings(old: Json, new: Json) -> dict[KeyPath, list[KeyPath]]:
    """Return each changed setting, with its paths in the head and groups that inherit it."""
    changed: dict[KeyPath, list[KeyPath]] = {}
    paths = dict.fromkeys(differences(old, new, into_lists=False))
    for path in paths:
        if path[0] == "workers" and None in (dig(old, *path[:2]), dig(new, *path[:2])):
            changed[path[:2]] = [path[:2]]  # a whole group comes or goes
            continue
        relative = path[1:] if path[0] == "head" else path[2:] if path[0] == "workers" else path
        inherited = relative in paths and dig(new, *relative) == dig(new, *path)
        changed.setdefault(relative if inherited else path, []).append(path)
    return changed


def _apply_changes(old: Json, new: Json, paths: list[KeyPath]) -> Json:
    settings = copy.deepcopy(old)
    for *steps, key in paths:
        parent: Any = settings
        for step in steps:
            if not isinstance(parent.get(step), dict):
                parent[step] = {}
            parent = parent[step]
        parent.pop(key, None)
        if (value := dig(new, *steps, key)) is not None:
            parent[key] = value
    return settings
