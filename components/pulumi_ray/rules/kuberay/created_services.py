"""What the API server accepts in a workload, and then refuses in the Services made from it."""

from collections.abc import Iterator

from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule
from pulumi_ray.core.shapes import misfits
from pulumi_ray.formats.invalid_values import invalid_keys, is_set
from pulumi_ray.formats.operator_created import Service
from pulumi_ray.rules.kuberay.created_pods import Fault
from pulumi_ray.upstream.kubernetes_values import ANNOTATION_KEY, SERVICE_TYPE

_EXTERNAL = ("NodePort", "LoadBalancer")
_ONLY_FOR_TYPES = {
    "allocateLoadBalancerNodePorts": ("LoadBalancer",),
    "externalTrafficPolicy": _EXTERNAL,
    "healthCheckNodePort": ("LoadBalancer",),
    "loadBalancerClass": ("LoadBalancer",),
    "loadBalancerSourceRanges": ("LoadBalancer",),
}


@rule("service-refused", Service)
def service_refused(service: Service) -> Iterator[Problem]:
    """Kubernetes accepts the head's Service and Serve's: their type, the fields that go with that
    type, and their ports together with those that KubeRay adds."""
    found, kind = list(service.misfits), service.type
    if kind.text and service.is_valid(kind):
        found += misfits(kind.value, SERVICE_TYPE, kind.path)
    if service.is_for_head:
        found += invalid_keys(service.workload.cluster.at("headServiceAnnotations"), ANNOTATION_KEY)
    for misfit in found:
        yield error(misfit.path, f"{misfit.message}, so no Service can be created.", misfit.fix)
    has_type = service.is_valid(kind) and (not kind.text or SERVICE_TYPE.accepts(kind.text))
    for part, cause, fix in (*_ports(service), *(_against_type(service) if has_type else ())):
        if service.is_valid(part):
            yield error(part.path, f"{cause}, so no Service can be created.", fix)


def _ports(service: Service) -> Iterator[Fault]:
    own, added = service.of_type("ServicePort"), service.head_ports
    if not service.is_valid(service.workload.head.container.at("ports")):
        return
    if not service.is_for_head:
        added = {k: v for k, v in added.items() if k not in (p.at("name").text for p in own)}
        if not own and not added:
            yield service.template.at("spec", "ports"), "there is no port", "Add one named serve."
    names, numbers = set(added), dict[tuple[int | None, str], str]()
    for label, port in added.items():
        if (other := numbers.setdefault((port.integer, "TCP"), label)) != label:
            cause = f"the ports {other} and {label} are both {port.text}"
            yield port if port.path else added[other], cause, "Keep one of the two names."
    for port in own:
        name, number = port.at("name"), port.at("port")
        key = (number.integer, port.at("protocol").text or "TCP")
        fix = "KubeRay adds the head's container ports itself. List only others here."
        if not name.text and len(own) + len(added) > 1:
            yield name, f"the port {number.text} is one of several and has no name", "Name it."
        elif name.text in names:
            yield name, f"two ports are named {name.text}", fix if added else "Rename one."
        elif key in numbers:
            yield number, f"the port {number.text} is also KubeRay's {numbers[key]}", fix
        names.add(name.text)


def _against_type(service: Service) -> Iterator[Fault]:
    spec, kind = service.template.at("spec"), service.type.text or "ClusterIP"
    for field, kinds in _ONLY_FOR_TYPES.items():
        has_addresses = field == "externalTrafficPolicy" and is_set(spec.at("externalIPs"))
        if is_set(spec.at(field)) and kind not in kinds and not has_addresses:
            yield spec.at(field), f"{field} is set on a {kind}", f"Use type: {listed(kinds, 'or')}."
    for port in (each.at("nodePort") for each in service.of_type("ServicePort")):
        if port.integer and kind == "ClusterIP":
            yield port, f"nodePort {port.text} is set on a ClusterIP", "Use type: NodePort."
    if (address := spec.at("clusterIP")).text == "None" and kind in _EXTERNAL:
        yield address, f"a {kind} has clusterIP: None", "Remove clusterIP."
    if kind == "ExternalName" and not spec.at("externalName").text:
        yield service.type, "an ExternalName has no externalName", "Use ClusterIP."
