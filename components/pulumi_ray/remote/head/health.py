"""Whether Ray's processes answer, and the autoscaler does its work."""

import http.client
import time
import urllib.error
import urllib.request

from . import rounds, systemd
from .host import Host
from .metadata import Metadata
from .status import StepFailed

UNIT_OF = {"gcs": systemd.NODE, "raylet": systemd.NODE, "autoscaler": systemd.AUTOSCALER}


def is_healthy(host: Host, metadata: Metadata, part: str) -> bool:
    return (part != "autoscaler" or rounds.read(host).are_working) and _answers(
        host, metadata, part
    )


def _answers(host: Host, metadata: Metadata, part: str) -> bool:
    endpoint = metadata["health"][part]
    url = f"http://{host.address}:{endpoint['port']}{endpoint['path']}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(url, timeout=metadata["checks"]["timeout_seconds"]).close()
    except urllib.error.HTTPError as error:
        return error.code == 401  # metrics want the token, and only a live process says so
    except (OSError, http.client.HTTPException):
        return False
    return True


def wait_for(host: Host, metadata: Metadata, part: str, deadline: float) -> None:
    """Fails early if the unit keeps dying, or the autoscaler's rounds keep failing."""
    unit = UNIT_OF[part]
    allowed = systemd.restarts(unit) + 2
    while not is_healthy(host, metadata, part):
        if part == "autoscaler" and (error := rounds.read(host).error):
            raise StepFailed(error)
        if time.monotonic() > deadline or systemd.restarts(unit) > allowed:
            raise StepFailed(f"{unit} does not come up:\n{systemd.last_lines(unit)}")
        time.sleep(0.5)
