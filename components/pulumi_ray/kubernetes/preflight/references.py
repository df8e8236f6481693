"""Finds the objects that a workload's manifest names, and that its pods cannot start without."""

from collections.abc import Iterator
from typing import NamedTuple

from pulumi_ray.core.placeholders import placeholders_in
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Group, Workload


class Kind(NamedTuple):
    api_version: str
    name: str
    is_namespaced: bool = True


SECRET, CONFIG_MAP = Kind("v1", "Secret"), Kind("v1", "ConfigMap")
NAMESPACE = Kind("v1", "Namespace", False)
_ACCOUNT, _CLAIM = Kind("v1", "ServiceAccount"), Kind("v1", "PersistentVolumeClaim")
_PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", False)
_RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", False)
_STORAGE_CLASS = Kind("storage.k8s.io/v1", "StorageClass", False)
_CSI_DRIVER = Kind("storage.k8s.io/v1", "CSIDriver", False)
# Kubernetes creates these itself.
_BUILT_IN = {
    (NAMESPACE, "default"),
    (_ACCOUNT, "default"),
    (CONFIG_MAP, "kube-root-ca.crt"),
    (_PRIORITY_CLASS, "system-cluster-critical"),
    (_PRIORITY_CLASS, "system-node-critical"),
}


class Reference(NamedTuple):
    kind: Kind
    name: str
    key: str  # empty if the object only has to exist
    path: KeyPath
    is_dormant: bool = False
    is_for_pulls: bool = False  # the kubelet tries to pull without such a Secret


def references(workload: Workload) -> list[Reference]:
    """Returns each object or key once, unless it is optional or its name is not known yet."""
    cluster = workload.cluster
    found = [
        *_named(NAMESPACE, workload.root.at("metadata", "namespace")),
        *_named(SECRET, cluster.at("authOptions", "secretName"), "auth_token"),
        *_in_container(cluster.at("autoscalerOptions")),
        *_in_variables(cluster.at("gcsFaultToleranceOptions")),
    ]
    for group in workload.groups:
        found += (item._replace(is_dormant=is_dormant(group)) for item in _in_pod(group.pod))
    found += _in_pod(workload.body.at("submitterPodTemplate", "spec"))
    created = {(SECRET, workload.name)} if workload.asks_for_token else set()
    if workload.autoscales and not workload.kind.makes_cluster:
        created.add((_ACCOUNT, workload.name))
    distinct: dict[object, Reference] = {}
    for item in sorted(found, key=lambda item: item.is_dormant or item.is_for_pulls):
        if item[:2] not in _BUILT_IN | created:
            distinct.setdefault(item[:3], item)
    return list(distinct.values())


def is_dormant(group: Group) -> bool:
    """Whether a group can have no pods."""
    return group.spec.at("suspend").is_true or not group.max_replicas


def _named(kind: Kind, name: Located, key: str = "") -> Iterator[Reference]:
    if name.text and not placeholders_in(name.value):
        yield Reference(kind, name.text, "" if placeholders_in(key) else key, name.path)


def _selected(kind: Kind, selector: Located, field: str = "name") -> Iterator[Reference]:
    """Reads a selector of a whole object, of its `key`, or of the keys in its `items`."""
    optional = selector.at("optional")
    if not (optional.is_true or placeholders_in(optional.value)):
        for holder in selector.at("items").items or [selector]:
            yield from _named(kind, selector.at(field), holder.at("key").text)


def _in_variables(holder: Located) -> Iterator[Reference]:
    for source in holder.find_all("valueFrom"):
        yield from _selected(SECRET, source.at("secretKeyRef"))
        yield from _selected(CONFIG_MAP, source.at("configMapKeyRef"))


def _in_container(container: Located) -> Iterator[Reference]:
    yield from _in_variables(container.at("env"))
    for source in container.at("envFrom").items:
        yield from _selected(SECRET, source.at("secretRef"))
        yield from _selected(CONFIG_MAP, source.at("configMapRef"))


def _in_volume(volume: Located) -> Iterator[Reference]:
    yield from _selected(SECRET, volume.at("secret"), "secretName")
    yield from _selected(CONFIG_MAP, volume.at("configMap"))
    for source in volume.at("projected", "sources").items:
        yield from _selected(SECRET, source.at("secret"))
        yield from _selected(CONFIG_MAP, source.at("configMap"))
    yield from _named(_CLAIM, volume.at("persistentVolumeClaim", "claimName"))
    claim = volume.at("ephemeral", "volumeClaimTemplate", "spec")
    yield from _named(_STORAGE_CLASS, claim.at("storageClassName"))
    yield from _named(_CSI_DRIVER, volume.at("csi", "driver"))
    for selector in volume.find_all("secretRef", "nodePublishSecretRef"):
        yield from _selected(SECRET, selector)


def _in_pod(pod: Located) -> Iterator[Reference]:
    yield from _named(_ACCOUNT, pod.at("serviceAccountName") or pod.at("serviceAccount"))
    yield from _named(_PRIORITY_CLASS, pod.at("priorityClassName"))
    yield from _named(_RUNTIME_CLASS, pod.at("runtimeClassName"))
    for secret in pod.at("imagePullSecrets").items:
        yield from (item._replace(is_for_pulls=True) for item in _selected(SECRET, secret))
    for container in (*pod.at("initContainers").items, *pod.at("containers").items):
        yield from _in_container(container)
    for volume in pod.at("volumes").items:
        yield from _in_volume(volume)
