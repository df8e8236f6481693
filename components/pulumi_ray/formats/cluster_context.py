"""What is known of the cluster that manifests are for: its KubeRay version and its queues."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from pulumi_ray.core.data import Json, dig
from pulumi_ray.formats.located import Located
from pulumi_ray.upstream import volcano


class ClusterContext(NamedTuple):
    """What is known of the Kubernetes cluster."""

    kuberay: str
    queues: Mapping[str, Located]
    volcano: bool | None = None  # None where only a manifest's own labels can tell

    @property
    def from_files(self) -> bool:
        """Whether the manifests come from files, which may hold only part of the cluster."""
        return self.volcano is None


class QueueReference(NamedTuple):
    """A place that names a queue."""

    name: Located
    declared: Collection[str]
    is_complete: bool  # whether a queue must be declared, or may exist all the same


def is_queue(document: object) -> bool:
    group = str(dig(document, "apiVersion")).partition("/")[0]
    return group == volcano.GROUP and dig(document, "kind") == "Queue"


def context_of_manifests(
    documents: Iterable[Json], kuberay: str, gangs: bool | None = None
) -> ClusterContext:
    queues = (Located(document) for document in documents if is_queue(document))
    by_name = {queue.at("metadata", "name").text: queue for queue in queues}
    return ClusterContext(kuberay, by_name, gangs)
