"""Converts Volcano's queues to settings."""

from collections.abc import Mapping

from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.formats.located import Located
from pulumi_ray.importer.kubernetes.normalize import remove
from pulumi_ray.importer.minimize import differing_from, non_default, override_between
from pulumi_ray.importer.notes import Notes
from pulumi_ray.kubernetes.schedulers.volcano.queues import queue_manifest
from pulumi_ray.kubernetes.schedulers.volcano.settings import QueueSpec, VolcanoSpec
from pulumi_ray.settings.parse import parse
from pulumi_ray.upstream.names import GPU
from pulumi_ray.upstream.volcano import DEFAULT_QUEUE, ROOT_QUEUE

_RESOURCE_SETTINGS = {"cpu": "cpu", "memory": "memory", GPU: "gpu"}


def convert_queues(manifests: Mapping[str, tuple[Json, Notes]]) -> tuple[Json, Json]:
    """Returns Volcano's settings, which the queues imply, and the queues' settings by name."""
    queues = {name: _queue_settings(manifest) for name, (manifest, _) in manifests.items()}
    used = {key for settings in queues.values() for key in settings}
    is_nested = any(queue.get("parent", ROOT_QUEUE) != ROOT_QUEUE for queue in queues.values())
    by_capacity = is_nested or "deserved" in used or ("parent" in used and "weight" not in used)
    policy, ignored = ("capacity", "weight") if by_capacity else ("proportion", "parent")
    for name, (manifest, notes) in manifests.items():
        settings, spec = queues[name], Located(manifest).at("spec")
        if settings.pop(ignored, None) is not None:
            text = f"The queues imply the {policy} policy, which ignores {ignored}."
            notes.dropped(("spec", ignored), text)
            remove(spec.at(ignored), spec)
        if "reclaimable" in settings:
            text = "volcano.reclaim is on, since reclaimable has no effect without it."
            notes.assumed(("spec", "reclaimable"), text)
        if name in (DEFAULT_QUEUE, ROOT_QUEUE):
            text = f"Volcano creates the queue {name}, so it is marked existing and not edited."
            notes.changed((), text)
            settings["existing"] = True
        else:
            rendered = queue_manifest(name, parse(QueueSpec, settings)[0])
            settings |= drop_empty({"manifest": override_between(rendered, manifest)})
    return non_default(VolcanoSpec, policy=policy, reclaim="reclaimable" in used), queues


def _queue_settings(manifest: Json) -> Json:
    spec = Located(manifest).at("spec")
    guarantee = spec.at("guarantee", "resource").texts
    return non_default(
        QueueSpec,
        parent=spec.at("parent").text or None,
        weight=spec.at("weight").value,
        priority=spec.at("priority").value,
        reclaimable=spec.at("reclaimable").value,
        capability=_resource_settings(spec.at("capability").texts),
        deserved=_resource_settings(differing_from(spec.at("deserved").texts, guarantee)),
        guarantee=_resource_settings(guarantee),
    )


def _resource_settings(resources: Json) -> Json | None:
    values = {name: Located(text).typed for name, text in resources.items()}
    named = {key: values.pop(name) for name, key in _RESOURCE_SETTINGS.items() if name in values}
    return drop_empty({**named, "other": values}) or None
