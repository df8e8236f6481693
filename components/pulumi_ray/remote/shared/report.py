"""The report that a head keeps in its bucket. `health` says what it means."""

import time
from typing import Literal, TypedDict

State = Literal["working", "ready", "failed"]

HEARTBEAT_SECONDS = 60
FULL_PERCENT = 95  # of a disk, from which Ray spills no objects
AUTOSCALE = "autoscale"  # the last step, at which a head stays
WRITE_TO_DISK = "write to the disk"  # it follows the other steps while the head's disk is full
SILENT_HEAD = "The head has stopped reporting. If that continues, reboot it."


class Failure(TypedDict):
    step: str
    detail: str  # the end of the output
    lacks_capacity: bool  # or EC2 throttles, so that waiting may be enough. Not so for a quota


class Group(TypedDict):
    min: int
    running: int
    outdated: int  # of those, how many have earlier settings
    step: str  # the step that one of its workers began last
    failure: Failure | None  # only a persistent one
    unproven: bool  # its `min` is 0, and no dry run of its launch has passed yet


class WorkerDisk(TypedDict):
    instance: str
    group: str


class Report(TypedDict):
    instance: str
    sha256: str | None  # of the cluster YAML that was tried last
    time: float
    state: State
    steps: list[str]  # since that file arrived. `state` is that of the last step
    detail: str
    groups: dict[str, Group]
    full_disks: list[WorkerDisk]


def is_about(report: Report, head: str, sha256: str) -> bool:
    """Return whether the report is from this head, and about this cluster YAML.

    The agent of 0.1.0 lists no steps. The current agent replaces it once it reads the new file.
    """
    return "steps" in report and report["instance"] == head and report["sha256"] in (sha256, None)


def is_silent(report: Report) -> bool:
    """Return whether a ready head has missed its heartbeats. A head sends none during a step."""
    return report["state"] == "ready" and time.time() - report["time"] > 5 * HEARTBEAT_SECONDS


def full_disks(report: Report) -> list[str]:
    return [
        f"The disk of the worker {disk['instance']} of group {disk['group']} is full, so its tasks "
        "cannot spill objects, and may fail to write files. Have jobs write less there, or raise "
        "the group's `disk_gib`."
        for disk in report.get("full_disks", [])
    ]


def outdated_workers(report: Report) -> list[str]:
    return [
        f"Group {name} has earlier settings on {count} of its {group['running']} workers. Each is "
        "replaced once it holds no task, actor, placement group or object."
        for name, group in report["groups"].items()
        if (count := group.get("outdated"))
    ]


def groups_below_min(report: Report) -> dict[str, Group]:
    """Return the groups below their `min` or unproven, but for those that AWS has no room for."""
    return {
        name: group
        for name, group in report["groups"].items()
        if (group["running"] < group["min"] or group.get("unproven"))
        and not (group["failure"] and group["failure"]["lacks_capacity"])
    }


def describe_progress(name: str, group: Group) -> str:
    if group.get("unproven"):
        return f"group {name} has yet to pass a dry run of its launch"
    step = f", and the next is at the step: {group['step']}" if group["step"] else ""
    return f"group {name} has {group['running']} of {group['min']} workers{step}"


def describe_head_failure(step: str, detail: str) -> str:
    return detail if step == WRITE_TO_DISK else f"The head failed at the step: {step}\n{detail}"


def describe_lost_head(head: str, state: str, region: str) -> str | None:
    """Say how to get back a head that is in this EC2 state. Return None if the head is up."""
    if state in ("stopping", "stopped"):
        start = f"aws ec2 start-instances --region {region} --instance-ids {head}"
        return f"The head {head} is stopped. To start it, run `{start}`."
    if state in ("shutting-down", "terminated"):
        return f"The head {head} is terminated. To launch a new one, run `pulumi up --refresh`."
    return None
