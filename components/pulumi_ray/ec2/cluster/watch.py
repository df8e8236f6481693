"""Watches a head during a preview or an update, since Pulumi sees only what it has recorded."""

import asyncio
import json
import time
from collections.abc import Iterator

import pulumi
import pulumi_aws as aws

from pulumi_ray.aws.invoke import InvokeError, filters, or_warn, uncached
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.remote.shared import health, report
from pulumi_ray.remote.shared.bucket import STATUS
from pulumi_ray.remote.shared.facts import Facts
from pulumi_ray.remote.shared.health import Finding
from pulumi_ray.remote.shared.report import Report
from pulumi_ray.runtime import reporting
from pulumi_ray.runtime.outputs import in_background, known

POLL_SECONDS = 2


class HeadWatcher:
    def __init__(
        self,
        name: str,
        bucket: aws.s3.Bucket,
        head: aws.ec2.Instance,
        sha256: pulumi.Output[str],
        with_workers: bool,
        opts: pulumi.ResourceOptions,
    ) -> None:
        self._name, self._bucket, self._head, self._sha256 = name, bucket, head, sha256
        self._with_workers, self._opts = with_workers, opts
        self._printed: set[str] = set()

    def recheck_trigger(self) -> pulumi.Output[str | None]:
        """Returns the time if the cluster is unhealthy, so that the wait runs again with no edit.

        A preview also warns of the cause.
        """

        async def check() -> str | None:
            lost, status = await asyncio.gather(self._describe_lost_head(), self._read_status())
            found = self._findings(status, lost)
            failure = next((finding for finding in found if finding.level == "error"), None)
            if pulumi.runtime.is_dry_run():
                problems = _cluster_unhealthy(failure) if failure else _warnings(found)
                reporting.report(self._name, problems)
            return str(time.time()) if failure else None

        return pulumi.Output.from_input(check())

    def show_progress(self, until: aws.lambda_.Invocation) -> None:
        """Prints each step while `pulumi up` waits, and then warns of failures that it allowed."""

        async def follow() -> None:
            await known(self._head.id)
            done = asyncio.ensure_future(until.id.future())
            has_waited = False
            while not (await asyncio.wait([done], timeout=POLL_SECONDS))[0]:
                has_waited = True
                self._print_new_steps(await self._read_status())
            if not done.exception() and (status := await self._read_status()):
                if has_waited:
                    self._print_new_steps(status)
                reporting.report(self._name, _warnings(found := self._findings(status)))
                for finding in found:
                    if finding.subject == "outdated":
                        pulumi.log.info(str(finding), self._opts.parent)

        if not pulumi.runtime.is_dry_run():
            in_background(follow())

    def _findings(self, status: Report | None, lost: str | None = None) -> list[Finding]:
        return health.findings(Facts(report=status, lost_head=lost, is_awaited=self._with_workers))

    async def _describe_lost_head(self) -> str | None:
        """Returns what to do about a stopped or terminated head, or None if it may be running."""

        async def may_be_in(*states: str) -> bool:
            answer = await or_warn(
                "ec2/getInstances",
                {"filters": filters({"instance-id": head}), "instanceStateNames": [*states]},
                self._opts,
                "A stopped or terminated head is not noticed.",
                "To notice it, allow ec2:DescribeInstances.",
            )
            return answer.get("ids") != []  # without an answer, it may be

        if not (head := await known(self._head.id)) or await may_be_in("pending", "running"):
            return None
        state = "stopped" if await may_be_in("stopping", "stopped") else "terminated"
        return report.describe_lost_head(head, state, await known(self._bucket.region))

    async def _read_status(self) -> Report | None:
        """Returns None unless the report is this head's, and is about this cluster YAML."""
        if not (values := await known([self._bucket.bucket, self._head.id, self._sha256])):
            return None
        bucket, head, sha256 = values
        try:
            answer = await uncached("s3/getObject", {"bucket": bucket, "key": STATUS}, self._opts)
        except InvokeError:  # there is none at first
            return None
        status: Report = json.loads(answer.get("body") or "{}")
        return status if report.is_about(status, head, sha256) else None

    def _print_new_steps(self, status: Report | None) -> None:
        lines = ["the head is booting, installing Ray or picking the settings up"]
        if status:
            lines = [f"the head is at the step: {step}" for step in status["steps"]]
            if self._with_workers:
                groups = report.groups_below_min(status)
                lines += (report.describe_progress(name, group) for name, group in groups.items())
        for line in lines:
            if line not in self._printed:
                self._printed.add(line)
                pulumi.log.info(f"Waiting: {line}", self._opts.parent, ephemeral=True)


def _warnings(found: list[Finding]) -> list[Problem]:
    tolerated = [finding for finding in found if finding.level == "warning"]
    return [*_workers_failing(tolerated), *_disk_full(tolerated)]


@rule("cluster-unhealthy")
def _cluster_unhealthy(failure: Finding) -> Iterator[Problem]:
    """At preview, the head runs and reports, and no group is below its `min` for a failure that
    keeps coming back. Switching this off does not keep `pulumi up` from failing."""
    yield warning((), failure.cause, f"{failure.fix} While this lasts, `pulumi up` fails.".strip())


@rule("workers-failing")
def _workers_failing(tolerated: list[Finding]) -> Iterator[Problem]:
    """No workers keep failing to launch or to set up, in a group that `pulumi up` does not wait
    for or for which AWS has no capacity."""
    for _, subject, cause, fix in tolerated:
        if subject == "workers":
            yield warning((), cause, f"{fix} `pulumi up` does not wait.")


@rule("disk-full")
def _disk_full(tolerated: list[Finding]) -> Iterator[Problem]:
    """No worker's disk is full."""
    for finding in tolerated:
        if finding.subject == "disk":
            yield warning((), str(finding), "`pulumi up` does not wait for that.")
