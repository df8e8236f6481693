"""A workload's `network_policy`: who may reach its head and its workers."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.placeholders import DeferredText
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.located import Located
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.features.monitor import METRICS_PORTS
from pulumi_ray.kubernetes.operator.settings import OperatorSpec
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.workloads import grpc
from pulumi_ray.kubernetes.workloads.exposure import is_open_to_everyone, items_once_known
from pulumi_ray.kubernetes.workloads.settings import ServiceSpec, WorkloadSpec
from pulumi_ray.ports.firewall import openings
from pulumi_ray.settings.allow import NAMESPACE, Allow, kind_of
from pulumi_ray.upstream.cidrs import PRIVATE
from pulumi_ray.upstream.listeners import ROLES, SERVE_PORTS, Role

Span = tuple[int, int]

_NAMESPACE_LABEL = "kubernetes.io/metadata.name"
_EVERY_NAMESPACE: Json = {"namespaceSelector": {}}
_NODE_TYPES = {"head": "head", "workers": "worker"}


def network_policies(name: str, spec: WorkloadSpec, platform: Platform) -> list[Json]:
    if not spec.network_policy:
        return []
    return [_policy(name, grpc.with_port(spec), platform.operator, role) for role in ROLES]


def _policy(name: str, spec: WorkloadSpec, operator: OperatorSpec, role: Role) -> Json:
    own, spans = labels.selector(name, spec), spec.ports.spans()
    # On any port, since NCCL, Gloo and users' own code choose theirs at random.
    rules: list[object] = [{"from": [{"podSelector": {"matchLabels": own}}]}]
    if role == "head":
        polled = [spans["dashboard"], spans["serve"]] if spec.kind.serves else [spans["dashboard"]]
        rules.append({"from": [_operator_peer(operator)], "ports": _ports(polled)})
    if isinstance(spec, ServiceSpec):
        served = ["serve"] if grpc.stays_inside(spec) else [p for p in SERVE_PORTS if p in spans]
        serve = {"ports": _ports(spans[port] for port in served)}
        if is_open_to_everyone(spec):
            rules.append(serve)
        elif spec.expose != "cluster":
            # A request may arrive from the load balancer's own address, or from a node's.
            relays = [{"ipBlock": {"cidr": private}} for private in PRIVATE]
            rules.append({"from": [_EVERY_NAMESPACE, *relays], **serve})
        elif unlimited := [spans[port] for port in served if port not in _allow(spec)]:
            rules.append({"from": [_EVERY_NAMESPACE], "ports": _ports(unlimited)})
    for source, allowed in sorted(_allowed_ports(spec, role).items()):
        rules += items_once_known([source], partial(_rules, spans=allowed))
    return {
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": labels.metadata(name, spec, f"-{role}"),
        "spec": {
            "podSelector": {"matchLabels": own | {"ray.io/node-type": _NODE_TYPES[role]}},
            "policyTypes": ["Ingress"],
            "ingress": rules,
        },
    }


def _allow(spec: WorkloadSpec) -> Allow:
    """Returns `allow`, in which a service's gRPC port by default follows its HTTP port."""
    follows = spec.kind.serves and "serve" in spec.allow
    return ({"serve_grpc": spec.allow["serve"]} if follows else {}) | spec.allow


def _allowed_ports(spec: WorkloadSpec, role: Role) -> dict[str, list[Span]]:
    """Returns the ports that each source from outside may reach."""
    allow = _allow(spec)
    if spec.pod_monitor:
        prometheus = NAMESPACE + spec.pod_monitor.prometheus_namespace
        allow |= {port: [*allow.get(port, []), prometheus] for port in METRICS_PORTS}
    workers = {name: spec.ports_of(group) for name, group in spec.workers.items()}
    spans: dict[str, list[Span]] = {}
    head = spec.ports_of(spec.head)
    for opening in openings(head, head, workers, allow):
        if opening.target == role and opening.source not in ROLES:
            spans.setdefault(opening.source, []).append(opening.span)
    return spans


def _rules(sources: Sequence[str], spans: list[Span]) -> list[object]:
    """Returns no rule at all for an AWS id, since a rule with no peer would allow everyone."""
    peers = [
        _namespace_peer(source.removeprefix(NAMESPACE))
        if kind_of(source) == "namespace"
        else {"ipBlock": {"cidr": source}}
        for source in sources
        if kind_of(source) in ("namespace", "ipv4", "ipv6")
    ]
    return [{"from": peers, "ports": _ports(spans)}] if peers else []


def _operator_peer(operator: OperatorSpec) -> Json:
    component = dig(operator.values, "componentOverride") or "kuberay-operator"
    # A wrong guess at someone else's namespace would leave jobs and services pending for ever.
    is_located = operator.installs or "namespace" in operator.model_fields_set
    return {
        **(_namespace_peer(operator.namespace) if is_located else _EVERY_NAMESPACE),
        "podSelector": {"matchLabels": {"app.kubernetes.io/component": component}},
    }


def _namespace_peer(name: str) -> Json:
    return {"namespaceSelector": {"matchLabels": {_NAMESPACE_LABEL: name}}}


def _ports(spans: Iterable[Span]) -> list[Json]:
    return [
        {"protocol": "TCP", "port": first, **({"endPort": last} if last > first else {})}
        for first, last in dict.fromkeys(spans)
    ]


def problems(spec: WorkloadSpec, platform: Platform) -> Iterator[Problem]:
    if not spec.network_policy:
        return
    on_host = [group.host_network for group in (spec.head, *spec.workers.values())]
    if any(on_host) and not all(on_host):
        yield error(
            ("network_policy",),
            "The network policy would keep the pods with host_network from the others, since their "
            "traffic comes from a node and not from a pod.",
            "Set host_network for the whole workload, or set network_policy: false.",
        )
    yield from _policy_bypassed(all(on_host))
    yield from _allows_only_aws_ids(spec.allow)


@rule("network-policy-bypassed")
def _policy_bypassed(uses_host_network: bool) -> Iterator[Problem]:
    """A workload with `host_network`, to which no network policy applies, does not rely on one."""
    if uses_host_network:
        yield warning(
            ("host_network",),
            "host_network takes the pods out of their network policy, so only the nodes' firewall "
            "guards Ray's ports.",
            "Guard them there, and say so with network_policy: false.",
        )


@rule("allow-only-aws-ids")
def _allows_only_aws_ids(allow: Allow) -> Iterator[Problem]:
    """Each port in `allow` has a CIDR or a namespace, since a network policy knows no security
    group or prefix list."""
    for port, sources in allow.items():
        kinds = {
            None if isinstance(source, DeferredText) else kind_of(source) for source in sources
        }
        if kinds and kinds <= {"security_group", "prefix_list"}:
            yield warning(
                ("allow", port),
                f"allow.{port} names only AWS ids, so on Kubernetes it allows nobody.",
                f'Add a CIDR or "namespace:NAME", or keep allow.{port} to the EC2 clusters.',
            )


class AllowedIngress(NamedTuple):
    """What a rule of a policy allows from one peer."""

    peer: Literal["anyone", "every namespace", "private networks", "operator", "allowed"]
    source: str  # as an entry of `allow`; empty for an operator that may be anywhere
    ports: list[Located]


def policy_role(policy: Located) -> Role:
    return "head" if policy.at("metadata", "name").text.endswith("-head") else "workers"


def allowed_ingress(policy: Located) -> Iterator[AllowedIngress]:
    """Reads back a policy of ours, for `diff`."""
    for ingress in policy.at("spec", "ingress").items:
        ports = ingress.at("ports").items
        if not ports:  # the workload's own pods
            continue
        if not ingress.at("from").items:
            yield AllowedIngress("anyone", "", ports)
        for peer in ingress.at("from").items:
            namespace = peer.at("namespaceSelector", "matchLabels", _NAMESPACE_LABEL).text
            source = NAMESPACE + namespace if namespace else peer.at("ipBlock", "cidr").text
            if peer.at("podSelector"):
                yield AllowedIngress("operator", source, ports)
            elif source and ingress.at("from", 0).value == _EVERY_NAMESPACE:
                yield AllowedIngress("private networks", source, ports)
            else:
                yield AllowedIngress("allowed" if source else "every namespace", source, ports)
