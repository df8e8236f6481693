"""What can be known of a cluster, on either platform. `health` says what it means."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from .demand import Bundle, Resources
from .report import Report


@dataclass(frozen=True)
class Group:
    """A worker group, as its platform has it."""

    running: int
    starting: int
    min: int
    max: int | None
    resources: Resources | None = None  # of each worker. None if they cannot be told
    labels: Mapping[str, str] = field(default_factory=dict)
    fixed_size: int | None = None  # if nothing scales it


@dataclass(frozen=True)
class Node:
    """A node that Ray has, or has had."""

    name: str  # of its instance or its pod. For a dead one, its address
    group: str
    resources: Resources
    labels: Mapping[str, str]
    started: float
    is_head: bool = False
    died: float = 0
    death: Literal["", "idle", "stopped", "unexpected"] = ""
    reason: str = ""  # for its death
    disk_percent: float = 0  # of its fullest disk
    held_by: str = ""  # what an ended job has left on it, if it runs no task


@dataclass(frozen=True)
class Demand:
    """Work that has no node yet."""

    what: str  # as in "the task train of the job nightly"
    bundles: tuple[Bundle, ...]
    strategy: str = ""  # of a placement group
    since: float = 0  # if it is known
    is_queued: bool = True  # otherwise it may have a node already, and be starting


class Loss(NamedTuple):
    """A worker's end, as its platform tells it. Ray forgets which instance a dead node was."""

    group: str
    worker: str
    reason: str


class Obstacle(NamedTuple):
    """The most telling reason why a pod does not run."""

    kind: Literal["progress", "no room", "stuck", "broken"]  # only progress ends by itself
    cause: str
    fix: str = ""
    output: str = ""


class Run(NamedTuple):
    """A finished run of a job."""

    name: str
    failure: str  # empty after a success


class Application(NamedTuple):
    status: str
    message: str


@dataclass
class Workload:
    """An object of KubeRay's."""

    kind: str
    is_job: bool = False
    is_scheduled: bool = False
    missing_from: str = ""  # the cluster, if it is not there
    is_suspended: bool = False
    held_by: str = ""  # whoever has suspended it, unless the stack has
    is_ready: bool = True  # its head, and the endpoint of a service
    obstacle: Obstacle | None = None
    runs: list[Run] = field(default_factory=list)  # the newest first


@dataclass
class Facts:
    """Whoever asks fills in what they can see, and leaves the rest."""

    name: str = "NAME"  # as the commands know it
    now: float = field(default_factory=time.time)
    is_awaited: bool = True  # on EC2 that is `wait_for_workers`, and elsewhere a ready timeout
    groups: dict[str, Group] = field(default_factory=dict)
    losses: list[Loss] = field(default_factory=list)
    applications: dict[str, Application] = field(default_factory=dict)

    # On EC2.
    report: Report | None = None
    lost_head: str | None = None  # what has become of it, and what to do
    booting_since: float = 0  # until its first report

    # On Kubernetes.
    workload: Workload | None = None

    # From Ray's dashboard.
    dashboard_error: str = ""
    nodes: list[Node] = field(default_factory=list)
    demands: list[Demand] = field(default_factory=list)
    requested: str = ""  # by `request_resources`
    unread: list[str] = field(default_factory=list)  # what could not be read, and why
