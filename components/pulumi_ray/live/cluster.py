"""What the commands need of a cluster, on either platform."""

from dataclasses import asdict, dataclass, field
from typing import Literal, Protocol, TypedDict

from pulumi_ray.core.data import Json
from pulumi_ray.live.programs import Command

Autoscaler = Literal["working", "failing", "off", "unknown"]


class Workers(TypedDict):
    running: int
    starting: int
    min: int
    max: int | None


class Job(TypedDict):
    id: str
    status: str
    entrypoint: str
    message: str  # of a failure, with the end of the job's output


class Service(TypedDict):
    name: str
    status: str
    message: str


@dataclass
class Status:
    head: Literal["running", "starting", "failed", "lost", "suspended", "none"]
    autoscaler: Autoscaler = "off"
    groups: dict[str, Workers] = field(default_factory=dict)
    jobs: list[Job] = field(default_factory=list)
    services: list[Service] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # each makes it unhealthy
    notes: list[str] = field(default_factory=list)
    # The name and the status of the Serve application that `faults` already describes.
    reported_service: tuple[str, str] | None = None

    def as_json(self) -> Json:
        fields = {key: value for key, value in asdict(self).items() if key != "reported_service"}
        return {"healthy": not self.faults, **fields}


class Cluster(Protocol):
    """Each method may raise a `PulumiRayError`."""

    def status(self) -> Status:
        """Return as much of the status as is known without the dashboard."""

    def token(self) -> str | None: ...

    def forward_command(self, local_port: int) -> Command: ...

    def shell_command(self) -> Command: ...
