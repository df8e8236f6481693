"""Validates ports from the settings, since no rendered file has all of a node's ports together."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from pulumi_ray import rules
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats.node_ports import NodePorts, PortClaim
from pulumi_ray.settings.ports import Ports
from pulumi_ray.settings.shared import Firewall, Listening
from pulumi_ray.upstream.listeners import LISTENERS, PORT_FLAGS, RESERVED_ON_WORKERS, Role, Span

_PORT_OF_FLAG = {listener.flag: name for name, listener in LISTENERS.items() if listener.flag}


def port_problems(cluster: Firewall, nodes: Mapping[KeyPath, Listening]) -> list[Problem]:
    subjects = [_claims(cluster.ports, ("ports",))]
    for path, node in nodes.items():
        subjects.append(_claims(node.ports, (*path, "ports")))
        if path[0] == "workers":
            subjects.append(_with_reserved(node.ports, (*path, "ports")))
    # In a user's own file a port may be unused, so a collision only warns. These are all in use.
    problems = [replace(problem, severity="error") for problem in rules.run_rules(subjects)]
    return [*problems, *(_allows_unset_port(cluster) if nodes else ())]


@rule("allow-unset-port")
def _allows_unset_port(cluster: Firewall) -> Iterator[Problem]:
    """Each port in `allow` has a number. One that has no default is closed until it is set."""
    for name in cluster.allow:
        if name not in cluster.ports.spans():
            message = f"allow.{name} opens nothing here, since the {name} port is not in use."
            fix = f"Set ports.{name}, or move allow.{name} to the cluster or service that has it."
            yield warning(("allow", name), message, fix)


def flag_setting(flag: str) -> KeyPath:
    """Returns the path of the setting that a `ray start` flag comes from."""
    if flag in PORT_FLAGS:
        return ("ports", _PORT_OF_FLAG.get(flag, "worker_range"))
    return ("start_params", flag)


def _claims(ports: Ports, path: KeyPath, role: Role = "head") -> NodePorts:
    claims = {
        name: PortClaim(
            number,
            (*path, name) if name in ports.model_fields_set else None,
            f"the {name} port {number}",
            str(number) if name in ports.model_fields_set else "",
        )
        for name, number in ports.numbers(role).items()
    }
    span = Span(*ports.spans()["worker_range"])
    return NodePorts(claims, span, (*path, "worker_range"), "ports.worker_range")


def _with_reserved(ports: Ports, path: KeyPath) -> NodePorts:
    """Returns a worker's own ports, and the default ports that `ray start` still reserves."""
    worker = _claims(ports, path, "workers")
    reserved = {
        name: PortClaim(
            number, None, f"the port {number} that `ray start` reserves on every worker"
        )
        for name, number in RESERVED_ON_WORKERS.items()
        if number not in (ports.dashboard, ports.client)
    }
    checked = {name: claim for name, claim in worker.claims.items() if LISTENERS[name].flag}
    return worker._replace(claims=reserved | checked)
