"""Health checks: whether Ray's processes answer, and whether the autoscaler's rounds succeed."""

import http.client
import json
import time
import urllib.error
import urllib.request
from typing import NamedTuple

from ..shared.errors import StepError
from ..shared.report import Group
from . import system
from .host import Host, write_privately
from .metadata import Metadata

UNIT_OF = {
    "gcs": system.NODE_UNIT,
    "raylet": system.NODE_UNIT,
    "autoscaler": system.AUTOSCALER_UNIT,
}
_ROUND_FILE = "rounds.json"
# A round takes seconds, unless EC2 is throttling.
_MAX_ROUND_SECONDS = 180


class Round(NamedTuple):
    """What the autoscaler writes after each round, for the agent.

    After an upgrade the writer is older than the reader, so the fields must keep their names.
    """

    ended: float = 0  # the time
    worked: bool = False  # whether any round has succeeded
    error: str | None = None  # only a persistent one
    groups: dict[str, Group] = {}

    @property
    def is_healthy(self) -> bool:
        return self.worked and not self.error and time.time() - self.ended < _MAX_ROUND_SECONDS


def write_last_round(host: Host, outcome: Round) -> None:
    write_privately(host.ray_home / _ROUND_FILE, json.dumps(outcome._asdict()).encode())


def read_last_round(host: Host) -> Round:
    file = host.ray_home / _ROUND_FILE
    return Round(**json.loads(file.read_bytes())) if file.exists() else Round()


def clear_last_round(host: Host) -> None:
    (host.ray_home / _ROUND_FILE).unlink(missing_ok=True)


def is_healthy(host: Host, metadata: Metadata, process: str) -> bool:
    if process == "autoscaler" and not read_last_round(host).is_healthy:
        return False
    endpoint = metadata["health"][process]
    url = f"http://{host.address}:{endpoint['port']}{endpoint['path']}"
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        without_proxy.open(url, timeout=metadata["checks"]["timeout_seconds"]).close()
    except urllib.error.HTTPError as error:
        return error.code == 401  # metrics need the token, and only a live process says so
    except (OSError, http.client.HTTPException):
        return False
    return True


def wait_until_healthy(host: Host, metadata: Metadata, process: str, deadline: float) -> None:
    """Wait for a process. Fail early if its unit keeps dying, or the rounds keep failing."""
    unit = UNIT_OF[process]
    max_restarts = system.restart_count(unit) + 2
    while not is_healthy(host, metadata, process):
        if process == "autoscaler" and (error := read_last_round(host).error):
            raise StepError(error)
        if time.monotonic() > deadline or system.restart_count(unit) > max_restarts:
            raise StepError(f"{unit} does not come up:\n{system.journal_tail(unit)}")
        time.sleep(0.5)
