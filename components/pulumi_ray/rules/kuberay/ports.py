"""Rules for ports that a manifest states in more than one place."""

import itertools
import re
from collections.abc import Iterator

from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.manifest import Group, Workload
from pulumi_ray.upstream.listeners import DEFAULT_PORTS, LISTENERS

LOOPBACK = ("127.0.0.1", "localhost", "::1")
# What the head's Service has when the head declares no port.
_DEFAULT_SERVICE = ("gcs", "dashboard", "client")


def _has_cluster_ip(workload: Workload) -> bool:
    """Only then must GCS's port be on the head's Service. A headless one just names the pod."""
    head = workload.head.spec
    own = head.at("headService") and head.at("headService", "spec", "clusterIP").text != "None"
    return bool(own) or head.at("serviceType").text in ("NodePort", "LoadBalancer")


@rule("container-port", Workload)
def container_port(workload: Workload) -> Iterator[Problem]:
    """KubeRay builds Services and URLs from the named container ports, and never compares them with
    the start parameters."""
    essential = {"gcs": _has_cluster_ip(workload), "dashboard": workload.kind.makes_cluster}
    own_service = workload.head.spec.at("headService", "spec", "ports").by_name
    for group in workload.groups:
        declared, place = group.declared_ports, group.container.at("ports")
        numbers = [each.at("containerPort").integer for each in place.items]
        for name, (port, path) in group.start.ports.items():
            if not (label := LISTENERS[name].container_port):
                continue
            report = error if essential.get(name) else warning
            assumed = name == "metrics" or (name in _DEFAULT_SERVICE and not declared)
            fix = f"Declare the container port {{name: {label}, containerPort: {port}}}."
            if label in declared:
                if declared[label].integer != port:
                    yield report(
                        declared[label].path,
                        f"the port named {label} is {declared[label].text}, but on {group.name} "
                        f"Ray listens on {port}, so whatever goes by the name finds it closed.",
                        f"{fix} Or set {LISTENERS[name].variable or LISTENERS[name].flag}.",
                    )
            elif group.is_head and label in own_service:
                continue
            elif assumed and port != DEFAULT_PORTS[name]:
                yield report(
                    path or place.path,
                    f"the {name} port of {group.name} is {port}, but no container port is named "
                    f"{label}, so KubeRay takes it for {DEFAULT_PORTS[name]}.",
                    fix,
                )
            elif declared and essential.get(name) and (name != "gcs" or port not in numbers):
                yield error(
                    place.path,
                    f"the head declares ports but none named {label}. That drops the {name} port "
                    "from its Service, so it cannot be reached.",
                    fix,
                )


@rule("head-address", Workload)
def head_address(workload: Workload) -> Iterator[Problem]:
    """An address that is written out names the port that GCS listens on."""
    gcs = workload.head.start.port("gcs")
    for group in workload.groups if gcs else ():
        stated = [each.at("value") for name, each in group.env.items() if name == "RAY_ADDRESS"]
        for part in [*stated, *([] if group.is_head else [group.parameter("address")])]:
            found = re.fullmatch(r"""["']?[^/]*:(\d{1,5})["']?""", part.text)
            if found and int(found[1]) != gcs:
                yield (warning if part in stated else error)(
                    part.path,
                    f"{group.name} looks for GCS on {found[1]}, but the head has it on {gcs}.",
                    "Remove it: KubeRay derives the address from the head's port.",
                )


@rule("dashboard-unreachable", Workload)
def dashboard_unreachable(workload: Workload) -> Iterator[Problem]:
    """The operator submits jobs and Serve configs through the dashboard, from another pod."""
    host, included = map(workload.head.parameter, ("dashboard-host", "include-dashboard"))
    report = error if workload.kind.makes_cluster else warning
    if host.text in LOOPBACK:
        message = f"the dashboard listens on {host.text} alone, so no other pod can reach it."
        yield report(host.path, message, "Use 0.0.0.0.")
    if included.text.lower() == "false" and workload.kind.makes_cluster:
        message = f"the head has no dashboard, through which the operator runs a {workload.kind}."
        yield error(included.path, message, "Remove include-dashboard.")


@rule("port-collision", Workload)
def port_collision(workload: Workload) -> Iterator[Problem]:
    """Neither Serve nor a sidecar takes one of Ray's ports."""
    serve, place = workload.serve_port, workload.serve_config.path
    for group in workload.groups:
        names = {port.number: name for name, port in group.start.ports.items()}
        if serve and serve in names:
            message = f"Serve's port {serve} is also the {names[serve]} port of {group.name}."
            yield error(place, message, "Give each port a number of its own.")
        elif serve and serve in (span := group.start.worker_range or ()):
            message = f"Serve's port {serve} lies inside the worker port range {span} of "
            yield warning(place, f"{message}{group.name}.", "Choose a port outside that range.")
        for sidecar in group.sidecars:
            for port in (each.at("containerPort") for each in sidecar.at("ports").items):
                if port.integer in names:
                    yield warning(
                        port.path,
                        f"the container {sidecar.at('name').text} declares {port.text}, which is "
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
                f"with hostNetwork, {group.name} uses the node's DNS, which does not usually know "
                "the head's Service.",
                "Set dnsPolicy: ClusterFirstWithHostNet.",
            )
    for one, other in itertools.combinations(on_host, 2):
        ours, theirs = ({port.number for port in g.start.ports.values()} for g in (one, other))
        kept_apart = _host_ports(one) & _host_ports(other)
        if (shared := sorted(ours & theirs)) and (one.is_head or not kept_apart):
            outcome = "they cannot share a node" if kept_apart else "on one node, one cannot bind"
            yield warning(
                other.pod.at("hostNetwork").path,
                f"with hostNetwork, {one.name} and {other.name} both listen on {listed(shared)}, "
                f"so {outcome}.",
                "Give each group its own dashboard-agent-listen-port and metrics-export-port.",
            )


def _host_ports(group: Group) -> set[int | None]:
    """The scheduler knows only of declared ports, to which KubeRay adds one for metrics."""
    added = [] if "metrics" in group.declared_ports else [DEFAULT_PORTS["metrics"]]
    return {*added, *(each.integer for each in group.declared_ports.values())}
