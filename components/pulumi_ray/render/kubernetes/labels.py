"""The labels by which a workload's objects and pods are known."""

import re
from collections.abc import Mapping

from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import Late
from pulumi_ray.spec.kubernetes.workloads import WorkloadSpec
from pulumi_ray.upstream.names import LABEL_KEY, LABEL_VALUE
from pulumi_ray.upstream.volcano import PRIORITY_LABEL, QUEUE_LABEL

# KubeRay's own labels hold the name of a cluster, which changes for jobs and services.
WORKLOAD = "pulumi-ray/workload"
OURS = (QUEUE_LABEL, PRIORITY_LABEL, WORKLOAD)
# On the list of a chart's objects.
INSTALLATION = "pulumi-ray/installation"


def selector(name: str, spec: WorkloadSpec) -> dict[str, str]:
    """Matches every pod of a workload, its submitter too."""
    return {WORKLOAD: f"{spec.kind.removeprefix('Ray').lower()}.{name}"}


def from_tags(tags: Mapping[str, str]) -> dict[str, str]:
    """The tags that are valid labels."""
    return {
        key: value
        for key, value in tags.items()
        if re.fullmatch(LABEL_KEY, key, re.ASCII)
        and not isinstance(value, Late)
        and re.fullmatch(LABEL_VALUE, value, re.ASCII)
    }


def metadata(name: str, spec: WorkloadSpec, suffix: str = "", more: Json | None = None) -> Json:
    """The metadata of a workload, or with a suffix of an object that belongs to it."""
    labels = from_tags(spec.tags) | selector(name, spec) | (more or {})
    return {"name": name + suffix, "namespace": spec.namespace, "labels": labels}
