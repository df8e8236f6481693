"""Normalizes manifests to the spelling that controllers write them back in.

KubeRay adds its finalizers by rewriting the whole object through Go's types. That respells
quantities and drops fields whose value is empty. Pulumi compares with the live object, so any other
spelling shows as an edit, and an edit runs a job again.
"""

from typing import Any

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.placeholders import DeferredText
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.core.quantity import canonical

_QUANTITIES = {"divisor", "size", "sizeLimit"}
_QUANTITY_MAPS = {"capability", "deserved", "limits", "overhead", "requests", "resource"}
# Their keys are the user's, and an empty value in them is kept.
_TEXT_MAPS = {
    *("annotations", "clusterSelector", "headServiceAnnotations", "labels", "matchLabels"),
    *("nodeSelector", "options", "volumeAttributes"),
}
# Every other boolean and number is optional to Go, so that false and 0 differ from leaving it out.
_OMITTED_IF_ZERO = {
    *("chapAuthDiscovery", "chapAuthSession", "entrypointNumCpus", "entrypointNumGpus"),
    *("excludeHeadPodFromServeSvc", "failureThreshold", "healthCheckNodePort", "hostIPC"),
    *("hostNetwork", "hostPID", "hostPort", "initialDelaySeconds", "nodePort", "partition"),
    *("periodSeconds", "priority", "publishNotReadyAddresses", "readOnly"),
    *("shutdownAfterJobFinishes", "stdin", "stdinOnce", "successThreshold", "suspend"),
    *("timeoutSeconds", "tty"),
}
# Here empty text has a meaning, or is required.
_KEEP_EMPTY_TEXT = {"httpHeaders", "storageClassName", "sysctls", "volumeAttributesClassName"}


def like_kuberay(manifest: Json) -> Json:
    original = manifest.get("spec")
    spec = _normalized(original, ("spec",))
    if dig(original, "enableInTreeAutoscaling") and dig(original, "workerGroupSpecs") == []:
        spec["workerGroupSpecs"] = []  # Ray's autoscaler crashes without the list
    return manifest | {"spec": spec}


def _normalized(value: Any, path: KeyPath) -> Any:
    """Returns the value as KubeRay would write it, or None for a field that it would drop."""
    key = path[-1]
    if type(value) is DeferredText:
        return DeferredText(value, lambda known: _normalized(known, path) or known, value)
    if isinstance(value, list):
        items = [
            _normalized(item, (*path, index)) if isinstance(item, dict | DeferredText) else item
            for index, item in enumerate(value)
        ]
        return items or None
    if not isinstance(value, dict):
        return _scalar(value, path)
    if key in _QUANTITY_MAPS:
        return {name: _quantity(size) for name, size in value.items()} or None
    if _is_text_map(path):
        return value or None
    if key == "rayStartParams":
        return value
    fields = {name: _normalized(item, (*path, name)) for name, item in value.items()}
    return {name: item for name, item in fields.items() if item is not None}


def _is_text_map(path: KeyPath) -> bool:
    match path:
        case ("spec", "metadata") | (*_, "headGroupSpec", "resources"):
            return True
        case (*_, "workerGroupSpecs", _, "resources"):
            return True
    return path[-1] in _TEXT_MAPS


def _scalar(value: Any, path: KeyPath) -> Any:
    if path[-1] in _QUANTITIES:
        return _quantity(value)
    if value == "":
        return value if _KEEP_EMPTY_TEXT.intersection(path) else None
    return None if path[-1] in _OMITTED_IF_ZERO and not value else value


def _quantity(value: object) -> object:
    if isinstance(value, DeferredText):
        return DeferredText(value, canonical, value)
    return canonical(value)
