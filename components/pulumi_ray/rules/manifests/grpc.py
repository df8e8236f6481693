"""The rule for Serve's gRPC port."""

from collections.abc import Iterator

from pulumi_ray.core.placeholders import holds_pending
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats.serve import ServeConfig
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.listeners import LISTENERS, SERVE_GRPC_DEFAULT


@rule("serve-grpc-port", ServeConfig)
def grpc_port(config: ServeConfig) -> Iterator[Problem]:
    """If Serve answers gRPC, the head declares that port under a name that starts with `serve-`,
    since Serve's Service carries no other."""
    workload, options = config.workload, config.root.at("grpc_options")
    ports = workload.head.container.at("ports")
    is_known = config.is_valid(options) and not holds_pending(ports.value)
    if not (options.at("grpc_servicer_functions").items and is_known and workload.groups):
        return
    port, kuberay = options.at("port").number(SERVE_GRPC_DEFAULT), workload.context.kuberay
    declared = workload.head.declared_ports.items()
    names = [name for name, number in declared if number.integer == port]
    if "serve" in names:
        return
    if not versions.SERVE_SERVICE_PORTS.holds(kuberay=kuberay):
        yield warning(
            options.path,
            f"KubeRay {kuberay} puts only the HTTP port on Serve's Service, so gRPC calls to its "
            f"port {port} fail.",
            f"Use {versions.SERVE_SERVICE_PORTS}, or add a Service of your own.",
        )
    elif not any(name.startswith("serve-") for name in names):
        yield warning(
            ports.path,
            f"Serve answers gRPC on {port}, but its Service carries only the head's ports named "
            "serve or serve-*, so calls to it fail.",
            f"Declare {{name: {LISTENERS['serve_grpc'].container_port}, containerPort: {port}}} "
            "on the head.",
        )
