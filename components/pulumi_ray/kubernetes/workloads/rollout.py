"""Reads a workload's live object during a preview or an update, and reports its progress."""

import asyncio
import contextvars
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any

import pulumi

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.kubernetes.client.provider import cli_predates_3_151
from pulumi_ray.kubernetes.client.reads import ApiError, LiveCluster, stop_on_api_error
from pulumi_ray.kubernetes.workloads import updates
from pulumi_ray.kubernetes.workloads.pending_reasons import pending_reason
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.outputs import in_background, known
from pulumi_ray.runtime.reporting import report

# On a workload that the default provider manages.
AMBIENT = {"pulumi-ray/provider": "default"}
POLL_SECONDS = 3
# How long before a timeout the reason goes into the update's summary. Afterwards is too late.
_NOTICE_SECONDS = 20
_LONGEST_REASON = 1500


class Rollout:
    def __init__(
        self,
        name: str,
        owner: pulumi.Resource,
        cluster: LiveCluster,
        written: Json,
        secrets: Callable[[], Awaitable[list[str]]],
    ) -> None:
        """`written` is the manifest before `updates.as_deployed`. No message quotes `secrets`."""
        self.name, self._owner, self.cluster, self._written = name, owner, cluster, written
        self._last_logged: tuple[str | None, bool] = (None, False)
        self._warn_from = float("inf")
        self._context = contextvars.copy_context()
        self._find_secrets = secrets
        self._secrets: list[str] = []
        self.before: Json | None = None
        """The live object as `begin` found it, before Pulumi changed it."""

    def reading(self, question: str) -> AbstractContextManager[None]:
        """A read that fails in this block stops the preview or the update."""
        return stop_on_api_error(self.name, question)

    async def begin(self) -> None:
        with self.reading("what this update would do to the workload"):
            self.before = await self.live()
        self._secrets = await self._find_secrets()

    async def live(self) -> Json | None:
        written = self._written
        return await self.get(written["apiVersion"], written["kind"], written["metadata"]["name"])

    async def get(self, api_version: str, kind: str, name: str) -> Json | None:
        """Reads an object in the workload's namespace. None too if a preview does not know it."""
        address = await known(with_outputs([name, self._written["metadata"]["namespace"]]))
        return await self.cluster.get(api_version, kind, *address) if address else None

    def transform(
        self, own_provider: bool, written: Callable[[], Json], start: Callable[[], Awaitable[None]]
    ) -> pulumi.ResourceTransform:
        """Returns a transform that adapts the workload to the live object, in a preview too.

        It runs once the workload's turn has come, which must be after `begin`. In an update, it
        then awaits `start`.
        """
        preview = pulumi.runtime.is_dry_run()
        may_switch = preview and own_provider and cli_predates_3_151()

        async def adapt(
            args: pulumi.ResourceTransformArgs,
        ) -> pulumi.ResourceTransformResult | None:
            if may_switch:
                self.report(_provider_switch(self.before))
            if not preview:
                await start()
            ordered, props = updates.in_live_order(written(), self.before), args.props
            plain = await known(with_outputs(ordered)) if self.before else None
            wanted, resolved = updates.as_deployed(ordered), plain and updates.as_deployed(plain)
            spec = updates.adapt_to_live(wanted, self.before, resolved)["spec"]
            if spec != updates.as_deployed(self._written)["spec"]:
                props = {**props, "spec": with_outputs(spec)}
            ignored, replacing = [], args.opts.replace_on_changes
            if self.before and plain and resolved:
                ignored = updates.equivalent_paths(plain, self.before)
                self.report(_inferred_deferred(resolved, self.before))
            if self.before and replacing:
                replacing = updates.sparing_inferred(replacing, resolved or wanted, self.before)
            if props is args.props and not ignored and replacing == args.opts.replace_on_changes:
                return None
            opts = args.opts.merge(pulumi.ResourceOptions(ignore_changes=ignored))
            opts.replace_on_changes = replacing
            return pulumi.ResourceTransformResult(props, opts)

        return adapt

    def log_pending_until(self, ready: pulumi.Output[Any], timeout: int) -> None:
        """Logs why the workload is pending, until the Output is known."""
        self._warn_from = time.monotonic() + timeout - _NOTICE_SECONDS

        async def follow() -> None:
            done = asyncio.ensure_future(ready.future())
            while not (await asyncio.wait([done], timeout=POLL_SECONDS))[0]:
                with suppress(ApiError):  # it only explains Pulumi's own wait
                    if (live := await self.live()) and not done.done():
                        self.log_pending(await pending_reason(self.cluster, live))
            done.exception()  # reported by whoever owns the Output

        in_background(follow())

    def log_pending(self, reason: str | None) -> None:
        reason = reason and self.redact(reason)
        is_late = time.monotonic() > self._warn_from
        if reason and (reason, is_late) != self._last_logged:
            if is_late:
                self.report(_timeout_near(reason))
            else:
                pulumi.log.info(f"Waiting: {reason}", self._owner, ephemeral=True)
        self._last_logged = reason, is_late

    def redact(self, reason: str) -> str:
        """Masks the secrets in text from the cluster, and shortens a long traceback."""
        for secret in self._secrets:
            reason = reason.replace(secret, "[secret]")
        if len(reason) <= _LONGEST_REASON:
            return reason
        half = _LONGEST_REASON // 2
        return f"{reason[:half]} [...] {reason[-half:]}"

    def report(self, problems: Iterable[Problem]) -> None:
        """Applies the workload's `ignore_rules` even in a transform, which has another context."""
        self._context.run(report, self.name, list(problems))


@rule("provider-switch")
def _provider_switch(live: Json | None) -> Iterator[Problem]:
    """A deployed workload is given a `context` or a `kubeconfig` only on Pulumi 3.151 or later."""
    if AMBIENT.items() <= (dig(live, "metadata", "annotations") or {}).items():
        yield warning(
            (),
            "This workload was deployed with no `context` or `kubeconfig`. Pulumi before 3.151 "
            'then replaces everything, and fails with "already exists".',
            "Upgrade Pulumi, or set kubernetes:context in the stack's configuration.",
        )


@rule("pods-outdated")
def _inferred_deferred(manifest: Json, live: Json) -> Iterator[Problem]:
    """A service's pods have its `tags`, and the fsGroup, GPU model and gRPC port that they need.
    None of these alone moves it to a new cluster."""
    changes = updates.inferred_changes(manifest, updates.adapt_to_live(manifest, live))
    lacking = dict.fromkeys(text for old, new in changes.values() for text in new.beyond(old))
    if lacking:
        yield warning(
            (),
            f"The pods keep running as they are, so they lack {listed(list(lacking))}.",
            "They get that with the next edit that starts new pods, such as a variable in env.",
        )


@rule("timeout-near")
def _timeout_near(reason: str) -> Iterator[Problem]:
    """A workload is ready before its wait times out. Shortly before then, this gives the reason."""
    fix = "Fix what it waits for, or give the workload more time."
    yield warning((), f"Still waiting: {reason}", fix)
