"""The settings of Volcano and its queues."""

from collections.abc import Mapping

from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.formats.located import Located
from pulumi_ray.importer.kubernetes import tidy
from pulumi_ray.importer.notes import Notes
from pulumi_ray.importer.settings import differing_from, non_default, override_between
from pulumi_ray.kubernetes.schedulers.volcano.queues import queue_manifest
from pulumi_ray.kubernetes.schedulers.volcano.settings import QueueSpec, VolcanoSpec
from pulumi_ray.settings.parse import parse
from pulumi_ray.upstream.names import GPU
from pulumi_ray.upstream.volcano import DEFAULT_QUEUE, ROOT_QUEUE

_FIELDS = {"cpu": "cpu", "memory": "memory", GPU: "gpu"}


def queue_settings(queues: Mapping[str, tuple[Json, Notes]]) -> tuple[Json, Json]:
    """Volcano's settings, which the queues imply, and the queues' own by name."""
    read = {name: _read(Located(manifest).at("spec")) for name, (manifest, _) in queues.items()}

    def any_has(key: str) -> bool:
        return any(key in each for each in read.values())

    nested = any(each.get("parent", ROOT_QUEUE) != ROOT_QUEUE for each in read.values())
    by_capacity = nested or any_has("deserved") or (any_has("parent") and not any_has("weight"))
    policy, ignored = ("capacity", "weight") if by_capacity else ("proportion", "parent")
    for name, (manifest, notes) in queues.items():
        settings, spec = read[name], Located(manifest).at("spec")
        if settings.pop(ignored, None) is not None:
            notes.dropped(("spec", ignored), f"is ignored by the {policy} policy that is implied.")
            tidy.remove(spec.at(ignored), spec)
        if "reclaimable" in settings:
            notes.assumed(
                ("spec", "reclaimable"), "volcano.reclaim is on, or this would be ignored."
            )
        if name in (DEFAULT_QUEUE, ROOT_QUEUE):
            how = (
                f"Volcano creates the queue {name} itself, so it is marked existing and not edited."
            )
            notes.changed((), how)
            settings["existing"] = True
            continue
        rendered = queue_manifest(name, parse(QueueSpec, settings)[0])
        settings |= drop_empty({"manifest": override_between(rendered, manifest, lambda _: False)})
    return non_default(VolcanoSpec, policy=policy, reclaim=any_has("reclaimable")), read


def _read(spec: Located) -> Json:
    guarantee = spec.at("guarantee", "resource").texts
    return non_default(
        QueueSpec,
        parent=spec.at("parent").text or None,
        weight=spec.at("weight").value,
        priority=spec.at("priority").value,
        reclaimable=spec.at("reclaimable").value,
        capability=_amounts(spec.at("capability").texts),
        deserved=_amounts(differing_from(spec.at("deserved").texts, guarantee)),
        guarantee=_amounts(guarantee),
    )


def _amounts(resources: Json) -> Json | None:
    values = {name: Located(text).typed for name, text in resources.items()}
    named = {field: values.pop(name) for name, field in _FIELDS.items() if name in values}
    return drop_empty({**named, "other": values}) or None
