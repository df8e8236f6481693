"""Ends workers, and returns once they are gone: AWS deletes nothing that one of them uses."""

import contextlib
from typing import Any

import boto3
from botocore.exceptions import ClientError

from ..shared import bucket, fleet
from .polling import once_allowed, polls

# Of the Lambda's 15 minutes. The longest `drain_seconds` is over by then.
_LAST_SECONDS = 240


def end_all(cluster: str, command: str, context: Any) -> None:
    ec2 = boto3.client("ec2")
    for _ in polls(context):
        if not (left := fleet.instances(ec2, cluster)):
            return
        fleet.terminate(ec2, left)
    raise TimeoutError(f"Some workers are still shutting down. Run pulumi {command} again.")


def empty_subnet(cluster: str, subnet: str, context: Any) -> None:
    """The head drains the workers. Without a head they have no work, and end at once."""
    s3, ec2 = boto3.client("s3"), boto3.client("ec2")
    with contextlib.suppress(ClientError):
        s3.head_object(Bucket=cluster, Key=bucket.NONE_CLOSED)
        return
    with contextlib.suppress(s3.exceptions.NoSuchBucket):
        s3.put_object(Bucket=cluster, Key=bucket.closed_subnet_key(subnet))
    for poll, seconds_left in enumerate(polls(context)):
        has_head = "running" in map(fleet.state_of, fleet.instances(ec2, cluster, "head"))
        workers = fleet.instances(ec2, cluster, "worker")
        inside = [each for each in workers if each.get("SubnetId") == subnet]
        if not inside and (poll > 1 or not has_head):  # a launch may have been under way
            return
        if has_head and seconds_left > _LAST_SECONDS:
            fleet.mark_outdated(ec2, inside)
        else:
            fleet.terminate(ec2, inside)
    raise TimeoutError(f"Some workers in {subnet} are still shutting down. Run pulumi up again.")


def open_subnet(cluster: str, subnet: str, context: Any) -> None:
    """It is closed if an update that was to replace it got no further."""
    for key in (bucket.closed_subnet_key(subnet), bucket.NONE_CLOSED):
        once_allowed(context, boto3.client("s3").delete_object, Bucket=cluster, Key=key)


def leave_subnets_open(cluster: str, context: Any) -> None:
    """A cluster that now names its subnets as `existing` may have named the very same ones."""
    once_allowed(context, boto3.client("s3").put_object, Bucket=cluster, Key=bucket.NONE_CLOSED)
