"""Rules for a RayService: its options, its proxies, and the two clusters of an upgrade."""

import re
from collections.abc import Iterator

from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.located import NOTHING
from pulumi_ray.formats.manifest import INCREMENTAL, Group, Workload
from pulumi_ray.rules.manifests.cluster import refused
from pulumi_ray.rules.manifests.fields import embedded_yaml_problems
from pulumi_ray.rules.manifests.ports import LOOPBACK, probe_targets
from pulumi_ray.upstream.health_endpoints import SERVE
from pulumi_ray.upstream.listeners import DEFAULT_PORTS

_STRATEGIES = ("NewCluster", INCREMENTAL, "None")
_POSITIVE_DURATION = r"(?=.*[1-9])\+?(\d+|((\d+(\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h))+)"


@rule("service-settings", Workload)
def service_settings(service: Workload) -> Iterator[Problem]:
    """A service has a Serve config that parses, leaves its head's Service unnamed, and has usable
    timeouts and upgrade options."""
    if not service.kind.serves:
        return
    spec = service.root.at("spec")
    yield from _missing_applications(service)
    name = service.head.spec.at("headService", "metadata", "name")
    yield from refused(name, "since it names a service's head Service itself")
    if (delay := spec.at("rayClusterDeletionDelaySeconds")).number(0) < 0:
        yield from refused(delay, "below 0", "Use 0 or more.")
    timeout = service.root.at("metadata", "annotations", "ray.io/initializing-timeout")
    if timeout.text and not re.fullmatch(_POSITIVE_DURATION, timeout.text):
        yield from refused(
            timeout, "unless it is a positive duration", "Write it like 30m or 1800."
        )
    strategy = spec.at("upgradeStrategy", "type")
    if strategy.text not in _STRATEGIES:
        yield from refused(strategy, "with an unknown value", f"Use {listed(_STRATEGIES, 'or')}.")
    options = spec.at("upgradeStrategy", "clusterUpgradeOptions")
    step, surge = options.at("stepSizePercent"), options.at("maxSurgePercent")
    needs = {
        "enableInTreeAutoscaling": service.autoscales,
        "a gatewayClassName": options.at("gatewayClassName").text,
        "a positive intervalSeconds": options.at("intervalSeconds").number(0) > 0,
        "0 <= stepSizePercent <= maxSurgePercent <= 100": (
            0 <= step.number(-1) <= surge.number(100) <= 100
        ),
    }
    if service.upgrades_incrementally and (missing := [key for key in needs if not needs[key]]):
        when = f"{INCREMENTAL} without {listed(missing)}"
        yield from refused(strategy, when, "Add that, or use NewCluster.")


def _missing_applications(service: Workload) -> Iterator[Problem]:
    config = service.root.at("spec", "serveConfigV2")
    if unreadable := list(embedded_yaml_problems(config)):
        yield from unreadable
    elif config.value in (None, "") and not service.root.at("spec", "serveConfig"):
        message = "There is no serveConfigV2, so the service would never be ready."
        yield error(config.path, message, "Add it, as YAML text that lists the applications.")
    elif config.text and not service.serve_config.at("applications").value:
        message = "The Serve config has no applications, so the service would never be ready."
        yield error(config.path, message, "List them under applications.")


@rule("serve-port", Workload)
def serve_port(workload: Workload) -> Iterator[Problem]:
    """The container port named `serve` is the Serve config's HTTP port, on the head and on each
    worker, and the proxies listen on the pod's address."""
    if not (port := workload.serve_port):
        return
    fix = f"Declare {{name: serve, containerPort: {port}}}, or change http_options.port."
    service_ports = workload.root.at("spec", "serveService", "spec", "ports")
    for group in workload.groups:
        declared, ports = group.declared_ports.get("serve"), group.container.at("ports")
        is_used = group.is_head or not group.container.at("readinessProbe")
        if declared and declared.integer != port:
            yield (error if is_used else warning)(
                declared.path,
                f"The port named serve is {declared.text} on {group.name}, but the Serve config "
                f"has the proxy on {port}, so traffic and health checks go to a closed port.",
                fix,
            )
        elif not declared and is_used and port != DEFAULT_PORTS["serve"]:
            message = f"The proxy is on {port}, but {group.name} has no port named serve, so "
            yield error(ports.path, f"{message}KubeRay uses {DEFAULT_PORTS['serve']}.", fix)
        elif not declared and group.is_head and ports.items and not service_ports:
            has_other = any(name.startswith("serve-") for name in group.declared_ports)
            outcome = "its Service may lack the HTTP port" if has_other else "Serve gets no Service"
            message = f"The head declares ports but none named serve, so {outcome}."
            yield (warning if has_other else error)(ports.path, message, fix)
    if (host := workload.serve_config.at("http_options", "host")).text in LOOPBACK:
        message = f"The proxies listen on {host.text} alone, so no Service can reach them."
        yield error(host.path, message, "Use 0.0.0.0.")


@rule("serve-readiness", Workload)
def serve_readiness(workload: Workload) -> Iterator[Problem]:
    """A service's worker is ready when its own proxy is, so it needs one. The head must be ready
    before Serve starts at all."""
    if not workload.kind.serves:
        return
    location = workload.serve_config.at("proxy_location")
    for group in workload.groups:
        probe = group.container.at("readinessProbe")
        if group.is_head:
            if _waits_for_proxy(group):
                message = "The head waits for Serve, which KubeRay starts only on a ready head."
                yield error(probe.path, message, "Probe the raylet or GCS here.")
        elif not _waits_for_proxy(group):
            yield warning(
                probe.path,
                f"This probe replaces KubeRay's check of the proxy, so {group.name} gets requests "
                "while it has no proxy.",
                f"Probe {SERVE.path} on the Serve port.",
            )
        elif location.text in ("HeadOnly", "Disabled"):
            yield error(
                location.path,
                f"With {location.text}, {group.name} has no proxy, but its readiness probe checks "
                "the proxy, so it would never be ready.",
                "Use proxy_location: EveryNode.",
            )


def _waits_for_proxy(group: Group) -> bool:
    if not group.container.at("readinessProbe"):
        return not group.is_head  # as KubeRay's own probe does
    return any(target.path == SERVE.path for target in probe_targets(group, "readinessProbe"))


@rule("upgrade-shares-state", Workload)
def upgrade_shares_state(service: Workload) -> Iterator[Problem]:
    """During an upgrade a service runs two clusters. Each needs a store of its own for GCS, and
    a Service of its own for its head."""
    root, options = service.root, service.cluster.at("gcsFaultToleranceOptions")
    if not service.kind.serves or root.at("spec", "upgradeStrategy", "type").text == "None":
        return
    for name in (
        options.at("externalStorageNamespace"),
        root.at("metadata", "annotations", "ray.io/external-storage-namespace"),
        service.head.env.get("RAY_external_storage_namespace", NOTHING).at("value"),
    ):
        if name.text and "$(" not in name.text:
            yield warning(
                name.path,
                f"In an upgrade both clusters keep their state in Redis under {name.text}. The new "
                "one then looks ready before it is, and the old one is deleted too early.",
                "Remove it, so that each cluster's externalStorageNamespace is its own uid.",
            )
    head = service.head.spec.at("headService", "spec")
    for fixed in (head.at("clusterIP"), *(port.at("nodePort") for port in head.at("ports").items)):
        if fixed.text not in ("", "0", "None"):
            yield warning(
                fixed.path,
                "KubeRay creates a head Service for the service and one for each of its clusters, "
                f"and only one of them can have the {fixed.path[-1]} {fixed.text}.",
                "Remove it, and put it on a Service of your own.",
            )
    if (claim := options.at("storage", "claimName")).text:
        yield warning(
            claim.path,
            f"In an upgrade both heads mount {claim.text}, whose database takes one writer.",
            "Remove it, so that each cluster gets a claim, or set upgradeStrategy.type to None.",
        )
