"""Who reaches a workload on Kubernetes: its network policies, and a service's load balancer."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Literal, NamedTuple

from pulumi_ray.core.data import Json, dig, merge
from pulumi_ray.core.placeholders import DeferredItems, DeferredText
from pulumi_ray.formats.located import Located
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.features import https
from pulumi_ray.kubernetes.features.monitor import METRICS_PORTS
from pulumi_ray.kubernetes.platform import OperatorSpec, Platform
from pulumi_ray.kubernetes.workloads.settings import ServiceSpec, WorkloadSpec
from pulumi_ray.ports.firewall import openings
from pulumi_ray.settings.allow import NAMESPACE, Allow, cidrs_among, kind_of
from pulumi_ray.upstream.listeners import ROLES, Role
from pulumi_ray.upstream.ranges import EVERYONE, PRIVATE

Span = tuple[int, int]

_NAMESPACE_LABEL = "kubernetes.io/metadata.name"
_EVERY_NAMESPACE: Json = {"namespaceSelector": {}}
_NODE_TYPES = {"head": "head", "workers": "worker"}
# To Kubernetes, a load balancer with no source range is open to everyone.
_NOBODY = "127.0.0.1/32"
# For the load balancer controllers of AWS (new and old), Google and Azure.
SCHEMES = {
    "internal": {
        "service.beta.kubernetes.io/aws-load-balancer-scheme": "internal",
        "service.beta.kubernetes.io/aws-load-balancer-internal": "true",
        "networking.gke.io/load-balancer-type": "Internal",
        "service.beta.kubernetes.io/azure-load-balancer-internal": "true",
    },
    "public": {"service.beta.kubernetes.io/aws-load-balancer-scheme": "internet-facing"},
}


def load_balancer(spec: ServiceSpec, platform: Platform) -> Json | None:
    """A RayService's `serveService`. KubeRay adds the ports and keeps the selector current."""
    if spec.expose == "cluster":
        return None
    service = {
        "metadata": {"annotations": SCHEMES[spec.expose]},
        "spec": {"type": "LoadBalancer", "loadBalancerSourceRanges": _source_ranges(spec)},
    }
    return dict(merge(service, https.on_balancer(spec, platform)))


def read_load_balancer(service: Located) -> tuple[str | None, list[str]]:
    """`expose` and `allow.serve`, from a `serveService`."""
    annotations = service.at("metadata", "annotations")
    for expose, marks in (
        SCHEMES.items() if service.at("spec", "type").text == "LoadBalancer" else ()
    ):
        if all(annotations.at(key).text == value for key, value in marks.items()):
            ranges = [each.text for each in service.at("spec", "loadBalancerSourceRanges").items]
            is_default = expose == "internal" and ranges == [*PRIVATE]
            return expose, [] if is_default else ranges
    return None, []


def _source_ranges(spec: ServiceSpec) -> list[object]:
    if _is_open_to_everyone(spec):
        return [EVERYONE]
    sources = spec.allow.get("serve", [*PRIVATE] if spec.expose == "internal" else [])
    return _once_known(sources, lambda known: [*cidrs_among(known)] or [_NOBODY])


def _is_open_to_everyone(spec: ServiceSpec) -> bool:
    return spec.expose == "public" and "serve" in spec.allow_public and "serve" not in spec.allow


def network_policies(name: str, spec: WorkloadSpec, operator: OperatorSpec) -> list[Json]:
    return [_policy(name, spec, operator, role) for role in ROLES if spec.network_policy]


def _policy(name: str, spec: WorkloadSpec, operator: OperatorSpec, role: Role) -> Json:
    own, spans = labels.selector(name, spec), spec.ports.spans()
    # On any port, since NCCL, Gloo and users' own code choose theirs at random.
    rules: list[object] = [{"from": [{"podSelector": {"matchLabels": own}}]}]
    if role == "head":
        polled = [spans[port] for port in ("dashboard", "serve")[: 1 + spec.kind.serves]]
        rules.append({"from": [_operator(operator)], "ports": _ports(polled)})
    if isinstance(spec, ServiceSpec):
        serve = {"ports": _ports([spans["serve"]])}
        if _is_open_to_everyone(spec):
            rules.append(serve)
        elif spec.expose != "cluster":
            # A request may arrive from the load balancer's own address, or from a node's.
            relays = [{"ipBlock": {"cidr": private}} for private in PRIVATE]
            rules.append({"from": [_EVERY_NAMESPACE, *relays], **serve})
        elif "serve" not in spec.allow:
            rules.append({"from": [_EVERY_NAMESPACE], **serve})
    for source, allowed in sorted(_allowed(spec, role).items()):
        rules += _once_known([source], partial(_rules, spans=allowed))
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


def _allowed(spec: WorkloadSpec, role: Role) -> dict[str, list[Span]]:
    """The ports that each source from outside may reach."""
    allow: Allow = dict(spec.allow)
    if spec.pod_monitor:
        prometheus = NAMESPACE + spec.pod_monitor.prometheus_namespace
        allow |= {port: [*allow.get(port, []), prometheus] for port in METRICS_PORTS}
    workers = {name: spec.ports_of(group) for name, group in spec.workers.items()}
    spans: dict[str, list[Span]] = {}
    head = spec.ports_of(spec.head)
    for each in openings(head, head, workers, allow):
        if each.target == role and each.source not in ROLES:
            spans.setdefault(each.source, []).append(each.span)
    return spans


def _rules(sources: Sequence[str], spans: list[Span]) -> list[object]:
    """No rule at all for an AWS id: one with no peer would admit everyone."""
    peers = [
        _namespace(each.removeprefix(NAMESPACE))
        if kind_of(each) == "namespace"
        else {"ipBlock": {"cidr": each}}
        for each in sources
        if kind_of(each) in ("namespace", "ipv4", "ipv6")
    ]
    return [{"from": peers, "ports": _ports(spans)}] if peers else []


def _once_known(sources: list[str], items: Callable[[list[str]], list[object]]) -> list[object]:
    """What kind of source an Output is shows only once it is known."""
    late = next((each for each in sources if isinstance(each, DeferredText)), None)
    return [DeferredItems(late, items, sources)] if late else items(sources)


def _operator(operator: OperatorSpec) -> Json:
    component = dig(operator.values, "componentOverride") or "kuberay-operator"
    # A wrong guess at someone else's namespace would leave jobs and services pending for ever.
    located = operator.installs or "namespace" in operator.model_fields_set
    return {
        **(_namespace(operator.namespace) if located else _EVERY_NAMESPACE),
        "podSelector": {"matchLabels": {"app.kubernetes.io/component": component}},
    }


def _namespace(name: str) -> Json:
    return {"namespaceSelector": {"matchLabels": {_NAMESPACE_LABEL: name}}}


def _ports(spans: Iterable[Span]) -> list[Json]:
    return [
        {"protocol": "TCP", "port": first, **({"endPort": last} if last > first else {})}
        for first, last in dict.fromkeys(spans)
    ]


class Admission(NamedTuple):
    """What a rule of a policy admits from one peer."""

    peer: Literal["anyone", "every namespace", "private networks", "operator", "allowed"]
    source: str  # as an entry of `allow`; empty for an operator that may be anywhere
    ports: list[Located]


def read_role(policy: Located) -> Role:
    return "head" if policy.at("metadata", "name").text.endswith("-head") else "workers"


def read_admissions(policy: Located) -> Iterator[Admission]:
    for rule in policy.at("spec", "ingress").items:
        ports = rule.at("ports").items
        if ports and not rule.at("from").items:
            yield Admission("anyone", "", ports)
        for peer in rule.at("from").items if ports else ():  # the workload's own pods have none
            namespace = peer.at("namespaceSelector", "matchLabels", _NAMESPACE_LABEL).text
            source = NAMESPACE + namespace if namespace else peer.at("ipBlock", "cidr").text
            if peer.at("podSelector"):
                yield Admission("operator", source, ports)
            elif source and rule.at("from", 0).value == _EVERY_NAMESPACE:
                yield Admission("private networks", source, ports)
            else:
                yield Admission("allowed" if source else "every namespace", source, ports)
