"""Which setting replaces or restarts a cluster.

Each changed setting is applied alone to the old settings, and the result is rendered. So there is
no second list of what is disruptive, to drift from the one that the components go by.
"""

import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pulumi_ray.core.data import Json, differences, dig
from pulumi_ray.core.packing import changed_names
from pulumi_ray.core.placeholders import as_preview
from pulumi_ray.core.preview_keys import SETTINGS
from pulumi_ray.core.problems import KeyPath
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


class Cause(NamedTuple):
    path: KeyPath
    old: object
    new: object


def causes(component: Step) -> Iterator[Cause]:
    old, new = (each.at(SETTINGS).value for each in (component.old, component.new))
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return
    disrupts = _judge(component.kind, old)
    for path, heirs in _settings_changed(old, new).items():
        if disrupts(_with(old, new, heirs)):
            yield Cause(path, dig(old, *path), dig(new, *path))


def changed_files(component: Step) -> list[str]:
    """A component has an input for each of its files, whose name is a path."""
    if not component.old.at(SETTINGS):
        return []  # it is new, or an older Pulumi has kept no inputs
    before, after = (
        {name: text for name, text in each.texts.items() if "/" in name}
        for each in (component.old, component.new)
    )
    return changed_names(before, after)


def _judge(kind: str, old: Json) -> Callable[[Json], bool]:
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
    """They are not here to be read. `changed_files` knows them by their hashes."""
    return {key: item for key, item in settings.items() if key not in ("files", "working_dir")}


def _settings_changed(old: Json, new: Json) -> dict[KeyPath, list[KeyPath]]:
    """Each changed setting, with the places in the head and the groups that inherited it."""
    changed: dict[KeyPath, list[KeyPath]] = {}
    paths = dict.fromkeys(differences(old, new, into_lists=False))
    for path in paths:
        if path[0] == "workers" and None in (dig(old, *path[:2]), dig(new, *path[:2])):
            changed[path[:2]] = [path[:2]]  # a whole group comes or goes
            continue
        own = path[1:] if path[0] == "head" else path[2:] if path[0] == "workers" else path
        inherited = own in paths and dig(new, *own) == dig(new, *path)
        changed.setdefault(own if inherited else path, []).append(path)
    return changed


def _with(old: Json, new: Json, paths: list[KeyPath]) -> Json:
    settings = copy.deepcopy(old)
    for *steps, key in paths:
        holder: Any = settings
        for step in steps:
            if not isinstance(holder.get(step), dict):
                holder[step] = {}
            holder = holder[step]
        holder.pop(key, None)
        if (value := dig(new, *steps, key)) is not None:
            holder[key] = value
    return settings
