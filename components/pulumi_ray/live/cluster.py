"""What the commands need of a cluster, on either platform."""

from dataclasses import dataclass, field
from typing import Literal, Protocol, TypedDict

from pulumi_ray.core.data import Json
from pulumi_ray.live.programs import Command
from pulumi_ray.remote.shared import health
from pulumi_ray.remote.shared.facts import Facts, Loss

Autoscaler = Literal["working", "failing", "off", "unknown"]

FINISHED = ("SUCCEEDED", "FAILED", "STOPPED")  # the last statuses of a job in Ray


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
    facts: Facts = field(default_factory=Facts)
    jobs: list[Job] = field(default_factory=list)
    services: list[Service] = field(default_factory=list)

    def as_json(self) -> Json:
        found = health.findings(self.facts)
        return {
            "healthy": health.is_healthy(found),
            "head": self.head,
            "autoscaler": self.autoscaler,
            "groups": {
                name: {key: getattr(group, key) for key in ("running", "starting", "min", "max")}
                for name, group in self.facts.groups.items()
            },
            "jobs": self.jobs,
            "services": self.services,
            "faults": [str(finding) for finding in found if finding.level != "note"],
            "notes": [str(finding) for finding in found if finding.level == "note"],
        }


class Cluster(Protocol):
    """Each method may raise a `PulumiRayError`."""

    def status(self) -> Status:
        """Return as much of the status as is known without the dashboard."""

    def lost_workers(self) -> list[Loss]:
        """Return the workers that the platform has lately seen end for a reason of its own."""

    def token(self) -> str | None: ...

    def forward_command(self, local_port: int) -> Command: ...

    def shell_command(self) -> Command: ...
