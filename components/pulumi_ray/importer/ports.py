"""Converts the port flags of each node's `ray start` to the `ports` setting."""

import re
from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import NamedTuple

from pulumi_ray.core.data import Json
from pulumi_ray.formats.ray_start import Start
from pulumi_ray.importer.minimize import differing_from
from pulumi_ray.importer.notes import Notes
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
    serve: Mapping[str, int] | None = None,
    taken: Collection[int] = (),
) -> ClusterPorts:
    """Keeps the explicit ports, and pins the others to numbers that are free and not `taken`."""
    starts = [head, *workers.values()]
    for start in starts:
        for flag in start.flags:
            if flag.name in PORT_FLAGS and not flag.integer:
                text = "The port is now pinned, since firewalls and probes need a fixed number."
                notes.changed(flag.path, text)
    explicit = {port.number for start in starts for port in start.ports.values() if port.path}
    taken = {*taken, *explicit}
    ranges = [_worker_range(start) for start in starts]
    fixed = dict(serve or {})
    head_ports = _pin_ports(head, fixed, DEFAULT_PORTS, taken, ranges, notes)

    cluster_wide = {name: head_ports[name] for name in CLUSTER_WIDE if name in head_ports}
    used_by_head = {port.number for port in head.ports.values()}
    reserved = {*taken, *RESERVED_ON_WORKERS.values()} - used_by_head
    worker_ports = {}
    for name, start in workers.items():
        ports = _pin_ports(start, cluster_wide, head_ports, reserved, [_worker_range(start)], notes)
        worker_ports[name] = differing_from(ports, head_ports)
    return ClusterPorts(differing_from(head_ports, Ports().model_dump()), worker_ports)


def _pin_ports(
    start: Start,
    fixed: Json,
    preferred: Json,
    taken: Collection[int],
    ranges: list[Span],
    notes: Notes,
) -> Json:
    ports = {name: port.number for name, port in start.ports.items() if port.path} | fixed
    for name in DEFAULT_PORTS:
        if name in ports:
            continue
        default = start.port(name)  # None where Ray would pick one at random
        ports[name] = free_port(default or preferred[name], {*taken, *ports.values()}, ranges)
        if default not in (None, ports[name]):
            text = f"The {name} port is now {ports[name]}, since {default} is taken."
            notes.changed(start.path, text)
    worker_range = {"worker_range": asdict(_worker_range(start))}
    return {name: ports[name] for name in SINGLE_PORTS if name in ports} | worker_range


def _worker_range(start: Start) -> Span:
    flag = start.flag("worker-port-list")
    if listed := [int(port) for port in re.findall(r"\d{1,5}", (flag and flag.value) or "")]:
        return Span(first=min(listed), last=max(listed))
    return start.worker_range or Span()


def is_generated_flag(name: str, value: str | None) -> bool:
    """Whether this flag is generated from `ports`, and so needs no entry in `start_params`."""
    return name in PORT_FLAGS or (name, value) == ("dashboard-host", "0.0.0.0")
