"""Rules for ports that a manifest states in more than one place, and for the probes of them."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import PROBES, Group, Workload
from pulumi_ray.upstream import images, versions
from pulumi_ray.upstream.health_endpoints import GCS, NODE, RAYLET, SERVE
from pulumi_ray.upstream.listeners import DEFAULT_PORTS, LISTENERS

LOOPBACK = ("127.0.0.1", "localhost", "::1")
# The ports of the head's Service when the head declares none.
_DEFAULT_SERVICE_PORTS = ("gcs", "dashboard", "client")
_INJECTED_PROBES = PROBES[1:]
_PORT_OF_PATH = {endpoint.path: endpoint.port_name for endpoint in (NODE, RAYLET, GCS, SERVE)}
_USE_HTTP_PROBES = f"Give it httpGet probes, such as {RAYLET.path} on the agent's port."


@rule("container-port", Workload)
def container_port(workload: Workload) -> Iterator[Problem]:
    """KubeRay builds Services and URLs from the named container ports, and never compares them with
    the start parameters."""
    essential = {"gcs": _has_cluster_ip(workload), "dashboard": workload.kind.makes_cluster}
    service_ports = workload.head.spec.at("headService", "spec", "ports").by_name
    for group in workload.groups:
        declared, ports = group.declared_ports, group.container.at("ports")
        numbers = [entry.at("containerPort").integer for entry in ports.items]
        for name, (port, path) in group.start.ports.items():
            if not (label := LISTENERS[name].container_port):
                continue
            report = error if essential.get(name) else warning
            is_assumed = name == "metrics" or (name in _DEFAULT_SERVICE_PORTS and not declared)
            fix = f"Declare the container port {{name: {label}, containerPort: {port}}}."
            if label in declared:
                if declared[label].integer != port:
                    yield report(
                        declared[label].path,
                        f"The port named {label} is {declared[label].text}, but on {group.name} "
                        f"Ray listens on {port}, so whatever uses the name finds it closed.",
                        f"{fix} Or set {LISTENERS[name].variable or LISTENERS[name].flag}.",
                    )
            elif group.is_head and label in service_ports:
                continue
            elif is_assumed and port != DEFAULT_PORTS[name]:
                yield report(
                    path or ports.path,
                    f"The {name} port of {group.name} is {port}, but no container port is named "
                    f"{label}, so KubeRay takes it for {DEFAULT_PORTS[name]}.",
                    fix,
                )
            elif declared and essential.get(name) and (name != "gcs" or port not in numbers):
                yield error(
                    ports.path,
                    f"The head declares ports but none named {label}. That drops the {name} port "
                    "from its Service, so it cannot be reached.",
                    fix,
                )


def _has_cluster_ip(workload: Workload) -> bool:
    """Only then must GCS's port be on the head's Service. A headless one just names the pod."""
    head = workload.head.spec
    own = head.at("headService") and head.at("headService", "spec", "clusterIP").text != "None"
    return bool(own) or head.at("serviceType").text in ("NodePort", "LoadBalancer")


@rule("head-address", Workload)
def head_address(workload: Workload) -> Iterator[Problem]:
    """An address that is written out names the port that GCS listens on."""
    if not (gcs := workload.head.start.port("gcs")):
        return
    for group in workload.groups:
        addresses = [(group.env.get("RAY_ADDRESS", NOTHING).at("value"), warning)]
        if not group.is_head:
            addresses.append((group.parameter("address"), error))
        for address, report in addresses:
            port = re.fullmatch(r"""["']?[^/]*:(\d{1,5})["']?""", address.text)
            if port and int(port[1]) != gcs:
                yield report(
                    address.path,
                    f"The head has GCS on {gcs}, but {group.name} looks for GCS on {port[1]}.",
                    "Remove it: KubeRay generates the address from the head's port.",
                )


@rule("dashboard-unreachable", Workload)
def dashboard_unreachable(workload: Workload) -> Iterator[Problem]:
    """The operator submits jobs and Serve configs through the dashboard, from another pod."""
    host, included = map(workload.head.parameter, ("dashboard-host", "include-dashboard"))
    report = error if workload.kind.makes_cluster else warning
    if host.text in LOOPBACK:
        message = f"The dashboard listens on {host.text} alone, so no other pod can reach it."
        yield report(host.path, message, "Use 0.0.0.0.")
    if included.text.lower() == "false" and workload.kind.makes_cluster:
        message = f"The head has no dashboard, through which the operator runs a {workload.kind}."
        yield error(included.path, message, "Remove include-dashboard.")


@rule("port-collision", Workload)
def port_collision(workload: Workload) -> Iterator[Problem]:
    """Neither Serve nor a sidecar takes one of Ray's ports."""
    serve, path = workload.serve_port, workload.serve_config.path
    for group in workload.groups:
        names = {port.number: name for name, port in group.start.ports.items()}
        if serve and serve in names:
            message = f"Serve's port {serve} is also the {names[serve]} port of {group.name}."
            yield error(path, message, "Give each port a number of its own.")
        elif serve and serve in (span := group.start.worker_range or ()):
            yield warning(
                path,
                f"Serve's port {serve} lies inside the worker port range {span} of {group.name}.",
                "Choose a port outside that range.",
            )
        for sidecar in group.sidecars:
            for port in (entry.at("containerPort") for entry in sidecar.at("ports").items):
                if port.integer in names:
                    yield warning(
                        port.path,
                        f"The container {sidecar.at('name').text} declares {port.text}, which is "
                        f"Ray's {names[port.number(0)]} port in the same pod.",
                        "Move one of the two.",
                    )


@rule("host-network", Workload)
def host_network(workload: Workload) -> Iterator[Problem]:
    """On the host's network a worker needs cluster DNS, and pods that may share a node need ports
    of their own."""
    on_host = [group for group in workload.groups if group.pod.at("hostNetwork").is_true]
    for group in on_host:
        policy = group.pod.at("dnsPolicy")
        if not group.is_head and policy.text not in ("ClusterFirstWithHostNet", "None"):
            yield warning(
                policy.path,
                f"With hostNetwork, {group.name} uses the node's DNS, which does not usually know "
                "the head's Service.",
                "Set dnsPolicy: ClusterFirstWithHostNet.",
            )
    for first, second in itertools.combinations(on_host, 2):
        shared = sorted(_listening_ports(first) & _listening_ports(second))
        kept_apart = _scheduled_ports(first) & _scheduled_ports(second)
        if shared and (first.is_head or not kept_apart):
            outcome = "they cannot share a node" if kept_apart else "on one node, one cannot bind"
            yield warning(
                second.pod.at("hostNetwork").path,
                f"With hostNetwork, {first.name} and {second.name} both listen on "
                f"{listed(shared)}, so {outcome}.",
                "Give each group its own dashboard-agent-listen-port and metrics-export-port.",
            )


def _listening_ports(group: Group) -> set[int]:
    return {port.number for port in group.start.ports.values()}


def _scheduled_ports(group: Group) -> set[int | None]:
    """The scheduler knows only of declared ports, to which KubeRay adds one for metrics."""
    ports = {port.integer for port in group.declared_ports.values()}
    if "metrics" not in group.declared_ports:
        ports.add(DEFAULT_PORTS["metrics"])
    return ports


class ProbeTarget(NamedTuple):
    handler: Located
    port: str  # a number or a name
    path: str


def probe_targets(group: Group, kind: str) -> Iterator[ProbeTarget]:
    probe = group.container.at(kind)
    for handler in (probe.at("httpGet"), probe.at("tcpSocket")):
        if handler and not handler.at("host"):
            yield ProbeTarget(handler, handler.at("port").text, handler.at("path").text)
    script = " ".join(word.text for word in probe.at("exec", "command").items)
    for port, path in re.findall(r"(?:localhost|127\.0\.0\.1):(\d{1,5})(/[\w/-]*)", script):
        yield ProbeTarget(probe.at("exec"), port, path)


@rule("probe-exec", Workload)
def probe_exec(workload: Workload) -> Iterator[Problem]:
    """An exec probe starts a process for every check, which times out on a busy node."""
    for group in workload.groups:
        for kind in PROBES:
            if handler := group.container.at(kind, "exec"):
                message = f"The {kind} of {group.name} is an exec probe, which fails under load."
                yield warning(handler.path, message, _USE_HTTP_PROBES)


@rule("probe-target", Workload)
def probe_target(workload: Workload) -> Iterator[Problem]:
    """A probe asks the port that serves its path, for a path that this version of Ray has."""
    for group in workload.groups:
        for kind in PROBES:
            for target in probe_targets(group, kind):
                yield from _target_problems(workload, group, kind, target)


def _target_problems(
    workload: Workload, group: Group, kind: str, target: ProbeTarget
) -> Iterator[Problem]:
    probe, path = f"The {kind} of {group.name}", target.handler.path
    name = _PORT_OF_PATH.get(target.path.rstrip("/"))
    port = Located(target.port).integer or group.declared_ports.get(target.port, NOTHING).integer
    listening = workload.serve_port if name == "serve" else group.start.port(name or "")
    if port is not None and port in (declared.integer for declared in group.sidecar_ports):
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
    elif target.path == NODE.path and not _has_node_endpoint(group):
        message = f"{probe} asks for {NODE.path}, which Ray {group.ray_version} does not have."
        yield error(path, message, f"Use {RAYLET.path}, or {versions.UNIFIED_HEALTH_ENDPOINT}.")
    elif not name and port not in (workload.serve_port, *_listening_ports(group)):
        moved = next((key for key, default in DEFAULT_PORTS.items() if default == port), "")
        if moved in group.start.ports:
            actual = group.start.port(moved)
            message = f"{probe} asks port {port}, but the {moved} port is {actual}."
            yield warning(path, message, f"Use port {actual}.")


def _has_node_endpoint(group: Group) -> bool:
    return versions.UNIFIED_HEALTH_ENDPOINT.holds(ray=group.ray_version)


@rule("probe-injected", Workload)
def probe_injected(workload: Workload) -> Iterator[Problem]:
    """KubeRay's own probes can pass: their ports are right, the image has wget where they run it,
    and `rayVersion` promises no endpoint that the image lacks."""
    kuberay, stated = workload.context.kuberay, workload.stated_version
    by_http = stated and versions.INJECTED_HTTP_PROBES.holds(ray=stated, kuberay=kuberay)
    for group in workload.groups:
        injected = [kind for kind in _INJECTED_PROBES if not group.container.at(kind)]
        serves = workload.kind.serves and not group.is_head
        by_wget = [kind for kind in injected if not by_http or (serves and kind == PROBES[1])]
        if by_wget and images.lacks_wget(group.image.text):
            yield warning(
                group.image.path,
                f"The probes that KubeRay adds to {group.name} run wget, which "
                f"{group.image.text} does not have.",
                f"{_USE_HTTP_PROBES} Or install wget in the image.",
            )
        if injected != by_wget and not _has_node_endpoint(group):
            yield error(
                workload.cluster.at("rayVersion").path,
                f"For rayVersion {stated} KubeRay probes {NODE.path}, which Ray "
                f"{group.ray_version} on {group.name} does not have.",
                f"Set rayVersion to {group.ray_version}.",
            )
        if injected and not versions.INJECTED_PROBES_FOLLOW_PORTS.holds(kuberay=kuberay):
            for name, (port, path) in group.start.ports.items():
                if name in ("agent", "dashboard") and path and port != DEFAULT_PORTS[name]:
                    yield error(
                        path,
                        f"The probes of KubeRay {kuberay} ask port {DEFAULT_PORTS[name]}, not "
                        f"{port}, so {group.name} would never be ready.",
                        f"{_USE_HTTP_PROBES} Or use {versions.INJECTED_PROBES_FOLLOW_PORTS}.",
                    )
