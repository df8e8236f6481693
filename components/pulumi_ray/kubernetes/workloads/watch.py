"""Checks a workload's health in a preview or an update, since Pulumi sees only its own record."""

import asyncio
import time
from collections.abc import Iterator

import pulumi

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.kubernetes.client.reads import Address, ApiError
from pulumi_ray.kubernetes.ownership.state import recorded_object
from pulumi_ray.kubernetes.workloads.observation import Observation, missing, observe
from pulumi_ray.kubernetes.workloads.rollout import POLL_SECONDS, Rollout
from pulumi_ray.kubernetes.workloads.settings import WorkloadSpec
from pulumi_ray.remote.shared import health
from pulumi_ray.remote.shared.health import Finding
from pulumi_ray.runtime.component import declared_so_far
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.outputs import known
from pulumi_ray.runtime.reporting import RefusedError, UpdateError
from pulumi_ray.runtime.state import recorded_resources
from pulumi_ray.upstream.kinds import API_VERSION, KINDS

# For an operator or a scheduler to act on what this update has changed.
GRACE_SECONDS = 15


class WorkloadWatcher:
    def __init__(self, rollout: Rollout, spec: WorkloadSpec, manifest: Json) -> None:
        self._rollout, self._spec, self._manifest = rollout, spec, manifest

    async def check(self, resource: pulumi.CustomResource, *waits: object) -> None:
        """Reports what is wrong once Pulumi has applied the workload, and has done its `waits`.

        No output depends on this, and an error comes last, so that it keeps back no other edit.
        """
        rollout, metadata = self._rollout, self._manifest["metadata"]
        pending = (known(value) for value in (resource.id, *waits))
        applied, *results = await asyncio.gather(*pending, return_exceptions=True)
        if not applied or any(isinstance(item, BaseException) for item in (applied, *results)):
            return  # it is yet to be created, or has failed with a message of its own
        place = await known(with_outputs([metadata["name"], metadata["namespace"]]))
        if not (place and await rollout.cluster.access()):
            return
        is_recorded = await recorded_object(Address(API_VERSION, self._spec.kind.name, *place))
        with rollout.reading("whether the workload is healthy"):
            if not (is_recorded or await rollout.live()):  # `--target` has left it out
                return
            try:
                found = await self._settled_findings()
            except ApiError as failure:
                if not failure.is_forbidden:
                    raise
                rollout.report(_health_unknown(failure))
                return
        found = [item._replace(cause=rollout.redact(item.cause)) for item in found]
        if not getattr(self._spec, "wait", False):  # with it, a failed job fails the update
            rollout.report(_job_failed([item for item in found if item.subject == "job"]))
        try:
            rollout.report(_workload_unhealthy([item for item in found if item.subject != "job"]))
        except RefusedError as refusal:  # the settings have been applied, and not refused
            first = refusal.problems[0]
            raise UpdateError(
                f"{rollout.name}: {first.message} [{first.rule}]", first.fix
            ) from None

    async def _settled_findings(self) -> list[Finding]:
        """Waits for a head that is starting, and gives an error a moment to go away."""
        rollout = self._rollout
        if pulumi.runtime.is_dry_run():
            return health.findings((await self._observe(rollout.before)).facts)
        live = await rollout.live()
        seen = await self._observe(live)
        if live and dig(rollout.before, "metadata", "uid") != live["metadata"].get("uid"):
            # It is new, so Pulumi has waited for as long as it was told to.
            return [item for item in health.findings(seen.facts) if item.subject == "job"]
        if not (_errors(seen) or self._is_starting(seen)):
            return health.findings(seen.facts)
        await _other_steps()
        deadline = time.monotonic() + self._spec.ready_timeout_minutes * 60
        patience = time.monotonic() + GRACE_SECONDS
        while live and time.monotonic() < deadline:
            seen = await self._observe(live := await rollout.live())
            if not _errors(seen):
                if not self._is_starting(seen):
                    break
                patience = time.monotonic() + GRACE_SECONDS
            elif time.monotonic() >= patience:
                break
            rollout.log_pending(health.findings(seen.facts)[0].cause)
            await asyncio.sleep(POLL_SECONDS)
        if obstacle := seen.workload.obstacle:
            if self._is_starting(seen):
                fix = "To keep waiting, run `pulumi up` again."
                seen.workload.obstacle = obstacle._replace(kind="stuck", fix=fix)
            elif await _deletes_a_workload():  # which may hold its nodes, a quota or a volume
                seen.facts.is_awaited = False  # Pulumi deletes nothing after an error
        return health.findings(seen.facts)

    async def _observe(self, live: Json | None) -> Observation:
        kind = self._spec.kind
        if live:
            seen = await observe(self._rollout.cluster, kind, live)
        else:
            seen = missing(kind, "the Kubernetes cluster")
            seen.workload.is_suspended = dig(self._manifest, "spec", "suspend") is True
        seen.facts.name = await known(with_outputs(self._manifest["metadata"]["name"]))
        seen.facts.is_awaited = self._spec.ready_timeout_minutes > 0
        return seen

    @staticmethod
    def _is_starting(seen: Observation) -> bool:
        workload = seen.workload
        is_due = seen.facts.is_awaited and not workload.is_job and not workload.is_ready
        return bool(is_due and workload.obstacle and workload.obstacle.kind == "progress")


def _errors(seen: Observation) -> list[Finding]:
    return [finding for finding in health.findings(seen.facts) if finding.level == "error"]


async def _other_steps() -> None:
    """Waits until Pulumi has applied what our components declare, which may be the fix."""
    done: set[pulumi.Resource] = set()
    while pending := set(declared_so_far()) - done:
        await asyncio.gather(*(item.urn.future() for item in pending), return_exceptions=True)
        done |= pending


async def _deletes_a_workload() -> bool:
    declared = {
        (item.pulumi_resource_type, item.pulumi_resource_name) for item in declared_so_far()
    }
    types = {f"kubernetes:{API_VERSION}:{kind}" for kind in KINDS}
    recorded = ((item.type, item.name) for item in await recorded_resources() if item.type in types)
    return not declared.issuperset(recorded)


@rule("workload-unhealthy")
def _workload_unhealthy(found: list[Finding]) -> Iterator[Problem]:
    """A deployed cluster or service is still there and ready, and its pods can start. If it is
    gone or not ready, a preview warns and `pulumi up` fails."""
    for level, _, cause, fix in found:
        if level == "error" and pulumi.runtime.is_dry_run():
            yield warning((), cause, f"{fix} While this lasts, `pulumi up` fails.")
        elif level != "note":
            yield (error if level == "error" else warning)((), cause, fix)


@rule("job-failed")
def _job_failed(found: list[Finding]) -> Iterator[Problem]:
    """A job without `wait` has not failed, and neither has a schedule's last finished run."""
    for level, _, cause, fix in found:
        if level != "note":
            yield warning((), cause, fix)


@rule("health-unknown")
def _health_unknown(failure: ApiError) -> Iterator[Problem]:
    """The credentials may read a workload's pods and events, to tell whether it is healthy."""
    message = f"It is not known whether the workload is healthy: {failure}"
    yield warning((), message, "Ask for that permission.")
