"""How the autoscaler's rounds go. It writes this down after each, and the agent reads it."""

import json
import time
from pathlib import Path
from typing import NamedTuple

from ..shared.report import Group
from .host import Host, write_privately

# A round takes seconds, unless EC2 is throttling.
_LONGEST_SECONDS = 180


class Rounds(NamedTuple):
    ended: float = 0  # when the last one did
    worked: bool = False  # whether one has
    error: str | None = None  # only one that keeps coming back
    groups: dict[str, Group] = {}

    @property
    def are_working(self) -> bool:
        return self.worked and not self.error and time.time() - self.ended < _LONGEST_SECONDS


def write(host: Host, rounds: Rounds) -> None:
    write_privately(_file(host), json.dumps(rounds._asdict()).encode())


def read(host: Host) -> Rounds:
    file = _file(host)
    return Rounds(**json.loads(file.read_bytes())) if file.exists() else Rounds()


def forget(host: Host) -> None:
    _file(host).unlink(missing_ok=True)


def _file(host: Host) -> Path:
    return host.ray_home / "rounds.json"
