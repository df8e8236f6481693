"""What KubeRay refuses in a RayService, though only after the API server has accepted it."""

import re
from collections.abc import Iterator

from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule
from pulumi_ray.formats.manifest import INCREMENTAL, Workload
from pulumi_ray.rules.kuberay.validation import embedded_mapping, refused

_STRATEGIES = ("NewCluster", INCREMENTAL, "None")
_POSITIVE_DURATION = r"(?=.*[1-9])\+?(\d+|((\d+(\.\d*)?|\.\d+)(ns|us|µs|ms|s|m|h))+)"


@rule("service-settings", Workload)
def service_settings(service: Workload) -> Iterator[Problem]:
    """A service has a Serve config that parses, leaves its head's Service unnamed, and has usable
    timeouts and upgrade options."""
    if not service.kind.serves:
        return
    spec = service.root.at("spec")
    yield from _without_applications(service)
    name = service.head.spec.at("headService", "metadata", "name")
    yield from refused(name, "since it names a service's head Service itself")
    if (delay := spec.at("rayClusterDeletionDelaySeconds")).number(0) < 0:
        yield from refused(delay, "below 0", "Use 0 or more.")
    timeout = service.root.at("metadata", "annotations", "ray.io/initializing-timeout")
    if timeout.text and not re.fullmatch(_POSITIVE_DURATION, timeout.text):
        yield from refused(timeout, "as no positive duration", "Write it like 30m or 1800.")
    strategy = spec.at("upgradeStrategy", "type")
    if strategy.text not in _STRATEGIES:
        yield from refused(strategy, "as unknown", f"Use {listed(_STRATEGIES, 'or')}.")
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
        yield from refused(strategy, f"without {listed(missing)}", "Add that, or use NewCluster.")


def _without_applications(service: Workload) -> Iterator[Problem]:
    text = service.root.at("spec", "serveConfigV2")
    if unreadable := list(embedded_mapping(text)):
        yield from unreadable
    elif text.value in (None, "") and not service.root.at("spec", "serveConfig"):
        message = "there is no serveConfigV2, so the service would never be ready."
        yield error(text.path, message, "Add it, as YAML text that lists the applications.")
    elif text.text and not service.serve_config.at("applications").value:
        message = "the Serve config has no applications, so the service would never be ready."
        yield error(text.path, message, "List them under applications.")
