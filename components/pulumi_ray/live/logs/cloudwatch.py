"""The copies that a cluster on EC2 with `logs` has sent to CloudWatch Logs."""

import os
import re
import time
from typing import Any

import botocore.session

from pulumi_ray.core.errors import CommandError
from pulumi_ray.live.aws import CLIENT_CONFIG, explain_aws_errors
from pulumi_ray.live.logs import lines
from pulumi_ray.live.logs.lines import HEAD, Lines, Note, Request, decode
from pulumi_ray.live.logs.ray_files import job_file
from pulumi_ray.remote.shared import log_files

AUTOSCALER_FILE = "monitor.log"
_INSTANCE = "i-[0-9a-f]+"


@explain_aws_errors()
def default_client() -> Any:
    """Return a client for when no stack says how to log in."""
    session = botocore.session.Session()
    if not (region := os.environ.get("AWS_REGION") or session.get_config_variable("region")):
        raise CommandError("The log group's region is not known", "Set AWS_REGION.")
    return session.create_client("logs", region, config=CLIENT_CONFIG)


def setup_pattern(worker: str) -> str:
    """Return a regular expression for the setup logs of a group, of an instance, or of all."""
    is_instance = re.fullmatch(_INSTANCE, worker)
    group = ".+" if is_instance or not worker else re.escape(worker)
    return log_files.worker_setup(group, f"(?P<instance>{worker if is_instance else _INSTANCE})")


def read(client: Any, group: str, request: Request, head: str = "") -> Lines:
    """Read the stream that was written to last, of those that the request could mean."""
    subject, pattern = _wanted(request, head)
    with explain_aws_errors():
        pages = client.get_paginator("describe_log_streams").paginate(
            logGroupName=group, orderBy="LastEventTime", descending=True
        )
        names = pages.search("logStreams[].logStreamName")
        if not (stream := next((name for name in names if re.search(pattern, name)), None)):
            cause = f"The log group {group} has no log of {subject}"
            raise CommandError(cause, "It may have expired, or be from before `logs` was set.")
        yield Note(f"From CloudWatch: stream {stream} of log group {group}.")
        # Nothing here tells when a job has ended, and an earlier head writes no more.
        follows = request.follow and not request.is_for_work and stream.startswith(f"{head}_")
        position: dict[str, str] = {}
        while True:
            page = client.get_log_events(
                logGroupName=group, logStreamName=stream, startFromHead=True, **position
            )
            for event in page["events"]:
                yield from decode(event["message"].encode(errors="replace"))
            if page["nextForwardToken"] == position.get("nextToken"):
                if not follows:
                    break
                time.sleep(lines.POLL_SECONDS)
            position = {"nextToken": page["nextForwardToken"]}
    if request.follow:
        yield Note("That is all that CloudWatch has so far. This log cannot be followed there.")


def _wanted(request: Request, head: str) -> tuple[str, str]:
    """Return the log in words, and a regular expression for the names of its streams."""
    if request.autoscaler:
        return "the autoscaler", f"_logs_{re.escape(AUTOSCALER_FILE)}$"
    if request.setup == HEAD:
        return "the head's setup", f"^{head or _INSTANCE}_journal$"
    if request.setup is not None:
        subject = f"the setup of {request.setup or 'a worker'}"
        return subject, f"_logs_{setup_pattern(request.setup)}$"
    if not request.job:
        return "any job", f"_logs_{job_file('.+')}$"
    name = re.sub("[ :/]", "_", job_file(request.job))  # as the CloudWatch agent spells a path
    return f"the job {request.job}", f"_logs_{re.escape(name)}$"
