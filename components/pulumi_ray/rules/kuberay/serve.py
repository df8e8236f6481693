"""Rules for a RayService's Serve config, and what must agree with it."""

from collections.abc import Iterator

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.manifest import Group, Workload
from pulumi_ray.rules.kuberay.ports import LOOPBACK
from pulumi_ray.rules.kuberay.probes import targets
from pulumi_ray.upstream.endpoints import SERVE
from pulumi_ray.upstream.listeners import DEFAULT_PORTS


def _waits_for_proxy(group: Group) -> bool:
    if not group.container.at("readinessProbe"):
        return not group.is_head  # as KubeRay's own probe does
    return any(each.path == SERVE.path for each in targets(group, "readinessProbe"))


@rule("serve-port", Workload)
def serve_port(workload: Workload) -> Iterator[Problem]:
    """The container port named `serve` is the Serve config's HTTP port, on the head and on each
    worker, and the proxies listen on the pod's address."""
    if not (port := workload.serve_port):
        return
    fix = f"Declare {{name: serve, containerPort: {port}}}, or change http_options.port."
    own_service = workload.root.at("spec", "serveService", "spec", "ports")
    for group in workload.groups:
        declared, place = group.declared_ports.get("serve"), group.container.at("ports")
        used = group.is_head or not group.container.at("readinessProbe")
        if declared and declared.integer != port:
            yield (error if used else warning)(
                declared.path,
                f"the port named serve is {declared.text} on {group.name}, but the Serve config "
                f"has the proxy on {port}, so traffic and health checks go to a closed port.",
                fix,
            )
        elif not declared and used and port != DEFAULT_PORTS["serve"]:
            message = f"the proxy is on {port}, but {group.name} has no port named serve, so "
            yield error(place.path, f"{message}KubeRay asks {DEFAULT_PORTS['serve']}.", fix)
        elif not declared and group.is_head and place.items and not own_service:
            other = any(name.startswith("serve-") for name in group.declared_ports)
            outcome = "its Service may lack the HTTP port" if other else "Serve gets no Service"
            message = f"the head declares ports but none named serve, so {outcome}."
            yield (warning if other else error)(place.path, message, fix)
    if (host := workload.serve_config.at("http_options", "host")).text in LOOPBACK:
        message = f"the proxies listen on {host.text} alone, so no Service can reach them."
        yield error(host.path, message, "Use 0.0.0.0.")


@rule("serve-readiness", Workload)
def serve_readiness(workload: Workload) -> Iterator[Problem]:
    """A service's worker is ready when its own proxy is, so it needs one. The head must be ready
    before Serve starts at all."""
    location = workload.serve_config.at("proxy_location")
    for group in workload.groups if workload.kind.serves else ():
        probe = group.container.at("readinessProbe")
        if group.is_head:
            if _waits_for_proxy(group):
                message = "the head waits for Serve, which KubeRay starts only on a ready head."
                yield error(probe.path, message, "Probe the raylet or GCS here.")
        elif not _waits_for_proxy(group):
            yield warning(
                probe.path,
                f"this probe replaces KubeRay's check of the proxy, so {group.name} gets requests "
                "when it has none.",
                f"Ask {SERVE.path} on the Serve port.",
            )
        elif location.text in ("HeadOnly", "Disabled"):
            yield error(
                location.path,
                f"with {location.text}, {group.name} has no proxy, but its readiness probe asks "
                "one, so it would never be ready.",
                "Use proxy_location: EveryNode.",
            )
