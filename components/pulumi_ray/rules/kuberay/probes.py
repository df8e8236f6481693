"""Rules for probes: a manifest's own, and those that KubeRay adds where it has none."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import PROBES, Group, Workload
from pulumi_ray.upstream import images, versions
from pulumi_ray.upstream.endpoints import GCS, NODE, RAYLET, SERVE
from pulumi_ray.upstream.listeners import DEFAULT_PORTS

_INJECTED = PROBES[1:]
_PORT_OF_PATH = {each.path: each.port_name for each in (NODE, RAYLET, GCS, SERVE)}
_HTTP_PROBES = f"Give it httpGet probes, such as {RAYLET.path} on the agent's port."


class Target(NamedTuple):
    """What a probe asks."""

    place: Located
    port: str
    path: str


def targets(group: Group, kind: str) -> Iterator[Target]:
    probe = group.container.at(kind)
    for handler in (probe.at("httpGet"), probe.at("tcpSocket")):
        if handler and not handler.at("host"):
            yield Target(handler, handler.at("port").text, handler.at("path").text)
    script = " ".join(word.text for word in probe.at("exec", "command").items)
    for port, path in re.findall(r"(?:localhost|127\.0\.0\.1):(\d{1,5})(/[\w/-]*)", script):
        yield Target(probe.at("exec"), port, path)


@rule("probe-exec", Workload)
def probe_exec(workload: Workload) -> Iterator[Problem]:
    """An exec probe starts a process for every check, which times out on a busy node."""
    for group in workload.groups:
        for kind in PROBES:
            if found := group.container.at(kind, "exec"):
                message = f"the {kind} of {group.name} is an exec probe, which fails under load."
                yield warning(found.path, message, _HTTP_PROBES)


@rule("probe-target", Workload)
def probe_target(workload: Workload) -> Iterator[Problem]:
    """A probe asks the port that serves its path, for a path that this version of Ray has."""
    for group in workload.groups:
        for kind in PROBES:
            for target in targets(group, kind):
                yield from _target_problems(workload, group, f"the {kind} of {group.name}", target)


def _target_problems(
    workload: Workload, group: Group, probe: str, target: Target
) -> Iterator[Problem]:
    path, name = target.place.path, _PORT_OF_PATH.get(target.path.rstrip("/"))
    port = Located(target.port).integer or group.declared_ports.get(target.port, NOTHING).integer
    listening = workload.serve_port if name == "serve" else group.start.port(name or "")
    if port is not None and port in (each.integer for each in group.sidecar_ports):
        return  # the probe asks a sidecar, of which nothing is known
    if port is None:
        message = f"{probe} names the port {target.port}, which the container does not declare."
        yield error(path, message, "Use the port's number.")
    elif name == "dashboard" and not group.is_head:
        message = f"{probe} asks for {target.path}, which only the head has."
        yield error(path, message, f"Use {RAYLET.path} on the agent's port.")
    elif listening and port != listening:
        message = f"{probe} asks port {port} for {target.path}, which Ray serves on {listening}."
        yield error(path, message, f"Use port {listening}.")
    elif target.path == NODE.path and not _has_node_endpoint(group.ray_version):
        message = f"{probe} asks for {NODE.path}, which Ray {group.ray_version} does not have."
        yield error(path, message, f"Use {RAYLET.path}, or {versions.UNIFIED_HEALTH_ENDPOINT}.")
    elif not name:
        moved = (key for key, default in DEFAULT_PORTS.items() if default == port)
        in_use = {workload.serve_port, *(each.number for each in group.start.ports.values())}
        if port not in in_use and (key := next(moved, "")) in group.start.ports:
            message = f"{probe} asks port {port}, but the {key} port is {group.start.port(key)}."
            yield warning(path, message, f"Use port {group.start.port(key)}.")


def _has_node_endpoint(ray: str | None) -> bool:
    return versions.UNIFIED_HEALTH_ENDPOINT.holds(ray=ray)


@rule("probe-injected", Workload)
def probe_injected(workload: Workload) -> Iterator[Problem]:
    """KubeRay's own probes can pass: their ports are right, the image has wget where they run it,
    and `rayVersion` promises no endpoint that the image lacks."""
    kuberay, stated = workload.context.kuberay, workload.stated_version
    by_http = stated and versions.INJECTED_HTTP_PROBES.holds(ray=stated, kuberay=kuberay)
    for group in workload.groups:
        injected = [kind for kind in _INJECTED if not group.container.at(kind)]
        serves = workload.kind.serves and not group.is_head
        by_wget = [kind for kind in injected if not by_http or (serves and kind == PROBES[1])]
        if by_wget and images.lacks_wget(group.image.text):
            yield warning(
                group.image.path,
                f"the probes that KubeRay adds to {group.name} run wget, which "
                f"{group.image.text} does not have.",
                f"{_HTTP_PROBES} Or install wget in the image.",
            )
        if injected != by_wget and not _has_node_endpoint(group.ray_version):
            yield error(
                workload.cluster.at("rayVersion").path,
                f"for rayVersion {stated} KubeRay probes {NODE.path}, which Ray "
                f"{group.ray_version} on {group.name} does not have.",
                f"Set rayVersion to {group.ray_version}.",
            )
        if injected and not versions.INJECTED_PROBES_FOLLOW_PORTS.holds(kuberay=kuberay):
            for name, (port, path) in group.start.ports.items():
                if name in ("agent", "dashboard") and path and port != DEFAULT_PORTS[name]:
                    yield error(
                        path,
                        f"the probes of KubeRay {kuberay} ask port {DEFAULT_PORTS[name]}, not "
                        f"{port}, so {group.name} would never be ready.",
                        f"{_HTTP_PROBES} Or use {versions.INJECTED_PROBES_FOLLOW_PORTS}.",
                    )
