"""The port model and the other settings, from the `ray start` of each node."""

import re
from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import NamedTuple

from pulumi_ray.core.data import Json
from pulumi_ray.formats.ray_start import Start
from pulumi_ray.importer.notes import Notes
from pulumi_ray.importer.settings import differing_from
from pulumi_ray.settings.ports import Ports
from pulumi_ray.upstream.listeners import (
    CLUSTER_WIDE,
    DEFAULT_PORTS,
    PORT_FLAGS,
    RESERVED_ON_WORKERS,
    SINGLE_PORTS,
    Span,
    free_port,
)


class ClusterPorts(NamedTuple):
    cluster: Json  # what differs from the defaults
    workers: dict[str, Json]  # what differs from the cluster's


def cluster_ports(
    head: Start,
    workers: Mapping[str, Start],
    notes: Notes,
    serve: int | None = None,
    taken: Collection[int] = (),
) -> ClusterPorts:
    """Stated ports stay. The others are pinned, clear of those and of what is `taken`."""
    starts = [head, *workers.values()]
    for start in starts:
        for flag in start.flags:
            if flag.name in PORT_FLAGS and not flag.integer:
                notes.changed(flag.path, "is now pinned: firewalls and probes need a fixed number.")
    stated = {port.number for start in starts for port in start.ports.values() if port.path}
    taken = {*taken, *stated}
    ranges = [_worker_range(start) for start in starts]
    of_head = _pinned(head, {"serve": serve} if serve else {}, DEFAULT_PORTS, taken, ranges, notes)
    wide = {name: of_head[name] for name in CLUSTER_WIDE if name in of_head}
    reserved = {*taken, *RESERVED_ON_WORKERS.values()} - {
        port.number for port in head.ports.values()
    }
    return ClusterPorts(
        differing_from(of_head, Ports().model_dump()),
        {
            name: differing_from(
                _pinned(each, wide, of_head, reserved, [_worker_range(each)], notes), of_head
            )
            for name, each in workers.items()
        },
    )


def _pinned(
    start: Start,
    fixed: Json,
    usual: Json,
    taken: Collection[int],
    ranges: list[Span],
    notes: Notes,
) -> Json:
    ports = {name: port.number for name, port in start.ports.items() if port.path} | fixed
    for name in (name for name in DEFAULT_PORTS if name not in ports):
        default = start.port(name)  # None where Ray would pick one at random
        ports[name] = free_port(default or usual[name], {*taken, *ports.values()}, ranges)
        if default not in (None, ports[name]):
            notes.changed(start.path, f"the {name} port is now {ports[name]}: {default} is taken.")
    span = {"worker_range": asdict(_worker_range(start))}
    return {name: ports[name] for name in SINGLE_PORTS if name in ports} | span


def _worker_range(start: Start) -> Span:
    flag = start.flag("worker-port-list")
    if listed := [int(port) for port in re.findall(r"\d{1,5}", (flag and flag.value) or "")]:
        return Span(first=min(listed), last=max(listed))
    return start.worker_range or Span()


def is_derived(flag: str, value: str | None) -> bool:
    """Whether the port model gives this flag."""
    return flag in PORT_FLAGS or (flag, value) == ("dashboard-host", "0.0.0.0")
