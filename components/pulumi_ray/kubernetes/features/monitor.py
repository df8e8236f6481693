"""A workload's PodMonitor."""

import re

from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.upstream.listeners import DEFAULT_PORTS, LISTENERS

METRICS_PORTS = [name for name in DEFAULT_PORTS if name.endswith("metrics")]
# Ray's Grafana dashboards tell clusters apart by this label.
_CLUSTER_LABEL = {
    "sourceLabels": ["__meta_kubernetes_pod_label_ray_io_cluster"],
    "targetLabel": "ray_io_cluster",
}


def pod_monitors(name: str, spec: WorkloadSpec, kuberay: str) -> list[Json]:
    if not spec.pod_monitor:
        return []
    secret = _token_secret(name, spec) if spec.uses_token(kuberay) else None
    bearer = secret and {"credentials": {"name": secret, "key": "auth_token"}}
    endpoints = [
        # By name, so that each group is scraped on its own number.
        {
            "port": LISTENERS[port].container_port,
            "authorization": bearer,
            "relabelings": [_CLUSTER_LABEL],
        }
        for port in METRICS_PORTS
    ]
    monitor = {
        "apiVersion": "monitoring.coreos.com/v1",
        "kind": "PodMonitor",
        "metadata": labels.metadata(name, spec, more=spec.pod_monitor.labels),
        "spec": {
            "selector": {"matchLabels": labels.selector(name, spec)},
            "podMetricsEndpoints": [drop_empty(each) for each in endpoints],
        },
    }
    return [monitor]


def _token_secret(name: str, spec: WorkloadSpec) -> str | None:
    if spec.token_secret or spec.kind.makes_cluster:
        return spec.token_secret
    return re.sub("^[^a-z]", "r", name[-50:])  # KubeRay's CheckName
