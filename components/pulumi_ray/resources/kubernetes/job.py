"""RayJob: a command that runs once, or on a schedule."""

import pulumi
from typing_extensions import Unpack

from pulumi_ray.args import JobArgs
from pulumi_ray.core.data import Json, dig
from pulumi_ray.resources.kubernetes.base import NO_WAIT, wait_for
from pulumi_ray.resources.kubernetes.workloads import Links, Workload
from pulumi_ray.spec.kubernetes.workloads import JobSpec

_DAY = 24 * 60 * 60


class RayJobArgs(JobArgs, Links): ...


class RayJob(Workload[JobSpec]):
    """A command on a Ray cluster of its own. Any edit runs it again, unless it has a schedule."""

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[RayJobArgs],
    ) -> None:
        super().__init__(name, JobSpec, settings, opts)

    def _run(self, name: str) -> Json:
        if self._spec.kind.is_scheduled:
            self._declare_workload(name, NO_WAIT)  # it has no status until its first run
            return {}
        if not self._spec.wait:
            waits = self._if_waiting("jsonpath={.status.dashboardURL}")
            self._awaited = self._declare_workload(name, waits, custom_timeouts=self._timeouts()).id
            return {}
        # For any end: the provider would wait on for a success after a failure.
        self._timeout = (1 + self._spec.retries) * ((self._spec.deadline_seconds or _DAY) + 60)
        job = self._declare_workload(
            name,
            wait_for("jsonpath={.status.endTime}"),
            custom_timeouts=self._timeouts(),
            transformations=[_with_status],
        )
        self._awaited = job.id

        def succeeded(status: object) -> str:
            if dig(status, "jobStatus") != "SUCCEEDED" and not pulumi.runtime.is_dry_run():
                raise pulumi.RunError(
                    f"{name}: the job failed ({dig(status, 'reason')}): {dig(status, 'message')}\n"
                    "  Edit it, or run it again with `pulumi up --replace` and the RayJob's URN."
                )
            return str(self._manifest["metadata"]["name"])

        return {"object_name": pulumi.get(job, "status").apply(succeeded)}


def _with_status(args: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult:
    """A CustomResource has only the outputs that it is told to expect."""
    return pulumi.ResourceTransformationResult({**args.props, "status": None}, args.opts)
