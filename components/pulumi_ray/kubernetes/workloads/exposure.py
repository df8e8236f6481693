"""A service's load balancer, and what a workload's `manifest` would open to everyone."""

import ipaddress
from collections.abc import Callable, Iterator
from contextlib import suppress

from pulumi_ray.core.data import Json, merge
from pulumi_ray.core.placeholders import DeferredItems, DeferredText, unknowns
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.kubernetes.features import domain
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.workloads import grpc
from pulumi_ray.kubernetes.workloads.settings import ServiceSpec, WorkloadSpec
from pulumi_ray.settings.allow import cidrs_among, whole_internet
from pulumi_ray.upstream.cidrs import EVERYONE, PRIVATE
from pulumi_ray.upstream.listeners import SERVE_PORTS

# The head's Service has every port. Through each of these, a caller runs code.
_HEAD_PORTS = ("gcs", "dashboard", "client")
_RANGES_ANNOTATION = "service.beta.kubernetes.io/load-balancer-source-ranges"
_SERVE_SERVICE_ANNOTATION = "ray.io/enable-serve-service"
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
    """Returns a RayService's `serveService`. KubeRay adds the ports and updates the selector."""
    if spec.expose == "cluster":
        return None
    service = {
        "metadata": {"annotations": SCHEMES[spec.expose]},
        "spec": {"type": "LoadBalancer", "loadBalancerSourceRanges": _source_ranges(spec)},
    }
    has_grpc = bool(grpc.service_port(spec, platform.operator.version))
    return dict(merge(service, domain.service_additions(spec, platform, has_grpc)))


def _source_ranges(spec: ServiceSpec) -> list[object]:
    if is_open_to_everyone(spec):
        return [EVERYONE]
    sources = spec.allow.get("serve", [*PRIVATE] if spec.expose == "internal" else [])
    return items_once_known(sources, lambda known: [*cidrs_among(known)] or [_NOBODY])


def is_open_to_everyone(spec: ServiceSpec) -> bool:
    return spec.expose == "public" and "serve" in spec.allow_public and "serve" not in spec.allow


def items_once_known(
    sources: list[str], items: Callable[[list[str]], list[object]]
) -> list[object]:
    """Returns `items(sources)`, deferred if a source is an Output, whose kind is not known yet."""
    output = next((source for source in sources if isinstance(source, DeferredText)), None)
    return [DeferredItems(output, items, sources)] if output else items(sources)


@rule("port-public", mandatory=True)
def exposure_problems(spec: WorkloadSpec, workload: Workload) -> Iterator[Problem]:
    """A workload's `manifest` opens no port to everyone, unless `allow_public` names that port."""
    # Where `allow` itself names everyone, that setting has the finding.
    reported = [port for port, sources in spec.allow.items() if whole_internet(sources)]
    for field, effect, behind in _openings(workload):
        if "serve" in behind and grpc.port(spec) and not grpc.stays_inside(spec):
            behind = [*behind, "serve_grpc"]
        if ports := [port for port in behind if port not in (*spec.allow_public, *reported)]:
            fix = "Remove it, or use a LoadBalancer with loadBalancerSourceRanges of your own."
            if set(ports) <= set(SERVE_PORTS):
                fix = "Remove it, and use expose with your networks in allow.serve."
            yield error(
                ("manifest", *field.path),
                f"This {effect}, which would open {listed(ports)} to everyone who can reach it.",
                f"{fix} Or accept that with allow_public: [{', '.join(ports)}].",
            )


def _openings(workload: Workload) -> Iterator[tuple[Located, str, list[str]]]:
    """Yields each way in from outside the cluster that limits no source, with its ports."""
    head, serves = workload.head.spec, workload.kind.serves
    services = [(head.at("headService"), [*_HEAD_PORTS, *(["serve"] if serves else [])])]
    if serves and not workload.upgrades_incrementally:
        services.append((workload.root.at("spec", "serveService"), ["serve"]))
    elif serves or workload.root.at("metadata", "annotations", _SERVE_SERVICE_ANNOTATION).is_true:
        services.append((NOTHING, ["serve"]))  # KubeRay takes only its type from the manifest
    for service, ports in services:
        if not _is_output(service) and not _is_output(service.at("spec")):
            for field, effect in _service_openings(service, head.at("serviceType")):
                yield field, effect, ports
    if head.at("enableIngress").is_true:
        yield head.at("enableIngress"), "creates an Ingress", ["dashboard"]
    if workload.upgrades_incrementally:
        yield workload.root.at("spec", "upgradeStrategy", "type"), "creates a Gateway", ["serve"]


def _service_openings(service: Located, default_type: Located) -> Iterator[tuple[Located, str]]:
    own_type = service.at("spec", "type")
    kind = own_type if own_type.text else default_type
    if kind.text == "NodePort":
        yield kind, "creates a Service with a port on every node"
    if kind.text == "LoadBalancer" and _allows_everyone(service):
        ranges = service.at("spec", "loadBalancerSourceRanges")
        yield ranges or kind, "creates a load balancer that limits no source"
    if (addresses := service.at("spec", "externalIPs")).items:
        yield addresses, "gives a Service an address outside the cluster"


def _allows_everyone(service: Located) -> bool:
    """Kubernetes reads the annotation if the list is empty, and takes no range for all of them."""
    ranges = service.at("spec", "loadBalancerSourceRanges")
    annotation = service.at("metadata", "annotations", _RANGES_ANNOTATION)
    if any(unknowns([ranges.value, annotation.value])):
        return False  # it is validated again once it is known
    networks = []
    for text in [item.text for item in ranges.items] or annotation.text.split(","):
        with suppress(ValueError):
            networks.append(str(ipaddress.ip_network(text.strip(), strict=False)))
    return not networks or bool(whole_internet(networks))


def _is_output(field: Located) -> bool:
    return isinstance(field.value, str) and any(unknowns(field.value))
