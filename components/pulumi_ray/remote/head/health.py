"""Whether Ray's processes answer."""

import http.client
import time
import urllib.error
import urllib.request

from . import systemd
from .host import Host
from .metadata import Metadata
from .status import StepFailed

UNIT_OF = {"gcs": systemd.NODE, "raylet": systemd.NODE, "autoscaler": systemd.AUTOSCALER}


def answers(host: Host, metadata: Metadata, part: str) -> bool:
    endpoint = metadata["health"][part]
    url = f"http://{host.address}:{endpoint['port']}{endpoint['path']}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(url, timeout=metadata["probes"]["timeout_seconds"]).close()
    except urllib.error.HTTPError as error:
        return error.code == 401  # metrics want the token, and only a live process says so
    except (OSError, http.client.HTTPException):
        return False
    return True


def wait_for(host: Host, metadata: Metadata, part: str, deadline: float) -> None:
    """Fails early if the unit keeps dying."""
    unit = UNIT_OF[part]
    allowed = systemd.restarts(unit) + 2
    while not answers(host, metadata, part):
        if time.monotonic() > deadline or systemd.restarts(unit) > allowed:
            raise StepFailed(f"{unit} does not come up:\n{systemd.last_lines(unit)}")
        time.sleep(0.5)
