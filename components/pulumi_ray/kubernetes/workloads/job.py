"""RayJob: a command that runs once, or on a schedule."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pulumi
import pulumi_kubernetes as k8s
from typing_extensions import Unpack

from pulumi_ray.args import JobArgs
from pulumi_ray.core.data import Json, dig, json_object
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.client.annotations import NO_WAIT, wait_for
from pulumi_ray.kubernetes.operator.existing import operator_deployments
from pulumi_ray.kubernetes.workloads import clean_up, job_runs, updates
from pulumi_ray.kubernetes.workloads.component import Links, Workload
from pulumi_ray.kubernetes.workloads.settings import JobSpec
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.outputs import known
from pulumi_ray.runtime.reporting import UpdateError

_DAY = 24 * 60 * 60


@dataclass(frozen=True)
class _Run:
    jobs: list[pulumi.Resource]  # the RayJob, if it is declared
    failure: pulumi.Input[str]  # empty unless the update has waited for the job, and it has failed


class RayJobArgs(JobArgs, Links): ...


class RayJob(Workload[JobSpec]):
    """A command on a Ray cluster of its own. An edit to what it runs runs it again."""

    _kept_head: Json = {}  # the setting, if the live job or the operator calls for another value

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[RayJobArgs],
    ) -> None:
        super().__init__(name, JobSpec, settings, opts)

    def _declare_kind(self, name: str) -> Json:
        if self._spec.kind.is_scheduled:
            self._declare_workload(name, NO_WAIT)  # it has no status until its first run
            return {}
        own_name = self._manifest["metadata"]["name"]
        metadata = labels.metadata(own_name, self._spec, job_runs.RECORD_SUFFIX)
        # The record outlasts a RayJob that is deleted. Whatever depends on the job waits for it.
        run: pulumi.Output[Any] = pulumi.Output.from_input(
            self._declare_run(name, metadata["name"])
        )
        manifest = pulumi.Output.from_input(with_outputs(self._manifest))
        digests = manifest.apply(lambda plain: json.dumps(job_runs.digests(plain)))
        failure: pulumi.Output[str] = run.apply(lambda declared: declared.failure)
        record = k8s.core.v1.ConfigMap(
            f"{name}-run",
            metadata=with_outputs(metadata)
            | {"annotations": {job_runs.RUN: digests, job_runs.FAILURE: failure}},
            opts=self._child(depends_on=run.apply(lambda declared: declared.jobs)),
        )

        def raise_if_failed(recorded: list[str]) -> str:
            if (cause := recorded[1]) and not pulumi.runtime.is_dry_run():
                raise UpdateError(f"{name}: the job failed {cause}", self._how_to_rerun())
            return str(own_name)

        if not self._spec.wait:
            return {}
        return {"object_name": pulumi.Output.all(record.id, failure).apply(raise_if_failed)}

    async def _is_over(self) -> bool:
        rollout, record_name = self._rollout, self._handle.object_name + job_runs.RECORD_SUFFIX
        if self._spec.kind.is_scheduled:
            return False
        with rollout.reading("whether the job has already run"):
            live = await rollout.live()
            record = None if live else await rollout.get("v1", "ConfigMap", record_name)
        last_run = json_object(dig(record, "metadata", "annotations", job_runs.RUN))
        if live and job_runs.has_ended(live):
            last_run = job_runs.digests(live)
        plain = last_run and await known(with_outputs(self._manifest))
        return bool(last_run and plain and job_runs.is_same_run(last_run, job_runs.digests(plain)))

    async def _before_applying(self) -> None:
        await super()._before_applying()
        spec, deployments = self._spec, None
        if self._operator.existing and spec.clean_up and spec.keep_failed_head_minutes != 0:
            with self._rollout.reading("whether the operator can keep the head of a failed job"):
                deployments = await operator_deployments(self._live)
            self._rollout.report(clean_up.problems(spec, self._operator, deployments))
        manifest = await known(with_outputs(self._manifest)) or self._manifest
        minutes = clean_up.minutes_for_live(spec, manifest, self._rollout.before, deployments)
        if minutes != spec.keep_failed_head_minutes:
            self._kept_head = {clean_up.SETTING: minutes}

    def _spec_for(self, live: Json | None) -> JobSpec:
        spec = super()._spec_for(live)
        return spec.model_copy(update=self._kept_head) if self._kept_head else spec

    def _how_to_rerun(self) -> str:
        name = self._manifest["metadata"]["name"]
        if self._is_deleted_after_run:
            return (
                f"To run it again, delete the ConfigMap {name}-run and run `pulumi up --refresh`."
            )
        return "Edit what it runs, or run it again with `pulumi up --replace` and the RayJob's URN."

    async def _declare_run(self, name: str, record_name: str) -> _Run:
        """Declare the RayJob, unless it has run as it is and has been deleted since."""
        await self._begun.future()
        rollout, live = self._rollout, self._rollout.before
        plain = await known(with_outputs(self._manifest))
        with rollout.reading("whether the job has already run"):
            record = None if live else await rollout.get("v1", "ConfigMap", record_name)
        recorded = dig(record, "metadata", "annotations") or {}
        last_run = json_object(recorded.get(job_runs.RUN))
        self._is_deleted_after_run = bool(
            plain and last_run and job_runs.is_same_run(last_run, job_runs.digests(plain))
        )
        if self._is_deleted_after_run:
            rollout.report(_outcome_unknown(self._spec, self._how_to_rerun()))
            return _Run([], recorded.get(job_runs.FAILURE, ""))
        if plain and live:
            rollout.report(_edit_deferred(updates.in_live_order(plain, live), live))
        paths = updates.replacing_paths(plain or self._manifest, live)
        if last_run:  # the state may hold a RayJob that is gone, and cannot be updated
            paths = [*paths, "spec"]
        if not self._spec.wait:
            waits, options = self._wait_annotations("jsonpath={.status.dashboardURL}"), {}
        else:
            # Wait for any outcome: after a failure, the provider would go on waiting for a success.
            waits = wait_for("jsonpath={.status.endTime}")
            options = {"transformations": [_with_status]}
            self._timeout = (1 + self._spec.retries) * ((self._spec.deadline_seconds or _DAY) + 60)
        job = self._declare_workload(
            name, waits, custom_timeouts=self._timeouts(), replace_on_changes=paths, **options
        )
        self._awaited = job.id
        if not self._spec.wait:
            return _Run([job], "")
        return _Run([job], pulumi.get(job, "status").apply(self._failure))

    def _failure(self, status: object) -> str:
        if dig(status, "jobStatus") == "SUCCEEDED":
            return ""
        return self._rollout.redact(f"({dig(status, 'reason')}): {dig(status, 'message')}")


@rule("job-edit-deferred")
def _edit_deferred(job: Json, live: Json) -> Iterator[Problem]:
    """An edit to a job's cluster does not come while the job runs, when only a retry gets it."""
    is_running = job_runs.has_started(live) and not job_runs.has_ended(live)
    is_same = job_runs.is_same_run(job_runs.digests(live), job_runs.digests(job))
    if is_running and is_same and updates.edits_cluster(job, live):
        yield warning(
            (),
            "The job is running, so this edit to its cluster applies only from its next try.",
            "To start it again now, run `pulumi up --replace` with the RayJob's URN.",
        )


@rule("job-outcome-unknown")
def _outcome_unknown(spec: JobSpec, how_to_rerun: str) -> Iterator[Problem]:
    """When a job's RayJob has been deleted, some update has seen whether the job finished."""
    if not spec.wait:
        message = (
            "The job's RayJob has been deleted, and no update saw whether the job ended. It is not "
            "started again."
        )
        yield warning((), message, how_to_rerun)


def _with_status(args: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult:
    """A CustomResource has only the outputs that it is told to expect."""
    return pulumi.ResourceTransformationResult({**args.props, "status": None}, args.opts)
