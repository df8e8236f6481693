"""The Lambda of an EC2 cluster. It waits for the head, and ends the workers at destroy.

A Lambda runs with the stack's own AWS provider and on a plain `pulumi destroy`, which neither a
dynamic provider nor a resource hook does.
"""

import contextlib
import json
import re
import time
from collections.abc import Iterator
from typing import Any

import boto3
from botocore.exceptions import ClientError

Json = dict[str, Any]

ALIVE = ["pending", "running", "shutting-down", "stopping", "stopped"]
POLL_SECONDS = 2


class HeadNotReady(Exception):
    pass


def handler(event: Json, context: Any) -> Json:
    if event["action"] == "ready":
        wait_for_head(event["cluster"], event["head"], event["sha256"], context)
    elif event["tf"]["action"] == "delete":
        end_workers(event["cluster"], context)
        ssm = boto3.client("ssm")
        with contextlib.suppress(ssm.exceptions.ParameterNotFound):
            ssm.delete_parameter(Name=event["token_parameter"])
    return {}


def polls(context: Any) -> Iterator[None]:
    while context.get_remaining_time_in_millis() > 30_000:
        yield
        time.sleep(POLL_SECONDS)


def wait_for_head(cluster: str, head: str, sha256: str, context: Any) -> None:
    """Return once this head runs this cluster YAML."""
    s3, ec2 = boto3.client("s3"), boto3.client("ec2")
    advice = f"For its log: aws ssm start-session --target {head}, then sudo journalctl -u 'ray-*'"
    doing = "it has not reported yet, so it is booting or installing Ray, or has no way out"
    for _ in polls(context):
        status: Json = {}
        # Nothing is there at first, and a new instance or policy takes a moment to be known.
        with contextlib.suppress(ClientError):
            status = json.load(s3.get_object(Bucket=cluster, Key="status.json")["Body"])
        with contextlib.suppress(ClientError):
            (reservation,) = ec2.describe_instances(InstanceIds=[head])["Reservations"]
            if (state := reservation["Instances"][0]["State"]["Name"]) not in ALIVE[:2]:
                raise HeadNotReady(f"The head {head} is {state}. Start it, or run pulumi refresh.")
        if status.get("instance") != head:
            with contextlib.suppress(ClientError):
                status = status_on_console(ec2, head)
        if status.get("sha256") not in (sha256, None):
            doing = "it has not picked up the current cluster YAML"
        elif status.get("state") == "ready":
            return
        elif status.get("state") == "failed":
            step, detail = status["step"], status["detail"]
            raise HeadNotReady(f"The head failed at the step: {step}\n{detail}\n{advice}")
        elif status:
            doing = f"it is at the step: {status['step']}"
    raise HeadNotReady(f"The head is not ready: {doing}. To wait on, run pulumi up again. {advice}")


def status_on_console(ec2: Any, head: str) -> Json:
    """A failure from before the agent exists."""
    try:
        console = ec2.get_console_output(InstanceId=head, Latest=True)
    except ClientError:  # only Nitro instances have the latest
        console = ec2.get_console_output(InstanceId=head)
    lines = console.get("Output", "").splitlines()
    for index, line in reversed(list(enumerate(lines))):
        if failure := re.search("pulumi-ray: failed at step: (.*)", line):
            detail = "\n".join(lines[max(index - 15, 0) : index])
            return {"state": "failed", "step": failure[1], "detail": detail}
    return {}


def end_workers(cluster: str, context: Any) -> None:
    """Return once they are gone, since their security groups cannot be deleted before."""
    ec2 = boto3.client("ec2")
    filters = [
        {"Name": "tag:ray-cluster-name", "Values": [cluster]},
        {"Name": "instance-state-name", "Values": ALIVE},
    ]
    for _ in polls(context):
        pages = ec2.get_paginator("describe_instances").paginate(Filters=filters)
        instances = list(pages.search("Reservations[].Instances[]"))
        if not instances:
            return
        ids = [each["InstanceId"] for each in instances if each["State"]["Name"] != "shutting-down"]
        if ids:
            ec2.terminate_instances(InstanceIds=ids[:500])
    raise TimeoutError("Some workers are still shutting down. Run pulumi destroy again.")
