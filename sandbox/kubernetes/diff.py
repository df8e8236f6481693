"""What changed, and what that replaces, as in the official provider/{provider,diff,util}.go."""

import base64
import json
import re
from collections.abc import Iterator
from typing import Any

from sandbox.kubernetes.client import Object

Path = tuple[str | int, ...]

_IMMUTABLE = {
    "ClusterRoleBinding": "roleRef",
    "ConfigMap": "data binaryData",
    "DaemonSet": "spec.selector",
    "Deployment": "spec.selector",
    "Job": "spec.completions spec.parallelism spec.selector spec.template",
    "PersistentVolumeClaim": "spec.accessModes spec.selector spec.storageClassName spec.volumeName",
    "ResourceQuota": "spec.scopes",
    "RoleBinding": "roleRef",
    "Secret": "type data stringData",
    "Service": "spec.clusterIP",
    "StatefulSet": "spec.podManagementPolicy spec.revisionHistoryLimit spec.selector"
    " spec.serviceName spec.volumeClaimTemplates",
    "StorageClass": "parameters provisioner",
}


def prune(live: Any, shape: Any) -> Any:
    """The part of `live` that `shape` mentions, which leaves out defaults and others' fields."""
    if isinstance(live, dict) and isinstance(shape, dict):
        return {key: prune(value, shape[key]) for key, value in live.items() if key in shape}
    if isinstance(live, list) and isinstance(shape, list):
        return [prune(*pair) for pair in zip(live, shape, strict=False)]
    return live


def as_stored(obj: Object) -> Object:
    """Returns a built-in object as the server stores it: no empty lists or maps, no stringData."""
    group = obj["apiVersion"].rpartition("/")[0]
    if "." in group and not group.endswith(".k8s.io"):
        return obj
    stored: Object = _without_empties(obj)
    if obj["kind"] == "Secret" and isinstance(stored.get("stringData"), dict):
        plain = stored.pop("stringData")
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in plain.items()}
        stored["data"] = stored.get("data", {}) | encoded
    return stored


def changes(old: Any, new: Any, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """Each path that differs, with ADD, DELETE or UPDATE."""
    if isinstance(old, list) and isinstance(new, list):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    elif not (isinstance(old, dict) and isinstance(new, dict)):
        if old != new:
            yield path, "ADD" if old is None else "DELETE" if new is None else "UPDATE"
        return
    for key in old | new:
        yield from changes(old.get(key), new.get(key), (*path, key))


def replaces(path: Path, kind: str | None) -> bool:
    fields = f"metadata.name metadata.namespace {_IMMUTABLE.get(kind or '', '')}"
    return any(contains(field, path) for field in fields.split())


def contains(pattern: str, path: Path) -> bool:
    """Whether `path` is at or under a Pulumi property path, which may have wildcards."""
    parts = re.findall(r'\["(.*?)"\]|([^.\[\]]+)', pattern)
    return len(parts) <= len(path) and all(
        (quoted or plain) in ("*", str(key))
        for (quoted, plain), key in zip(parts, path, strict=False)
    )


def format_path(path: Path) -> str:
    """The path in Pulumi's notation."""
    return "".join(
        f"[{json.dumps(key)}]" if isinstance(key, int) or set(key) & set('."[]') else f".{key}"
        for key in path
    ).removeprefix(".")


def _without_empties(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_empties(item) for item in value]
    if not isinstance(value, dict):
        return value
    # An empty map is dropped, but an empty structure such as `podSelector` has a meaning.
    maps = ("annotations", "labels", "matchLabels", "data")
    return {
        key: _without_empties(item)
        for key, item in value.items()
        if item != [] and not (item == {} and key in maps)
    }
