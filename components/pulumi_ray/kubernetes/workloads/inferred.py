"""What pods need that no setting states: tags as labels, an fsGroup, a GPU model and a gRPC port.

Each pod template lists in an annotation what was inferred for it. That tells these values from the
user's own edits, so that they alone replace no cluster and run no job again.
"""

import json
import shlex
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from pulumi_ray.core.data import Json, dig, json_object, walk
from pulumi_ray.core.placeholders import DeferredText, as_preview
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.formats.gpu_models import gpu_models
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.node_affinity import possible_values
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.workloads import grpc, placement
from pulumi_ray.kubernetes.workloads.pod_settings import Pods
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.upstream import gpus, karpenter
from pulumi_ray.upstream.kinds import KINDS
from pulumi_ray.upstream.listeners import LISTENERS
from pulumi_ray.upstream.names import GPU

ANNOTATION = "pulumi-ray/inferred"
HEAD = "the head"  # no group can have this name

_ANNOTATIONS = ("template", "metadata", "annotations")
_LABELS = ("template", "metadata", "labels")
_POD = ("template", "spec")
_SECURITY = (*_POD, "securityContext")
_PORTS = (*_POD, "containers", 0, "ports")
_GRPC = LISTENERS["serve_grpc"].container_port
# The user of Ray's images is in the group 100. Without the policy, the kubelet would go through
# every file each time a pod starts.
_WRITABLE = {"fsGroup": 100, "fsGroupChangePolicy": "OnRootMismatch"}


class Inferred(NamedTuple):
    """What is inferred for the head, or for one worker group."""

    tags: dict[str, str | None]
    fs_group: bool = False
    accelerator_type: str | None = None
    grpc_port: int | None = None

    def beyond(self, other: "Inferred") -> list[str]:
        """Says what pods that have only `other` lack."""
        texts = (
            "the current tags as labels",
            "the fsGroup that makes a new disk writable",
            f"the model {self.accelerator_type} by which a group scales from zero",
            f"the gRPC port {self.grpc_port} on the Service",
        )
        return [text for text, new, old in zip(texts, self, other, strict=True) if new != old]


def add(manifest: Json, spec: WorkloadSpec, platform: Platform) -> Json:
    """Call it after the overrides: whatever they state is left as it is."""
    # A tag whose value is no label is recorded too, since an Output's value comes too late.
    keys = labels.pod_labels_from_tags(dict.fromkeys(spec.tags, ""))
    tags = dict.fromkeys(keys) | labels.pod_labels_from_tags(spec.tags)

    def add_to(name: str, group: Json) -> Json:
        pods = spec.head if name == HEAD else spec.workers.get(name) or Pods()
        # A null is how an override says that a key is to be left out.
        overrides = walk([pods.pod_template, spec.manifest])
        declined = {path[-1] for path, value in overrides if value is None}
        taken = {*declined, *Located(dig(group, *_LABELS)).entries}
        may_own = declined.isdisjoint({"securityContext", *_WRITABLE})
        inferred = Inferred(
            {key: value for key, value in tags.items() if key not in taken},
            fs_group=may_own and _needs_fs_group(group),
            # The autoscaler starts no head, and a running node reports its own model.
            accelerator_type=None if name == HEAD else _gpu_model(group, pods, platform),
            grpc_port=_undeclared_grpc_port(group, spec),
        )
        return _with(group, inferred)

    return _map_groups(manifest, add_to)


def by_group(manifest: Json) -> dict[str, Inferred]:
    return {name: _recorded(group) for name, _, group in _groups(manifest)}


def without(manifest: Json) -> Json:
    """Returns the manifest with only what its settings state."""
    return _map_groups(manifest, lambda _, group: _without(group))


def as_in(manifest: Json, live: Json) -> Json:
    """Returns the manifest with what was inferred for the live object, in each of its groups."""
    running = by_group(live)

    def restore(name: str, group: Json) -> Json:
        return _with(_without(group), running[name]) if name in running else group

    return _map_groups(manifest, restore)


def _needs_fs_group(group: Json) -> bool:
    """A new disk belongs to root, and the kubelet changes that only for a pod with an fsGroup."""
    pod = Located(dig(group, *_POD))
    context = pod.at("securityContext")
    if not isinstance(context.value, dict | None) or context.entries.keys() & _WRITABLE.keys():
        return False
    disks = {
        name
        for name, volume in pod.at("volumes").by_name.items()
        if volume.at("ephemeral")
        or ((claim := volume.at("persistentVolumeClaim")) and not claim.at("readOnly").is_true)
    }
    return any(
        mount.at("name").text in disks and not mount.at("readOnly").is_true
        for container in (*pod.at("containers").items, *pod.at("initContainers").items)
        for mount in container.at("volumeMounts").items
    )


def _gpu_model(group: Json, pods: Pods, platform: Platform) -> str | None:
    """Returns the model if all the nodes that the group may get have the same one."""
    pod = Located(as_preview(dig(group, *_POD)))
    stated = _custom_resources(group)
    if (
        not pod.at("containers", 0, "resources", "limits", GPU).integer
        or stated is None
        or any(name.startswith(gpus.RESOURCE_PREFIX) for name in stated)
        or not isinstance(group.get("labels"), dict | None)
        or dig(group, "labels", gpus.RAY_LABEL)
        or dig(group, "rayStartParams", "labels")  # KubeRay would overwrite it
    ):
        return None
    pool = None
    if not (
        pod.at("nodeSelector", karpenter.NODE_POOL) or possible_values(pod, karpenter.NODE_POOL)
    ):
        pool = platform.gpu_models.get(placement.is_spot(pods))
    limits = [models for models in (gpu_models(pod), pool) if models is not None]
    possible = frozenset.intersection(*limits) if limits else frozenset()
    return min(possible) if len(possible) == 1 else None


def _custom_resources(group: Json) -> Json | None:
    """Returns what `ray start` is given, or None if an override has that in a form of its own."""
    parameters = group.get("rayStartParams")
    if group.get("resources") or not isinstance(parameters, dict):
        return None
    if (word := parameters.get("resources")) is None:
        return {}
    if isinstance(word, DeferredText) or not isinstance(word, str):
        return None
    resources = json_object(word[1:-1])
    return resources if resources and _resources_word(resources) == word else None


def _resources_word(resources: Json) -> str:
    return shlex.quote(json.dumps(resources, sort_keys=True))


def _undeclared_grpc_port(group: Json, spec: WorkloadSpec) -> int | None:
    if grpc.stays_inside(spec):
        return None
    number, ports = grpc.port(spec), Located(dig(group, *_PORTS))
    numbers = [port.at("containerPort").integer for port in ports.items]
    return number if numbers and number not in numbers and _GRPC not in ports.by_name else None


def _with(group: Json, inferred: Inferred) -> Json:
    can_record = all(
        isinstance(dig(group, *path), dict | None)
        for path in (_LABELS[:1], _LABELS[:2], _LABELS, _ANNOTATIONS)
    )
    if not (any(inferred) and can_record):  # an override may have an Output there
        return group
    group = _update(group, _LABELS, inferred.tags)
    if inferred.fs_group:
        group = _update(group, _SECURITY, _WRITABLE)
    if model := inferred.accelerator_type:
        resources = (_custom_resources(group) or {}) | {gpus.RESOURCE_PREFIX + model: 1}
        group = _update(group, ("rayStartParams",), {"resources": _resources_word(resources)})
        group = _update(group, ("labels",), {gpus.RAY_LABEL: model})
    if inferred.grpc_port:
        port = {"name": _GRPC, "containerPort": inferred.grpc_port}
        group = _replace(group, _PORTS, [*dig(group, *_PORTS), port])
    record = inferred._asdict() | {"tags": sorted(inferred.tags)}
    text = json.dumps({key: value for key, value in record.items() if value})
    return _update(group, _ANNOTATIONS, {ANNOTATION: text})


def _without(group: Json) -> Json:
    if not any(inferred := _recorded(group)):
        return group
    group = _update(group, _ANNOTATIONS, {ANNOTATION: None})
    group = _update(group, _LABELS, dict.fromkeys(inferred.tags))
    if inferred.fs_group:
        group = _update(group, _SECURITY, dict.fromkeys(_WRITABLE))
    if (model := inferred.accelerator_type) and (resources := _custom_resources(group)):
        resources.pop(gpus.RESOURCE_PREFIX + model, None)
        word = _resources_word(resources) if resources else None
        group = _update(group, ("rayStartParams",), {"resources": word})
        group = _update(group, ("labels",), {gpus.RAY_LABEL: None})
    if inferred.grpc_port:
        ports = [port for port in dig(group, *_PORTS) or [] if dig(port, "name") != _GRPC]
        group = _replace(group, _PORTS, ports)
    return group


def _recorded(group: Json) -> Inferred:
    text = dig(group, *_ANNOTATIONS, ANNOTATION)
    record = (json_object(text) if isinstance(text, str) else None) or {}
    values = Located(dig(group, *_LABELS)).entries
    tags: Json = {
        key: values[key].value if key in values else None for key in record.get("tags", [])
    }
    return Inferred(tags, **{key: record[key] for key in Inferred._fields[1:] if key in record})


def _update(group: Json, path: KeyPath, entries: Json) -> Json:
    """Returns a copy with these entries in the mapping at `path`. None removes a key."""
    if not entries:
        return group
    updated = (dig(group, *path) or {}) | entries
    kept = {key: value for key, value in updated.items() if value is not None}
    replaced: Json = _replace(group, path, kept or None)
    return replaced


def _replace(holder: Any, path: KeyPath, value: object) -> Any:
    """Returns a copy with the value at `path`. None removes the key."""
    if not path:
        return value
    step, inner = path[0], _replace(dig(holder, path[0]), path[1:], value)
    if isinstance(step, int):
        return [*holder[:step], inner, *holder[step + 1 :]]
    if inner is None:
        return {key: item for key, item in (holder or {}).items() if key != step}
    return (holder or {}) | {step: inner}


def _groups(manifest: Json) -> Iterator[tuple[str, KeyPath, Json]]:
    kind = KINDS.get(Located(manifest).at("kind").text)
    cluster = Located(manifest).at(*kind.cluster_path) if kind else Located(None)
    workers = cluster.at("workerGroupSpecs").items
    named = [(as_preview(group.at("groupName").text), group) for group in workers]
    for name, group in [(HEAD, cluster.at("headGroupSpec")), *named]:
        if isinstance(group.value, dict):
            yield name, group.path, group.value


def _map_groups(manifest: Json, edit: Callable[[str, Json], Json]) -> Json:
    for name, path, group in list(_groups(manifest)):
        manifest = _replace(manifest, path, edit(name, group))
    return manifest
