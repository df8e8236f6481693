"""The cost of a stack that installs both charts, beside two `helm.v3.Release` resources."""

import statistics
import time
from collections.abc import Iterator

from pulumi_ray.upstream import versions
from sandbox import Sandbox, Stack, UnavailableError
from sandbox.supplied import Supplied
from tools.bench import Ratio

_RUNS = 3
_RELEASES = """
import pulumi, pulumi_kubernetes as k8s
from pulumi_ray.kubernetes.operator.settings import OperatorSpec, operator_values
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.schedulers.volcano.chart import critical_pods_quota, volcano_values
from pulumi_ray.kubernetes.schedulers.volcano.settings import VolcanoSpec

settings = pulumi.Config("ray").require_object("environment")["kubernetes"]
volcano, operator = VolcanoSpec(**settings["volcano"]), OperatorSpec(**settings["operator"])

def release(chart, spec, values, after):
    return k8s.helm.v3.Release(
        chart, name=chart, chart=chart, version=spec.version, namespace="default", values=values,
        repository_opts={"repo": spec.repository}, opts=pulumi.ResourceOptions(depends_on=after),
    )

quota = k8s.core.v1.ResourceQuota("critical", spec=critical_pods_quota())
first = release("volcano", volcano, volcano_values(volcano), quota)
values = operator_values(operator, Platform(operator, volcano).scheduler)
release("kuberay-operator", operator, values, first)
"""


def measure() -> Iterator[Ratio]:
    supplied = Supplied.from_environment()
    if not supplied.runs_operators:
        raise UnavailableError("it needs the real programs of docs/conformance.md")
    with Sandbox(aws=False, node=[versions.NEWEST_RAY], supplied=supplied) as sandbox:
        platform = {"ray_version": versions.NEWEST_RAY, "kubernetes": sandbox.chart_settings}
        theirs = sandbox.stack("releases", {"ray:environment": platform}, _RELEASES)
        their_size, their_time = _deploy_and_measure(theirs)
        theirs.destroy()
        size, seconds = _deploy_and_measure(sandbox.stack("charts", {"ray:environment": platform}))
        shared = {"operator": {"existing": True}, "volcano": {"existing": True}}
        idle = {"c": {"ready_timeout_minutes": 0, "image": "none"}}
        team = platform | {"kubernetes": {**shared, "clusters": idle}}
        team_size, team_time = _deploy_and_measure(sandbox.stack("team", {"ray:environment": team}))
    yield Ratio("State with both charts / as Releases", size, their_size, None, "MB")
    yield Ratio("Their unchanged preview / as Releases", seconds, their_time, 1.5)
    yield Ratio("State of a team's stack / the Releases", team_size, their_size, None, "MB")
    yield Ratio("Its unchanged preview / the Releases", team_time, their_time, None)


def _deploy_and_measure(stack: Stack) -> tuple[float, float]:
    """The size of its export in MB, and the median time of an unchanged preview."""
    stack.up()
    times = []
    for _ in range(_RUNS):
        started = time.monotonic()
        stack.preview("--expect-no-changes")
        times.append(time.monotonic() - started)
    return len(stack.run("stack", "export").stdout.encode()) / 1e6, statistics.median(times)
