"""Keeps the agent and the Lambda fit for the next `pulumi up`."""

import os
import sys

from botocore.exceptions import BotoCoreError, ClientError

from ..shared.bucket import AGENT
from .host import Host, write_privately
from .status import log


def become_newest_agent(host: Host) -> None:
    """Returns only if this is the newest. Ray has units of its own, and runs on."""
    newest = host.client("s3").get_object(Bucket=host.cluster, Key=AGENT)["Body"].read()
    if newest != host.agent.read_bytes():
        log("take the new agent")
        write_privately(host.agent, newest)
        os.execv(sys.executable, [sys.executable, str(host.agent)])


def wake_lambda(host: Host, function: str) -> None:
    """AWS deactivates a function that is idle for weeks, and its next invocation then fails."""
    try:
        host.client("lambda").invoke(FunctionName=function, InvocationType="Event", Payload=b"{}")
    except (BotoCoreError, ClientError) as error:
        log(f"cannot keep the Lambda active: {error}")
