"""KubeRay's kinds of workload, one row each.

Code asks a row what it needs to know, and never compares a kind's name. Where a stage has code of
its own for each kind, it lists that with `for_each_kind`, which fails if a row is left out.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.upstream.volcano import PRIORITY_LABEL, QUEUE_LABEL

T = TypeVar("T")

GROUP = "ray.io"
API_VERSION = f"{GROUP}/v1"
ALPHA_API_VERSION = f"{GROUP}/v1alpha1"


@dataclass(frozen=True, kw_only=True)
class Kind:
    """No field has a default, so a new row must answer each."""

    name: str
    section: str  # of a stack file
    longest_name: int
    cluster_path: KeyPath  # where its cluster's spec is
    current_cluster: str | None  # a JSONPath to the name of the cluster that it has created
    runs_once: bool  # it runs a command, which may borrow a cluster
    is_scheduled: bool  # it creates a RayJob of its template at each of its times
    serves: bool  # it runs Serve, and KubeRay moves it to a new cluster by itself
    replace_paths: Callable[[Json], list[str]]  # the properties whose edits KubeRay ignores
    when_replaced: str  # for a reviewer

    @property
    def makes_cluster(self) -> bool:
        """Whether it creates a RayCluster. Otherwise it is one."""
        return self.current_cluster is not None

    @property
    def body_path(self) -> KeyPath:
        """The path to its fields. For a scheduled kind, to those of each run."""
        return self.cluster_path[:-1] or ("spec",)

    @property
    def component(self) -> str:
        """The type of the component that declares it."""
        return JOB.name if self.is_scheduled else self.name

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
    is_scheduled=False,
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
    is_scheduled=False,
    serves=False,
    replace_paths=lambda _: ["spec.rayClusterSpec", *_GANG],
    when_replaced="A run in progress ends.",
)
SERVICE = Kind(
    name="RayService",
    section="services",
    longest_name=47,
    cluster_path=("spec", "rayClusterConfig"),
    current_cluster="{.status.activeServiceStatus.rayClusterName}",
    runs_once=False,
    is_scheduled=False,
    serves=True,
    replace_paths=lambda _: [],
    when_replaced="It is down until the new one is ready.",
)
CRON_JOB = Kind(
    name="RayCronJob",
    section="jobs",
    longest_name=JOB.longest_name - 11,  # each job's name ends in a dash and the minute
    cluster_path=("spec", "jobTemplate", "rayClusterSpec"),
    current_cluster="{.items[-1:].status.rayClusterName}",  # among its jobs
    runs_once=True,
    is_scheduled=True,
    serves=False,
    # Edited in place, it would at once start a run for each of the new times since its last run.
    replace_paths=lambda _: ["spec.schedule", "spec.timeZone", "spec.suspend"],
    when_replaced="Its runs are deleted, and one in progress ends.",
)
KINDS = {kind.name: kind for kind in (CLUSTER, JOB, SERVICE, CRON_JOB)}
SECTIONS = tuple(dict.fromkeys(kind.section for kind in KINDS.values()))


def for_each_kind(entries: Mapping[Kind, T]) -> Mapping[Kind, T]:
    """Returns the table, after checking that it has an entry for every kind."""
    if differing := entries.keys() ^ KINDS.values():
        raise LookupError(
            f"This table and KINDS differ in {', '.join(sorted(map(str, differing)))}"
        )
    return entries
