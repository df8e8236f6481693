"""How a node's health is checked. Always by HTTP: exec probes time out under load."""

from pulumi_ray.core.data import Json
from pulumi_ray.settings.ports import Ports
from pulumi_ray.settings.shared import Probes
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.endpoints import GCS, NODE, RAYLET, SERVE, Endpoint
from pulumi_ray.upstream.listeners import Role


def pod_probes(probes: Probes, ports: Ports, role: Role, ray_version: str, serves: bool) -> Json:
    if versions.UNIFIED_HEALTH_ENDPOINT.holds(ray=ray_version):
        live = ready = NODE
    else:
        # A probe has one address, so two probes share the work. A raylet exits without GCS.
        live, ready = RAYLET, (GCS if role == "head" else RAYLET)

    def probe(endpoint: Endpoint, failures: int) -> Json:
        return {
            "httpGet": endpoint.on(ports),
            "periodSeconds": probes.period_seconds,
            "timeoutSeconds": probes.timeout_seconds,
            "failureThreshold": failures,
        }

    # A draining proxy must leave the Service at once. KubeRay watches the head's proxy itself.
    proxied = serves and role == "workers"
    return {
        "startupProbe": probe(live, -(-probes.startup_seconds // probes.period_seconds)),
        "readinessProbe": probe(SERVE, 1) if proxied else probe(ready, probes.failure_threshold),
        "livenessProbe": probe(live, probes.failure_threshold),
    }
