"""What a head says of itself in its bucket, and what that means for `pulumi up`."""

import time
from typing import Literal, TypedDict

State = Literal["working", "ready", "failed"]

HEARTBEAT_SECONDS = 60
AUTOSCALE = "autoscale"  # the step that a head stays at
SILENT_HEAD = "The head has stopped reporting. Reboot it if that lasts."


class Failure(TypedDict):
    step: str
    detail: str  # the end of the output
    lacks_capacity: bool


class Group(TypedDict):
    min: int
    running: int
    step: str  # of the worker that last began one
    failure: Failure | None  # only one that keeps coming back


class Report(TypedDict):
    instance: str
    sha256: str | None  # of the cluster YAML that was tried last
    time: float
    state: State
    steps: list[str]  # since that file came. The state is that of the last one
    detail: str
    groups: dict[str, Group]


def is_about(report: Report, head: str, sha256: str) -> bool:
    """The agent of 0.1.0 lists no steps. It makes way for this one once it meets the file."""
    return "steps" in report and report["instance"] == head and report["sha256"] in (sha256, None)


def is_silent(report: Report) -> bool:
    """A head that is busy with a step has no heartbeat."""
    return report["state"] == "ready" and time.time() - report["time"] > 5 * HEARTBEAT_SECONDS


def fatal_failure(report: Report, with_workers: bool) -> str | None:
    """What fails an update."""
    if report["state"] == "failed":
        return describe_head_failure(report["steps"][-1], report["detail"])
    short = groups_below_min(report) if with_workers else {}
    return next(iter(_failures(short)), None)


def tolerated_failures(report: Report, with_workers: bool) -> list[str]:
    """The failures that are no `fault`."""
    short = groups_below_min(report) if with_workers else {}
    return _failures({name: each for name, each in report["groups"].items() if name not in short})


def groups_below_min(report: Report) -> dict[str, Group]:
    """The groups below their `min`, but for those that AWS has no capacity for."""
    return {
        name: group
        for name, group in report["groups"].items()
        if group["running"] < group["min"]
        and not (group["failure"] and group["failure"]["lacks_capacity"])
    }


def describe_progress(name: str, group: Group) -> str:
    step = f", the next is at the step: {group['step']}" if group["step"] else ""
    return f"group {name} has {group['running']} of {group['min']} workers{step}"


def describe_head_failure(step: str, detail: str) -> str:
    return f"The head failed at the step: {step}\n{detail}"


def describe_lost_head(head: str, state: str, region: str) -> str | None:
    """What to do about a head in this state of EC2's, unless it is up."""
    if state in ("stopping", "stopped"):
        start = f"aws ec2 start-instances --region {region} --instance-ids {head}"
        return f"The head {head} is stopped. To start it: {start}"
    if state in ("shutting-down", "terminated"):
        return f"The head {head} is terminated. To launch a new one: pulumi up --refresh"
    return None


def _failures(groups: dict[str, Group]) -> list[str]:
    return [
        f"Workers of group {name} keep failing at the step: {failure['step']}\n{failure['detail']}"
        for name, group in groups.items()
        if (failure := group["failure"])
    ]
