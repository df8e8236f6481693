"""Imitates what KubeRay's finalizers do when an object is created and when it is deleted."""

from typing import Any

from packaging.version import Version

from sandbox.kubernetes.client import Client, Object, address
from sandbox.kubernetes.diff import prune

_KINDS = ("RayCluster", "RayCronJob", "RayJob", "RayService")


def rewrite_like_kuberay(client: Client, obj: Object) -> Object:
    """To add a finalizer, KubeRay writes the whole object back through Go's types."""
    if obj["kind"] not in ("RayJob", "RayService") and not _has_redis(obj):
        return obj
    spec = {key: value for key, value in obj["spec"].items() if value is not False}
    return client.replace(
        obj | {"spec": _normalize_pod_templates(client, spec)}, manager="kuberay-operator"
    )


def _normalize_pod_templates(client: Client, value: Any) -> Any:
    """Passes each pod template through the API server, which has the same Go types as KubeRay."""
    if isinstance(value, list):
        return [_normalize_pod_templates(client, item) for item in value]
    if not isinstance(value, dict):
        return value
    if "containers" not in value.get("spec", {}):
        return {key: _normalize_pod_templates(client, item) for key, item in value.items()}
    holder = {"apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "trial"}}
    return prune(client.create(holder | {"template": value}, dry_run=True)["template"], value)


def finish_deletions(client: Client) -> None:
    """Finish foreground deletions, except those that the real operator stalls."""
    for obj in (obj for kind in _KINDS for obj in client.list("ray.io/v1", kind)):
        if "foregroundDeletion" in obj["metadata"].get("finalizers", []):
            recreates = obj["kind"] == "RayService" and _kuberay_version(client) < Version("1.6.2")
            if not (recreates or _has_redis(obj)):
                client.patch(*address(obj), body={"metadata": {"finalizers": None}})


def _has_redis(obj: Object) -> bool:
    return "gcsFaultToleranceOptions" in obj["spec"]


def _kuberay_version(client: Client) -> Version:
    for deployment in client.list("apps/v1", "Deployment"):
        image = deployment["spec"]["template"]["spec"]["containers"][0]["image"]
        chart, _, version = image.partition(":")
        if chart == "kuberay-operator":
            return Version(version)
    return Version("1.7")
