"""Ray's health endpoints."""

from typing import NamedTuple

from pulumi_ray.core.data import Json


class Endpoint(NamedTuple):
    port_name: str
    path: str

    def on(self, ports: object) -> Json:
        """`ports` is a `Ports`, which `check` does not load."""
        return {"path": self.path, "port": getattr(ports, self.port_name)}


NODE = Endpoint("agent", "/api/healthz")
RAYLET = Endpoint("agent", "/api/local_raylet_healthz")
GCS = Endpoint("dashboard", "/api/gcs_healthz")
SERVE = Endpoint("serve", "/-/healthz")
AUTOSCALER = Endpoint("autoscaler_metrics", "/metrics")
