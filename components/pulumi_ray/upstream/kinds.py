"""KubeRay's kinds of workload, one row each.

Code asks a row what it needs to know, and never compares a kind's name. Where a stage has code of
its own for each kind, it lists that with `for_each_kind`, which fails if a row is left out.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.problems import Path
from pulumi_ray.upstream.volcano import PRIORITY_LABEL, QUEUE_LABEL

T = TypeVar("T")

GROUP = "ray.io"
API_VERSION = f"{GROUP}/v1"


@dataclass(frozen=True, kw_only=True)
class Kind:
    """No field has a default, so a new row must answer each."""

    name: str
    section: str  # of a stack file
    longest_name: int
    cluster_path: Path  # where its cluster's spec is
    current_cluster: str | None  # a JSONPath to the name of the cluster that it has made
    runs_once: bool  # it runs a command, which may borrow a cluster
    serves: bool  # it runs Serve, and KubeRay moves it to a new cluster by itself
    replace_paths: Callable[[Json], list[str]]  # the properties whose edits KubeRay ignores
    when_replaced: str  # for a reviewer

    @property
    def makes_cluster(self) -> bool:
        """If not, it is the cluster."""
        return self.current_cluster is not None

    def __str__(self) -> str:
        return self.name


# Read once, when a pod, the head's Service or the PodGroup is created.
_GANG = [f'metadata.labels["{label}"]' for label in (QUEUE_LABEL, PRIORITY_LABEL)]
_CLUSTER = (
    "authOptions enableInTreeAutoscaling gcsFaultToleranceOptions headGroupSpec "
    "headServiceAnnotations rayVersion tlsOptions"
)
_AUTOSCALER = (
    "args command env envFrom image imagePullPolicy resources securityContext version volumeMounts"
)
_WORKERS = "groupName labels numOfHosts rayStartParams resources template"


def _cluster_replace_paths(manifest: Json) -> list[str]:
    groups = len(dig(manifest, "spec", "workerGroupSpecs") or [])
    return [
        *_GANG,
        *(f"spec.{key}" for key in _CLUSTER.split()),
        *(f"spec.autoscalerOptions.{key}" for key in _AUTOSCALER.split()),
        *(f"spec.workerGroupSpecs[*].{key}" for key in _WORKERS.split()),
        # A removed group, whose pods KubeRay would leave running.
        f"spec.workerGroupSpecs[{groups}]" if groups else "spec.workerGroupSpecs",
    ]


CLUSTER = Kind(
    name="RayCluster",
    section="clusters",
    longest_name=53,
    cluster_path=("spec",),
    current_cluster=None,
    runs_once=False,
    serves=False,
    replace_paths=_cluster_replace_paths,
    when_replaced="What runs on it ends.",
)
JOB = Kind(
    name="RayJob",
    section="jobs",
    longest_name=47,
    cluster_path=("spec", "rayClusterSpec"),
    current_cluster="{.status.rayClusterName}",
    runs_once=True,
    serves=False,
    replace_paths=lambda _: ["spec", *_GANG],
    when_replaced="A run in progress ends.",
)
SERVICE = Kind(
    name="RayService",
    section="services",
    longest_name=47,
    cluster_path=("spec", "rayClusterConfig"),
    current_cluster="{.status.activeServiceStatus.rayClusterName}",
    runs_once=False,
    serves=True,
    replace_paths=lambda _: [],
    when_replaced="It is down until the new one is ready.",
)
KINDS = {kind.name: kind for kind in (CLUSTER, JOB, SERVICE)}
# It is judged as the RayJob that it makes, and is not deployed.
CRON_JOB = "RayCronJob"


def for_each_kind(entries: Mapping[Kind, T]) -> Mapping[Kind, T]:
    if odd := entries.keys() ^ KINDS.values():
        raise LookupError(f"this table and KINDS differ in {', '.join(sorted(map(str, odd)))}")
    return entries
