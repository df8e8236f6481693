"""The KubeRay operator's settings, and the Helm values that they generate."""

from collections.abc import Iterator

from pulumi_ray.core.data import Json, by_name, dig, merge
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error
from pulumi_ray.kubernetes.charts.settings import Chart
from pulumi_ray.kubernetes.schedulers.base import Scheduler
from pulumi_ray.kubernetes.types import DnsLabel, KubeRayVersion
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.kinds import CRON_JOB


class OperatorSpec(Chart):
    """The KubeRay operator."""

    version: KubeRayVersion = versions.DEFAULT_KUBERAY
    """The version of the chart and the operator."""
    namespace: DnsLabel = "kuberay-system"
    """Where the operator runs. Network policies allow traffic from there."""
    scheduled_jobs: bool | None = None
    """The feature gate that a job's `schedule` needs. Such a job in the stack file turns it on."""

    @property
    def runs_schedules(self) -> bool | None:
        """Whether RayCronJob's feature gate is on, or None if no setting says. `values` wins."""
        gates = by_name(self.values.get("featureGates")) or {}
        in_values = dig(gates, CRON_JOB.name, "enabled")
        return self.scheduled_jobs if in_values is None else bool(in_values)

    def problems(self) -> Iterator[Problem]:
        yield from super().problems()
        if self.scheduled_jobs and not versions.CRON_JOBS.holds(kuberay=self.version):
            message = f"KubeRay {self.version} has no such feature gate, and would not start."
            yield error(("scheduled_jobs",), message, f"Use {versions.CRON_JOBS}.")


def operator_values(operator: OperatorSpec, scheduler: Scheduler) -> Json:
    generated = scheduler.operator_values()
    if operator.scheduled_jobs:
        # This replaces the chart's list, which only repeats the operator's own defaults.
        generated = generated | {"featureGates": [{"name": CRON_JOB.name, "enabled": True}]}
    values: Json = merge(generated, operator.values)  # a null stays, since Helm gives it a meaning
    return values
