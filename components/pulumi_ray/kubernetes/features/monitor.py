"""A workload's `pod_monitor`, which has Prometheus scrape its pods."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.types import DnsLabel
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.shared import Labels
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.listeners import DEFAULT_PORTS, LISTENERS

if TYPE_CHECKING:  # the workload's settings import this module's
    from pulumi_ray.kubernetes.platform import Platform
    from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec

METRICS_PORTS = [name for name in DEFAULT_PORTS if name.endswith("metrics")]
# Ray's Grafana dashboards tell clusters apart by this label.
_CLUSTER_LABEL = {
    "sourceLabels": ["__meta_kubernetes_pod_label_ray_io_cluster"],
    "targetLabel": "ray_io_cluster",
}


class PodMonitor(Spec):
    """A PodMonitor for the Prometheus Operator, whose CRDs must be installed."""

    prometheus_namespace: DnsLabel = "monitoring"
    """Where Prometheus runs. The network policy allows it to reach the metrics ports."""
    labels: Labels = {}
    """The labels that your Prometheus selects PodMonitors by."""


def pod_monitors(name: str, spec: WorkloadSpec, platform: Platform) -> list[Json]:
    if not spec.pod_monitor:
        return []
    secret = _token_secret_name(name, spec) if spec.uses_token(platform.operator.version) else None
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
            "podMetricsEndpoints": [drop_empty(endpoint) for endpoint in endpoints],
        },
    }
    return [monitor]


def metrics_lack_token(spec: WorkloadSpec, kuberay: str) -> bool:
    """Whether Ray wants the token for metrics, and a PodMonitor cannot name its Secret."""
    is_wanted = spec.uses_token(kuberay) and versions.METRICS_TOKEN.holds(ray=spec.ray_version)
    is_unnamed = spec.kind.makes_cluster and not spec.token_secret  # it is named after the cluster
    return bool(spec.pod_monitor and is_wanted and is_unnamed)


@rule("metrics-without-token")
def problems(spec: WorkloadSpec, platform: Platform) -> Iterator[Problem]:
    """A job or a service with `pod_monitor` has a `token_secret`, so that its metrics need the
    token."""
    if metrics_lack_token(spec, platform.operator.version):
        yield warning(
            ("pod_monitor",),
            f"A PodMonitor cannot know the Secret of a {spec.kind}'s token, so metrics need no "
            "token.",
            "To guard them, name a Secret of your own as token_secret.",
        )


def _token_secret_name(name: str, spec: WorkloadSpec) -> str | None:
    if spec.token_secret or spec.kind.makes_cluster:
        return spec.token_secret
    return re.sub("^[^a-z]", "r", name[-50:])  # KubeRay's CheckName
