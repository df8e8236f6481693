"""What a workload's `manifest` would open to everyone, without `allow_public`."""

import ipaddress
from collections.abc import Iterator
from contextlib import suppress

from pulumi_ray.core.placeholders import unknowns
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.settings.allow import whole_internet

# The head's Service has every port. Through each of these, a caller runs code.
_HEAD_PORTS = ("gcs", "dashboard", "client")
_RANGES_ANNOTATION = "service.beta.kubernetes.io/load-balancer-source-ranges"
_SERVE_SERVICE_ANNOTATION = "ray.io/enable-serve-service"


def exposure_problems(spec: WorkloadSpec, workload: Workload) -> Iterator[Problem]:
    """`workload` is the finished manifest, with its placeholders."""
    # Where `allow` itself names everyone, that setting has the finding.
    reported = [port for port, sources in spec.allow.items() if whole_internet(sources)]
    for place, opening, behind in _openings(workload):
        if ports := [port for port in behind if port not in (*spec.allow_public, *reported)]:
            fix = "Remove it, or use a LoadBalancer with loadBalancerSourceRanges of your own."
            if ports == ["serve"]:
                fix = "Remove it, and use expose with your networks in allow.serve."
            yield Problem(
                ("manifest", *place.path),
                f"{opening}, which would open {listed(ports)} to everyone who can reach it.",
                f"{fix} Or accept that with allow_public: [{', '.join(ports)}].",
            )


def _openings(workload: Workload) -> Iterator[tuple[Located, str, list[str]]]:
    """Each way in from outside the cluster that limits no source, with the ports behind it."""
    head, serves = workload.head.spec, workload.kind.serves
    services = [(head.at("headService"), [*_HEAD_PORTS, *(["serve"] if serves else [])])]
    if serves and not workload.upgrades_incrementally:
        services.append((workload.root.at("spec", "serveService"), ["serve"]))
    elif serves or workload.root.at("metadata", "annotations", _SERVE_SERVICE_ANNOTATION).is_true:
        services.append((NOTHING, ["serve"]))  # KubeRay takes only its type from the manifest
    for service, ports in services:
        if not _is_output(service) and not _is_output(service.at("spec")):
            for place, opening in _of_service(service, head.at("serviceType")):
                yield place, opening, ports
    if head.at("enableIngress").is_true:
        yield head.at("enableIngress"), "makes an Ingress", ["dashboard"]
    if workload.upgrades_incrementally:
        yield workload.root.at("spec", "upgradeStrategy", "type"), "makes a Gateway", ["serve"]


def _of_service(service: Located, default_type: Located) -> Iterator[tuple[Located, str]]:
    own_type = service.at("spec", "type")
    kind = own_type if own_type.text else default_type
    if kind.text == "NodePort":
        yield kind, "makes a Service with a port on every node"
    if kind.text == "LoadBalancer" and _allows_everyone(service):
        ranges = service.at("spec", "loadBalancerSourceRanges")
        yield ranges or kind, "makes a load balancer that limits no source"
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


def _is_output(part: Located) -> bool:
    return isinstance(part.value, str) and any(unknowns(part.value))
