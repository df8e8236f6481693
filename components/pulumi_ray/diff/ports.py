"""Which ports open or close, and to whom: from security group rules and network policies."""

from collections.abc import Iterator
from typing import NamedTuple

from pulumi_ray.core.preview_keys import SETTINGS
from pulumi_ray.diff import clusters
from pulumi_ray.diff.markdown import code, some_of
from pulumi_ray.diff.preview import SECRET, UNKNOWN, Preview, Step, name_in
from pulumi_ray.ec2.network.firewall import parse_rule_description
from pulumi_ray.formats.located import Located
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.features.network_policy import (
    AllowedIngress,
    allowed_ingress,
    policy_role,
)
from pulumi_ray.settings.allow import NAMESPACE
from pulumi_ray.settings.parse import parse
from pulumi_ray.settings.ports import Ports

EVERYONE = "**everyone**"
_EVERY_PORT, _HIDDEN_PORTS = "every port", "the ports in `allow`"
_ROLES = {"head": "the head", "workers": "the workers"}
_SOURCE_KEYS = ("cidrIpv4", "cidrIpv6", "prefixListId", "referencedSecurityGroupId")


class Access(NamedTuple):
    """In Markdown."""

    target: str
    source: str
    port: str


def port_changes(preview: Preview) -> list[str]:
    """What opens before what closes, and strangers before a cluster's own nodes."""
    gone = {step.urn for step in preview.steps if step.op == "delete"}
    before: dict[Access, None] = {}
    after: dict[Access, None] = {}
    for step in (each for each in preview.steps if each.parent not in gone):
        component = preview.by_urn.get(step.parent)
        old, new = (component.old, component.new) if component else (Located({}), Located({}))
        if old and not old.at(SETTINGS):  # an older Pulumi did not record them
            old = new
        was, will_be = list(_access(step, step.old, old)), list(_access(step, step.new, new))
        if not any(each.port == _HIDDEN_PORTS for each in will_be):
            before |= dict.fromkeys(was)
        after |= dict.fromkeys(will_be)
    after |= dict.fromkeys(_unguarded(preview))
    wide_open = {each.target for each in after if each.port == _EVERY_PORT}
    opened = [each for each in after if each not in before]
    closed = [each for each in before if each not in after and each.target not in wide_open]
    return [*_lines("Opens", opened), *_lines("Closes", closed)]


def _lines(verb: str, changed: list[Access]) -> Iterator[str]:
    ports: dict[tuple[str, str], list[str]] = {}
    for each in sorted(changed):
        ports.setdefault((each.source, each.target), []).append(each.port)
    targets: dict[tuple[str, str], list[str]] = {}
    for (source, target), names in ports.items():
        targets.setdefault((source, some_of(names, 15)), []).append(target)
    for source, port in sorted(targets, key=lambda k: (k[0] != EVERYONE, k[0].startswith("the "))):
        yield f"**{verb}** {port} to {source}, on {some_of(targets[source, port])}."


def _access(step: Step, inputs: Located, component: Located) -> Iterator[Access]:
    """What one resource admits, before or after. `component` is its parent's inputs then."""
    if step.is_under("RaySecurityGroups", "IngressRule") and inputs:
        yield from _of_rule(inputs, clusters.ec2_title(name_in(step.parent)))
    elif step.is_under(clusters.ANY_WORKLOAD, ":NetworkPolicy") and component:
        yield from _of_policy(inputs, _guarded_by(step.inputs), _port_names(component))
    elif (kind := clusters.workload_kind(step)) and kind.serves:
        target = f"the load balancer of {clusters.object_title(step)}"
        service = inputs.at("spec", "serveService", "spec")
        ranges = service.at("loadBalancerSourceRanges")
        if hidden := _placeholder(ranges, inputs):
            yield Access(target, code(hidden), _HIDDEN_PORTS)
        elif service.at("type").text == "LoadBalancer":
            for source in [_network(each.text) for each in ranges.items] or [EVERYONE]:
                yield Access(target, source, "`serve`")


def _placeholder(part: Located, root: Located) -> str | None:
    """What stands for this part, or for one that holds it, if that is secret or unknown."""
    holders = (root.at(*part.path[: depth + 1]).text for depth in range(len(part.path)))
    return next((each for each in holders if each in (SECRET, UNKNOWN)), None)


def _port(name: str | None, first: Located, last: Located) -> str:
    span = first.text if last.text in ("", first.text) else f"{first.text}-{last.text}"
    return code(f"{name} {span}" if name else span)


def _network(source: str) -> str:
    return EVERYONE if source.endswith("/0") else code(source)


def _of_rule(rule: Located, title: str) -> Iterator[Access]:
    if found := parse_rule_description(rule.at("description").text):
        name, target, source = found
        given = (rule.at(key).text for key in _SOURCE_KEYS)
        whom = _ROLES.get(source) or _network(
            next((each for each in given if each not in ("", UNKNOWN)), UNKNOWN)
        )
        yield Access(
            f"{_ROLES[target]} of {title}",
            whom,
            _port(name, rule.at("fromPort"), rule.at("toPort")),
        )


def _guarded_by(policy: Located) -> str:
    kind, namespace, name = labels.owner(policy.value) or (None, "", "")
    return f"{_ROLES[policy_role(policy)]} of {kind or 'workload'} {code(f'{namespace}/{name}')}"


def _port_names(component: Located) -> dict[int | None, str]:
    settings = component.at(SETTINGS)
    nodes = clusters.nodes_in(settings)
    stated = ({key: each.value for key, each in node.at("ports").entries.items()} for node in nodes)
    every = [parse(Ports, each)[0] for each in stated] if settings else []
    return {first: name for ports in every for name, (first, _) in ports.spans().items()}


def _of_policy(policy: Located, target: str, names: dict[int | None, str]) -> Iterator[Access]:
    if not policy:
        yield Access(target, EVERYONE, _EVERY_PORT)
    rules = policy.at("spec", "ingress")
    if hidden := _placeholder(rules, policy):
        yield Access(target, code(hidden), _HIDDEN_PORTS)
    for each in allowed_ingress(policy):
        for port in each.ports:
            spelt = _port(names.get(port.at("port").integer), port.at("port"), port.at("endPort"))
            yield Access(target, _peer(each), spelt)


def _peer(admission: AllowedIngress) -> str:
    if admission.peer != "allowed":
        return {"anyone": EVERYONE, "operator": "the operator"}.get(admission.peer, admission.peer)
    if admission.source.startswith(NAMESPACE):
        return f"namespace {code(admission.source.removeprefix(NAMESPACE))}"
    return _network(admission.source)


def _unguarded(preview: Preview) -> Iterator[Access]:
    """A policy that has no step may exist all the same, as after an update that failed."""
    guarded = {step.parent for step in preview.steps if step.type.endswith(":NetworkPolicy")}
    for step in clusters.workload_steps(preview):
        component = preview.by_urn.get(step.parent)
        if step.op == "create" and component and step.parent not in guarded:
            setting = component.new.at(SETTINGS, "network_policy")
            if component.op == "create" or setting.value is False:
                yield Access(clusters.object_title(step), EVERYONE, _EVERY_PORT)
