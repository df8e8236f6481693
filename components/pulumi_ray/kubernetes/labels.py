"""The labels by which a workload's objects and pods are known."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import ABSENT, DeferredEntry, DeferredText
from pulumi_ray.formats.located import Located
from pulumi_ray.upstream.kinds import KINDS, Kind
from pulumi_ray.upstream.names import LABEL_KEY, LABEL_VALUE
from pulumi_ray.upstream.volcano import PRIORITY_LABEL, QUEUE_LABEL

if TYPE_CHECKING:  # the workload's settings import the features, which import this
    from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec

# KubeRay's own labels hold the name of a cluster, which changes for jobs and services.
WORKLOAD = "pulumi-ray/workload"
# KubeRay reads these on a workload when it creates a gang, and ignores later edits.
GANG = (QUEUE_LABEL, PRIORITY_LABEL)
OURS = (*GANG, WORKLOAD)
# On the Lease that says which stack owns a thing.
CLAIM = "pulumi-ray/claim"
# On a chart's CRDs, and on the ConfigMap in which release 0.2.0 listed its objects.
INSTALLATION = "pulumi-ray/installation"
KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
# On a pod, these belong to KubeRay's Services, to a scheduler or to us, and no tag may change them.
_RESERVED_ON_PODS = re.compile(
    r"app\.kubernetes\.io/(name|created-by)"
    r"|(.*\.)?(ray\.io|volcano\.sh|kueue\.x-k8s\.io|pulumi-ray)/.*"
)


def selector(name: str, spec: WorkloadSpec) -> dict[str, str]:
    """Returns the label of every pod of a workload, its submitter too."""
    return {WORKLOAD: f"{_prefix(spec.kind)}.{name}"}


class Owner(NamedTuple):
    kind: Kind | None
    namespace: str
    name: str


def owner(document: object) -> Owner | None:
    """Returns the workload that an object of ours is, or belongs to."""
    metadata = Located(document).at("metadata")
    prefix, _, name = metadata.at("labels", WORKLOAD).text.partition(".")
    kind = next((kind for kind in KINDS.values() if _prefix(kind) == prefix), None)
    return Owner(kind, metadata.at("namespace").text, name) if prefix or name else None


def _prefix(kind: Kind) -> str:
    return kind.name.removeprefix("Ray").lower()


def from_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """Returns the tags that are valid labels."""
    return {
        key: DeferredEntry(value, _as_label, value) if isinstance(value, DeferredText) else value
        for key, value in tags.items()
        if re.fullmatch(LABEL_KEY, key, re.ASCII)
        and (isinstance(value, DeferredText) or _as_label(value) is not ABSENT)
    }


def pod_labels_from_tags(tags: Mapping[str, str]) -> dict[str, str]:
    valid = from_tags(tags)
    return {key: value for key, value in valid.items() if not _RESERVED_ON_PODS.fullmatch(key)}


def _as_label(value: str) -> object:
    return value if re.fullmatch(LABEL_VALUE, value, re.ASCII) else ABSENT


def metadata(name: str, spec: WorkloadSpec, suffix: str = "", more: Json | None = None) -> Json:
    """Returns the metadata of a workload, or with a suffix of an object that belongs to it."""
    labels = from_tags(spec.tags) | selector(name, spec) | (more or {})
    return {"name": name + suffix, "namespace": spec.namespace, "labels": labels}
