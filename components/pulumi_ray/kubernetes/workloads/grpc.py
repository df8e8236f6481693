"""A service's gRPC port. Serve listens on it only if `serve_config` names servicer functions."""

from collections.abc import Iterator
from typing import TypeVar

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.placeholders import DeferredText, as_preview, unknowns
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.formats.located import Located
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


def service_port(spec: WorkloadSpec, kuberay: str) -> int | None:
    """Returns the port if KubeRay puts it on Serve's Service, and so on the load balancer."""
    is_forwarded = spec.kind.serves and versions.SERVE_SERVICE_PORTS.holds(kuberay=kuberay)
    return port(spec) if is_forwarded else None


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
    if spec.expose != "cluster":
        yield from _opened_with_http(spec, number)


@rule("port-public", mandatory=True)
def _opened_with_http(spec: ServiceSpec, number: int) -> Iterator[Problem]:
    """A load balancer has one list of sources, so Serve's two ports are open to the same ones."""
    http, own = spec.allow.get("serve"), spec.allow.get("serve_grpc")
    if own is not None and not any(unknowns([http, own])):
        if http is None or cidrs_among(own) != cidrs_among(http):
            yield error(
                ("allow", "serve_grpc"),
                "These networks differ from those of allow.serve, but a load balancer allows the "
                f"same sources on all of its ports, so {number} would be open to others.",
                "Give both the same CIDRs, or remove allow.serve_grpc, which then follows serve.",
            )
    elif "serve" in spec.allow_public and "serve_grpc" not in spec.allow_public:
        is_limited = http is not None and (any(unknowns(http)) or not whole_internet(http))
        if not is_limited and (http is not None or spec.expose == "public"):
            yield error(
                ("allow_public",),
                f"The load balancer would open Serve's gRPC port {number} to everyone too, and "
                "that port asks for no token.",
                "Accept that with allow_public: [serve, serve_grpc], or name your networks in "
                "allow.serve.",
            )
