"""Waits until a cluster works as its cluster YAML says, or says why it does not."""

import contextlib
import json
import re
from typing import Any

import boto3
from botocore.exceptions import ClientError

from ..shared import bucket, fleet, report
from ..shared.report import Report
from .polling import polls

# For about this many polls, EC2 may not list an instance that it has launched.
_POLLS_UNTIL_LISTED = 10


class NotReady(Exception):
    pass


def wait_until_ready(
    cluster: str, head: str, sha256: str, with_workers: bool, context: Any
) -> None:
    s3, ec2 = boto3.client("s3"), boto3.client("ec2")
    advice = f"For the logs: aws ssm start-session --target {head}, then sudo journalctl -u 'ray-*'"
    doing: str | None = (
        "the head has not reported yet: it is booting or installing Ray, or has no way out"
    )
    for poll, _ in enumerate(polls(context)):
        # There is no report at first, and a new policy takes a moment to be known.
        with contextlib.suppress(ClientError):
            alive = {each["InstanceId"]: each for each in fleet.instances(ec2, cluster)}
            if head not in alive and poll < _POLLS_UNTIL_LISTED:
                continue
            state = fleet.state_of(alive[head]) if head in alive else "terminated"
            if lost := report.describe_lost_head(head, state, ec2.meta.region_name):
                raise NotReady(lost)
            if not (status := _report_of(s3, cluster, head)):
                if fault := _fault_on_console(ec2, head):
                    raise NotReady(f"{fault}\n{advice}")
            elif not report.is_about(status, head, sha256):
                doing = "the head has not picked up the current cluster YAML"
            elif fault := report.fatal_failure(status, with_workers):
                raise NotReady(f"{fault}\n{advice}")
            elif not (doing := _holdup(status, with_workers, list(alive.values()))):
                return
    raise NotReady(f"Not ready: {doing}. To wait on, run pulumi up again. {advice}")


def _report_of(s3: Any, cluster: str, head: str) -> Report | None:
    with contextlib.suppress(ClientError):
        status: Report = json.load(s3.get_object(Bucket=cluster, Key=bucket.STATUS)["Body"])
        return status if status["instance"] == head else None
    return None


def _holdup(status: Report, with_workers: bool, alive: list[fleet.Instance]) -> str | None:
    if status["state"] != "ready":
        return f"the head is at the step: {status['steps'][-1]}"
    if report.is_silent(status):
        return "the head has stopped reporting. Reboot it if that lasts"
    if outdated := [each["InstanceId"] for each in alive if fleet.is_outdated(each)]:
        return f"these workers are still ending: {', '.join(outdated[:10])}"
    short = report.groups_below_min(status) if with_workers else {}
    return "; ".join(report.describe_progress(*each) for each in short.items()) or None


def _fault_on_console(ec2: Any, head: str) -> str | None:
    """A failure from before the agent exists."""
    try:
        console = ec2.get_console_output(InstanceId=head, Latest=True)
    except ClientError:  # only Nitro instances have the latest
        console = ec2.get_console_output(InstanceId=head)
    lines = console.get("Output", "").splitlines()
    for index, line in reversed(list(enumerate(lines))):
        if failure := re.search("pulumi-ray: failed at step: (.*)", line):
            return report.describe_head_failure(
                failure[1], "\n".join(lines[max(index - 15, 0) : index])
            )
    return None
