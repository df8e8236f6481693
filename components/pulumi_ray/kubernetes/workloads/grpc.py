"""A service's gRPC port. Serve listens on it only if `serve_config` names servicer functions."""

from collections.abc import Iterator
from typing import TypeVar

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.placeholders import DeferredText, as_preview, unknowns
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.kubernetes.workloads.pod_settings import Pods
from pulumi_ray.kubernetes.workloads.settings import ServiceSpec, WorkloadSpec
from pulumi_ray.settings.allow import cidrs_among, whole_internet
from pulumi_ray.settings.parse import must_be_plain
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.listeners import SERVE_GRPC_DEFAULT

W = TypeVar("W", bound=WorkloadSpec)
Listening = TypeVar("Listening", bound=WorkloadSpec | Pods)

PORT_SETTING = ("serve_config", "grpc_options", "port")


def port_in(serve_config: object, default: int = SERVE_GRPC_DEFAULT) -> int | None:
    """Returns the port on which Serve answers gRPC under this config, if it does."""
    options = Located(as_preview(serve_config)).at("grpc_options")
    port = options.at("port").number(default)
    return port if options.at("grpc_servicer_functions").value and port > 0 else None


def port(spec: WorkloadSpec) -> int | None:
    stated: int | None = spec.ports.serve_grpc
    if not isinstance(spec, ServiceSpec):
        return stated
    if isinstance(spec.serve_config.get("grpc_options"), DeferredText):
        return stated
    in_config = port_in(spec.serve_config, stated or SERVE_GRPC_DEFAULT)
    return in_config and (stated or in_config)


def stays_inside(spec: WorkloadSpec) -> bool:
    """Whether `allow.serve_grpc` keeps the port off a load balancer, by naming no CIDR.

    The pods then do not declare it, since KubeRay would put it on the load balancer's Service.
    The head's Service has no address of its own, so its name reaches undeclared ports too.
    """
    own = spec.allow.get("serve_grpc")
    if not isinstance(spec, ServiceSpec) or own is None or any(unknowns(own)):
        return False
    # An empty list holds for a load balancer from `manifest` too.
    return not own or (spec.expose != "cluster" and not cidrs_among(own))


def service_port(spec: WorkloadSpec, kuberay: str) -> int | None:
    """Returns the port if KubeRay puts it on Serve's Service, and so on the load balancer."""
    is_forwarded = spec.kind.serves and versions.SERVE_SERVICE_PORTS.holds(kuberay=kuberay)
    return port(spec) if is_forwarded and not stays_inside(spec) else None


def with_port(spec: W) -> W:
    """Returns the settings with `ports.serve_grpc` as Serve listens, wherever that was written."""
    number = port(spec)

    def listening(node: Listening) -> Listening:
        ports = node.ports.model_copy(update={"serve_grpc": number})
        return node.model_copy(update={"ports": ports})  # type: ignore[return-value]

    if number == spec.ports.serve_grpc:
        return spec
    workers = {name: listening(group) for name, group in spec.workers.items()}
    return listening(spec).model_copy(update={"head": listening(spec.head), "workers": workers})


def config_additions(spec: ServiceSpec) -> Json:
    """Returns what Serve's config needs to listen on `ports.serve_grpc`."""
    stated = spec.ports.serve_grpc
    return {"grpc_options": {"port": stated}} if stated and port(spec) else {}


def problems(spec: WorkloadSpec) -> Iterator[Problem]:
    if not (isinstance(spec, ServiceSpec) and (number := port(spec))):
        return
    written = Located(dig(dict(spec), *PORT_SETTING))
    if isinstance(written.value, DeferredText):
        yield must_be_plain(PORT_SETTING)
    elif written.number(number) != number:
        message = (
            f"The port {written.text} differs from ports.serve_grpc, which is {number}, so the "
            "Service would forward calls to a closed port."
        )
        yield error(PORT_SETTING, message, "Keep one of the two.")
    if not stays_inside(spec):
        yield from _opened_with_http(spec, number)


@rule("port-public", mandatory=True)
def _opened_with_http(spec: ServiceSpec, number: int) -> Iterator[Problem]:
    """A load balancer has one list of sources, so Serve's two ports are open to the same ones,
    unless `allow.serve_grpc` names no CIDR."""
    http, own = spec.allow.get("serve"), spec.allow.get("serve_grpc")
    if own is None:
        is_open = spec.expose == "public" if http is None else bool(whole_internet(http))
        if is_open and "serve" in spec.allow_public and "serve_grpc" not in spec.allow_public:
            yield error(
                ("allow_public",),
                f"This would open Serve's gRPC port {number} to everyone too, and that port asks "
                "for no token.",
                "To keep it inside Kubernetes, name its callers' namespaces in allow.serve_grpc. "
                "Or accept that with allow_public: [serve, serve_grpc].",
            )
    elif spec.expose == "cluster":
        return
    elif any(unknowns(own)):  # it decides whether the load balancer has the port
        yield must_be_plain(("allow", "serve_grpc"))
    elif http is None or (not any(unknowns(http)) and cidrs_among(own) != cidrs_among(http)):
        yield error(
            ("allow", "serve_grpc"),
            "These networks differ from those of allow.serve, but a load balancer allows the "
            f"same sources on all of its ports, so {number} would be open to others.",
            "Remove allow.serve_grpc, which then follows serve. Or name only namespaces in it, "
            "which keeps the port off the load balancer.",
        )


@rule("port-public", mandatory=True)
def declared_problems(spec: WorkloadSpec, workload: Workload) -> Iterator[Problem]:
    """No override puts a gRPC port on the load balancer that `allow.serve_grpc` keeps off it."""
    if stays_inside(spec) and (number := port(spec)) and (name := forwarded_as(workload, number)):
        yield error(
            ("allow", "serve_grpc"),
            f"This names no CIDR, but the head declares {number} as {name}, which KubeRay puts on "
            "Serve's Service and its load balancer.",
            "Remove that port from the override, or remove allow.serve_grpc.",
        )


def forwarded_as(workload: Workload, number: int) -> str | None:
    """Returns the name under which KubeRay puts a port of the head on Serve's Service."""
    names = (name for name, port in workload.head.declared_ports.items() if port.integer == number)
    return next((name for name in names if name.startswith("serve-")), None)
