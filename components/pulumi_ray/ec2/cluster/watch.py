"""Accompanies a head through a preview or an update. Pulumi sees only what it has recorded."""

import asyncio
import json
import time

import pulumi
import pulumi_aws as aws

from pulumi_ray.aws.invoke import InvokeError, filters, or_warn, uncached
from pulumi_ray.remote.shared import report
from pulumi_ray.remote.shared.bucket import STATUS
from pulumi_ray.remote.shared.report import Report
from pulumi_ray.runtime.outputs import in_background, known

POLL_SECONDS = 2


class Watch:
    def __init__(
        self,
        bucket: aws.s3.Bucket,
        head: aws.ec2.Instance,
        sha256: pulumi.Output[str],
        with_workers: bool,
        opts: pulumi.ResourceOptions,
    ) -> None:
        self._bucket, self._head, self._sha256 = bucket, head, sha256
        self._with_workers, self._opts = with_workers, opts
        self._said: set[str] = set()

    def trouble(self) -> pulumi.Output[str | None]:
        """The time, if something is wrong before the wait begins. A preview warns of it."""

        async def find() -> str | None:
            lost, status = await asyncio.gather(self._lost(), self._report())
            found = lost or (status and _trouble_in(status, self._with_workers))
            if pulumi.runtime.is_dry_run():
                if found:
                    self._warn(f"{found}\n  While this lasts, `pulumi up` fails.")
                elif status:
                    self._warn(*report.tolerated_failures(status, self._with_workers))
            return str(time.time()) if found else None

        return pulumi.Output.from_input(find())

    def narrate(self, until: aws.lambda_.Invocation) -> None:
        """Show each step while `pulumi up` waits, and then what is wrong and did not fail it."""

        async def follow() -> None:
            await known(self._head.id)
            done = asyncio.ensure_future(until.id.future())
            has_waited = False
            while not (await asyncio.wait([done], timeout=POLL_SECONDS))[0]:
                has_waited = True
                self._show(await self._report())
            if not done.exception() and (status := await self._report()):
                if has_waited:
                    self._show(status)
                self._warn(*report.tolerated_failures(status, self._with_workers))

        if not pulumi.runtime.is_dry_run():
            in_background(follow())

    async def _lost(self) -> str | None:
        async def is_in(*states: str) -> bool:
            asked = {"filters": filters({"instance-id": head}), "instanceStateNames": [*states]}
            unchecked = "A lost head is not noticed.", "For that, allow ec2:DescribeInstances."
            found = await or_warn("ec2/getInstances", asked, self._opts, *unchecked)
            return found.get("ids") != []  # no answer is no verdict

        if not (head := await known(self._head.id)) or await is_in("pending", "running"):
            return None
        state = "stopped" if await is_in("stopping", "stopped") else "terminated"
        return report.describe_lost_head(head, state, await known(self._bucket.region))

    async def _report(self) -> Report | None:
        """Only this head's, and on this cluster YAML."""
        if not (wanted := await known([self._bucket.bucket, self._head.id, self._sha256])):
            return None
        bucket, head, sha256 = wanted
        try:
            found = await uncached("s3/getObject", {"bucket": bucket, "key": STATUS}, self._opts)
        except InvokeError:  # there is none at first
            return None
        status: Report = json.loads(found.get("body") or "{}")
        return status if report.is_about(status, head, sha256) else None

    def _show(self, status: Report | None) -> None:
        lines = ["the head is booting, installing Ray or picking the settings up"]
        if status:
            short = report.groups_below_min(status) if self._with_workers else {}
            lines = [f"the head is at the step: {step}" for step in status["steps"]]
            lines += (report.describe_progress(*each) for each in short.items())
        for line in lines:
            if line not in self._said:
                self._said.add(line)
                pulumi.log.info(f"Waiting: {line}", self._opts.parent, ephemeral=True)

    def _warn(self, *messages: str) -> None:
        for message in messages:
            pulumi.log.warn(message, self._opts.parent)


def _trouble_in(status: Report, with_workers: bool) -> str | None:
    if report.is_silent(status):
        return report.SILENT_HEAD
    return report.fatal_failure(status, with_workers)
