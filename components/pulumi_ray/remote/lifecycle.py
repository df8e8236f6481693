"""The Lambda of an EC2 cluster. It generates the token, waits for the head and terminates workers.

A Lambda runs with the stack's own AWS provider and on a plain `pulumi destroy`, which neither a
dynamic provider nor a resource hook does.
"""

import json
import re
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import boto3
from botocore.exceptions import ClientError

from .shared import bucket, fleet, health, report
from .shared.errors import NotReadyError
from .shared.facts import Facts
from .shared.report import Report

POLL_SECONDS = 2
_POLLS_UNTIL_ALLOWED = 30
# For about this many polls, EC2 may not list an instance that it has launched.
_POLLS_UNTIL_LISTED = 10
# The last part of the Lambda's 15 minutes. The longest `drain_seconds` is over by then.
_SECONDS_TO_TERMINATE = 240


def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    """Act on an invocation. Any other event, such as the daily one, keeps the function active."""
    if parameter := event.get("generate_token"):
        _generate_token(parameter, context)
    match event:
        case {"action": "edit"}:
            return {"time": time.time()}
        case {"action": "ready", "cluster": cluster, "head": head, "sha256": sha256}:
            _wait_until_ready(cluster, head, sha256, event.get("with_workers", True), context)
        case {"action": "suspend", "cluster": cluster}:
            _terminate_all(cluster, "up", context)
        case {"action": "subnet", "tf": {"action": "create"}}:
            _open_subnet(event["cluster"], event["subnet"], context)
        case {"action": "subnet", "tf": {"action": "delete"}}:
            _empty_subnet(event["cluster"], event["subnet"], context)
        case {"action": "workers", "tf": {"action": "update"}, "owns_subnets": False}:
            _keep_subnets_open(event["cluster"], context)
        case {"action": "workers", "tf": {"action": "delete"}}:
            _terminate_all(event["cluster"], "destroy", context)
            if event["token_parameter"] != event.get("named_token"):
                _delete_token(event["token_parameter"])
    return {}


def _polls(context: Any) -> Iterator[float]:
    """Yield the seconds that the Lambda has left, once for each poll, until few are left."""
    while (seconds_left := context.get_remaining_time_in_millis() / 1000) > 30:
        yield seconds_left
        time.sleep(POLL_SECONDS)


def retry_until_allowed(context: Any, call: Callable[..., object], **parameters: object) -> None:
    """Retry a call to AWS, since a policy that this update wrote takes a moment to apply."""
    for poll, _ in enumerate(_polls(context)):
        try:
            call(**parameters)
        except ClientError:
            if poll >= _POLLS_UNTIL_ALLOWED:
                raise
        else:
            return


def _generate_token(parameter: str, context: Any) -> None:
    """Create Ray's token if it is missing. So no node may write it, and no state holds it."""
    ssm = boto3.client("ssm")

    def put() -> None:
        with suppress(ssm.exceptions.ParameterAlreadyExists):
            ssm.put_parameter(Name=parameter, Value=secrets.token_hex(32), Type="SecureString")

    retry_until_allowed(context, put)


def _delete_token(parameter: str) -> None:
    ssm = boto3.client("ssm")
    with suppress(ssm.exceptions.ParameterNotFound):
        ssm.delete_parameter(Name=parameter)


def _wait_until_ready(
    cluster: str, head: str, sha256: str, with_workers: bool, context: Any
) -> None:
    """Wait until the cluster works as its cluster YAML says, or raise with the reason."""
    s3, ec2 = boto3.client("s3"), boto3.client("ec2")
    advice = f"For the logs: aws ssm start-session --target {head}, then sudo journalctl -u 'ray-*'"
    pending: str | None = (
        "the head has not reported yet. It is booting or installing Ray, or cannot reach the "
        "internet"
    )
    for poll, _ in enumerate(_polls(context)):
        # There is no report at first, and a new policy takes a moment to apply.
        with suppress(ClientError):
            alive = {node["InstanceId"]: node for node in fleet.instances(ec2, cluster)}
            if head not in alive and poll < _POLLS_UNTIL_LISTED:
                continue
            state = fleet.state_of(alive[head]) if head in alive else "terminated"
            if lost := report.describe_lost_head(head, state, ec2.meta.region_name):
                raise NotReadyError(lost)
            if not (status := _read_report(s3, cluster, head)):
                if failure := _failure_on_console(ec2, head):
                    raise NotReadyError(f"{failure}\n{advice}")
            elif not report.is_about(status, head, sha256):
                pending = "the head has not picked up the current cluster YAML"
            elif failure := _fatal_failure(status, with_workers):
                raise NotReadyError(f"{failure}\n{advice}")
            elif not (pending := _pending_reason(status, with_workers, list(alive.values()))):
                return
    raise NotReadyError(
        f"The cluster is not ready: {pending}. To keep waiting, run pulumi up again. {advice}"
    )


def _read_report(s3: Any, cluster: str, head: str) -> Report | None:
    with suppress(ClientError):
        status: Report = json.load(s3.get_object(Bucket=cluster, Key=bucket.STATUS)["Body"])
        return status if status["instance"] == head else None
    return None


def _fatal_failure(status: Report, with_workers: bool) -> str | None:
    """A silent head is waited for, since it may just have been started again."""
    found = health.findings(Facts(report=status, is_awaited=with_workers))
    errors = (item for item in found if item.level == "error" and item.subject != "heartbeat")
    return next(map(str, errors), None)


def _pending_reason(status: Report, with_workers: bool, alive: list[fleet.Instance]) -> str | None:
    if status["state"] != "ready":
        return f"the head is at the step: {status['steps'][-1]}"
    if report.is_silent(status):
        return "the head has stopped reporting. If that continues, reboot it"
    if outdated := [node["InstanceId"] for node in alive if fleet.is_outdated(node)]:
        return f"these workers are not terminated yet: {', '.join(outdated[:10])}"
    awaited = report.groups_below_min(status) if with_workers else {}
    progress = (report.describe_progress(name, group) for name, group in awaited.items())
    return "; ".join(progress) or None


def _failure_on_console(ec2: Any, head: str) -> str | None:
    """Describe a failure from before the agent starts, which boot.sh writes to the console."""
    try:
        console = ec2.get_console_output(InstanceId=head, Latest=True)
    except ClientError:  # only Nitro instances support `Latest`
        console = ec2.get_console_output(InstanceId=head)
    lines = console.get("Output", "").splitlines()
    for index, line in reversed(list(enumerate(lines))):
        if failure := re.search("pulumi-ray: failed at step: (.*)", line):
            output = "\n".join(lines[max(index - 15, 0) : index])
            return report.describe_head_failure(failure[1], output)
    return None


def _terminate_all(cluster: str, command: str, context: Any) -> None:
    """Terminate every instance and wait for that, since AWS deletes nothing that one still uses."""
    ec2 = boto3.client("ec2")
    for _ in _polls(context):
        if not (remaining := fleet.instances(ec2, cluster)):
            return
        fleet.terminate(ec2, remaining)
    raise TimeoutError(f"Some workers are still shutting down. Run pulumi {command} again.")


def _empty_subnet(cluster: str, subnet: str, context: Any) -> None:
    """Close a subnet, and wait while the head drains the workers in it.

    Workers without a head have no work, so they are terminated at once.
    """
    s3, ec2 = boto3.client("s3"), boto3.client("ec2")
    with suppress(ClientError):
        s3.head_object(Bucket=cluster, Key=bucket.NONE_CLOSED)
        return
    with suppress(s3.exceptions.NoSuchBucket):
        s3.put_object(Bucket=cluster, Key=bucket.closed_subnet_key(subnet))
    for poll, seconds_left in enumerate(_polls(context)):
        has_head = "running" in map(fleet.state_of, fleet.instances(ec2, cluster, "head"))
        workers = fleet.instances(ec2, cluster, "worker")
        inside = [worker for worker in workers if worker.get("SubnetId") == subnet]
        if not inside and (poll > 1 or not has_head):  # a launch may have been in progress
            return
        if has_head and seconds_left > _SECONDS_TO_TERMINATE:
            fleet.mark_outdated(ec2, inside)
        else:
            fleet.terminate(ec2, inside)
    raise TimeoutError(f"Some workers in {subnet} are still shutting down. Run pulumi up again.")


def _open_subnet(cluster: str, subnet: str, context: Any) -> None:
    """Allow workers in a subnet. An interrupted update may have closed it, to replace it."""
    for key in (bucket.closed_subnet_key(subnet), bucket.NONE_CLOSED):
        retry_until_allowed(context, boto3.client("s3").delete_object, Bucket=cluster, Key=key)


def _keep_subnets_open(cluster: str, context: Any) -> None:
    """Disable `_empty_subnet`. A cluster whose subnets are now `existing` may use the same ones."""
    s3 = boto3.client("s3")
    retry_until_allowed(context, s3.put_object, Bucket=cluster, Key=bucket.NONE_CLOSED)
