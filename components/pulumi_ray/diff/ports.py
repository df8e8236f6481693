"""Describes the ports that open or close, from security group rules and network policies."""

from collections.abc import Iterator
from typing import NamedTuple

from pulumi_ray.core.preview_keys import SETTINGS
from pulumi_ray.diff import clusters
from pulumi_ray.diff.markdown import code, join_some
from pulumi_ray.diff.preview import SECRET, UNKNOWN, Preview, Step, ec2_title
from pulumi_ray.ec2.network.firewall import parse_rule_description
from pulumi_ray.formats.located import Located
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.features.network_policy import (
    AllowedIngress,
    allowed_ingress,
    policy_role,
)
from pulumi_ray.kubernetes.workloads import grpc
from pulumi_ray.settings.allow import NAMESPACE
from pulumi_ray.settings.parse import parse
from pulumi_ray.settings.ports import Ports
from pulumi_ray.upstream.listeners import LISTENERS

EVERYONE = "**everyone**"
_EVERY_PORT, _HIDDEN_PORTS = "every port", "the ports in `allow`"
_ROLES = {"head": "the head", "workers": "the workers"}
_SOURCE_KEYS = ("cidrIpv4", "cidrIpv6", "prefixListId", "referencedSecurityGroupId")


class Access(NamedTuple):
    """A port of a target that a source can reach. Each text is Markdown."""

    target: str
    source: str
    port: str
    is_internal: bool = False  # whether the source is one of the cluster's nodes, or its operator


def port_changes(preview: Preview) -> list[str]:
    """List what opens before what closes, and outside sources before internal ones."""
    deleted = {step.urn for step in preview.steps if step.op == "delete"}
    before: dict[Access, None] = {}
    after: dict[Access, None] = {}
    for step in preview.steps:
        if step.parent in deleted:
            continue
        component = preview.by_urn.get(step.parent)
        old, new = (component.old, component.new) if component else (Located({}), Located({}))
        if old and not old.at(SETTINGS):  # an older Pulumi did not record them
            old = new
        was, will_be = list(_access(step, step.old, old)), list(_access(step, step.new, new))
        if not any(access.port == _HIDDEN_PORTS for access in will_be):
            before |= dict.fromkeys(was)
        after |= dict.fromkeys(will_be)
    after |= dict.fromkeys(_access_without_policy(preview))
    wide_open = {access.target for access in after if access.port == _EVERY_PORT}
    opened = [access for access in after if access not in before]
    closed = [access for access in before if access not in after and access.target not in wide_open]
    return [*_lines("Opens", opened), *_lines("Closes", closed)]


def _lines(verb: str, changed: list[Access]) -> Iterator[str]:
    internal = {access.source for access in changed if access.is_internal}
    ports: dict[tuple[str, str], list[str]] = {}
    for access in sorted(changed):
        ports.setdefault((access.source, access.target), []).append(access.port)
    targets: dict[tuple[str, str], list[str]] = {}
    for (source, target), names in ports.items():
        targets.setdefault((source, join_some(names, 15)), []).append(target)
    for source, port in sorted(targets, key=lambda key: (key[0] != EVERYONE, key[0] in internal)):
        yield f"**{verb}** {port} to {source}, on {join_some(targets[source, port])}."


def _access(step: Step, inputs: Located, component: Located) -> Iterator[Access]:
    """Yield what one resource allows, before or after. `component` is its parent's inputs."""
    if step.is_under("RaySecurityGroups", "IngressRule") and inputs:
        yield from _rule_access(inputs, ec2_title(step.parent))
    elif step.is_under(clusters.ANY_WORKLOAD, ":NetworkPolicy") and component:
        yield from _policy_access(inputs, _policy_target(step.inputs), _port_names(component))
    elif (kind := clusters.workload_kind(step)) and kind.serves:
        target = f"the load balancer of {clusters.object_title(step)}"
        service = inputs.at("spec", "serveService", "spec")
        ranges = service.at("loadBalancerSourceRanges")
        if hidden := _placeholder(ranges, inputs):
            yield Access(target, code(hidden), _HIDDEN_PORTS)
        elif service.at("type").text == "LoadBalancer":
            for source in [_format_network(cidr.text) for cidr in ranges.items] or [EVERYONE]:
                yield Access(target, source, "`serve`")
                if _has_grpc_port(inputs):
                    yield Access(target, source, "`serve_grpc`")


def _has_grpc_port(service: Located) -> bool:
    workload = clusters.workload_of(service)
    return bool(workload and LISTENERS["serve_grpc"].container_port in workload.head.declared_ports)


def _placeholder(field: Located, root: Located) -> str | None:
    """Return the placeholder for a field, or for one above it, that is secret or unknown."""
    texts = (root.at(*field.path[: depth + 1]).text for depth in range(len(field.path)))
    return next((text for text in texts if text in (SECRET, UNKNOWN)), None)


def _format_port(name: str | None, first: Located, last: Located) -> str:
    span = first.text if last.text in ("", first.text) else f"{first.text}-{last.text}"
    return code(f"{name} {span}" if name else span)


def _format_network(source: str) -> str:
    return EVERYONE if source.endswith("/0") else code(source)


def _rule_access(rule: Located, title: str) -> Iterator[Access]:
    if parsed := parse_rule_description(rule.at("description").text):
        name, target, source = parsed
        addresses = (rule.at(key).text for key in _SOURCE_KEYS)
        whom = _ROLES.get(source) or _format_network(
            next((address for address in addresses if address not in ("", UNKNOWN)), UNKNOWN)
        )
        yield Access(
            f"{_ROLES[target]} of {title}",
            whom,
            _format_port(name, rule.at("fromPort"), rule.at("toPort")),
            is_internal=source in _ROLES,
        )


def _policy_target(policy: Located) -> str:
    kind, namespace, name = labels.owner(policy.value) or (None, "", "")
    return f"{_ROLES[policy_role(policy)]} of {kind or 'workload'} {code(f'{namespace}/{name}')}"


def _port_names(component: Located) -> dict[int | None, str]:
    settings = component.at(SETTINGS)
    nodes = clusters.head_and_groups(settings)
    stated = ({key: port.value for key, port in node.at("ports").entries.items()} for node in nodes)
    all_ports = [parse(Ports, ports)[0] for ports in stated] if settings else []
    names: dict[int | None, str] = {}
    if in_config := grpc.port_in(settings.at("serve_config").value):
        names[in_config] = "serve_grpc"
    for ports in all_ports:
        names |= {first: name for name, (first, _) in ports.spans().items()}
    return names


def _policy_access(policy: Located, target: str, names: dict[int | None, str]) -> Iterator[Access]:
    if not policy:
        yield Access(target, EVERYONE, _EVERY_PORT)
    rules = policy.at("spec", "ingress")
    if hidden := _placeholder(rules, policy):
        yield Access(target, code(hidden), _HIDDEN_PORTS)
    for ingress in allowed_ingress(policy):
        for port in ingress.ports:
            label = _format_port(
                names.get(port.at("port").integer), port.at("port"), port.at("endPort")
            )
            yield Access(target, _format_peer(ingress), label, ingress.peer == "operator")


def _format_peer(ingress: AllowedIngress) -> str:
    if ingress.peer != "allowed":
        return {"anyone": EVERYONE, "operator": "the operator"}.get(ingress.peer, ingress.peer)
    if ingress.source.startswith(NAMESPACE):
        return f"namespace {code(ingress.source.removeprefix(NAMESPACE))}"
    return _format_network(ingress.source)


def _access_without_policy(preview: Preview) -> Iterator[Access]:
    """Yield the new workloads with no policy. A failed update may have created one."""
    guarded = {step.parent for step in preview.steps if step.type.endswith(":NetworkPolicy")}
    for step in clusters.workload_steps(preview):
        component = preview.by_urn.get(step.parent)
        if step.op == "create" and component and step.parent not in guarded:
            setting = component.new.at(SETTINGS, "network_policy")
            if component.op == "create" or setting.value is False:
                yield Access(clusters.object_title(step), EVERYONE, _EVERY_PORT)
