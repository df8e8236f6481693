"""Replaces the running agent with the one in the bucket."""

import os
import sys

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
