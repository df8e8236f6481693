"""The ports that one node claims, whether they come from flags or from settings."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from pulumi_ray.core.problems import KeyPath
from pulumi_ray.formats.ray_start import PortInUse, Start
from pulumi_ray.upstream.listeners import LISTENERS, RESERVED_ON_WORKERS, WORKER_RANGE_FLAGS, Span


class PortClaim(NamedTuple):
    number: int
    path: KeyPath | None  # None for a default
    label: str
    short_label: str = ""  # for a finding whose path already names the setting


class NodePorts(NamedTuple):
    claims: Mapping[str, PortClaim]
    worker_range: Span | None
    range_path: KeyPath
    range_setting: str  # what moves the range
    node_name: str = ""
    listed: Collection[int] = ()  # in place of a range


def ports_claimed_by(start: Start) -> NodePorts:
    ports = dict(start.ports)
    for name, default in RESERVED_ON_WORKERS.items():
        flag = start.flag(str(LISTENERS[name].flag))
        if not start.is_head and (number := flag.integer if flag else default):
            ports[name] = PortInUse(number, flag.path if flag else None)

    def claim(name: str, number: int, path: KeyPath | None) -> PortClaim:
        setting = LISTENERS[name].variable or f"--{LISTENERS[name].flag}"
        origin = setting if path else f"the default of {setting}"
        return PortClaim(number, path, f"{number} ({origin})")

    listed = start.flag("worker-port-list")
    range_flags = [*map(start.flag, WORKER_RANGE_FLAGS), listed]
    return NodePorts(
        {name: claim(name, *port) for name, port in ports.items()},
        _reserved_range(start),
        next((flag.path for flag in range_flags if flag), start.path),
        f"--{WORKER_RANGE_FLAGS[0]}",
        start.node_name,
        [int(port) for port in re.findall(r"\d{1,9}", (listed and listed.value) or "")],
    )


def _reserved_range(start: Start) -> Span | None:
    """Returns the ports that `ray start` reserves. A min of 0 counts, and a max of 0 does not."""
    first, last = (flag.integer if (flag := start.flag(n)) else None for n in WORKER_RANGE_FLAGS)
    if last == 0:
        return None
    if first == 0 and start.complete and not start.flag("worker-port-list"):
        return Span(first=0, last=last or Span().last)
    return start.worker_range


def start_subjects(starts: Iterable[Start | None]) -> list[object]:
    """Returns each `ray start` and its claimed ports, for the rules to run on."""
    return [subject for start in starts if start for subject in (start, ports_claimed_by(start))]
