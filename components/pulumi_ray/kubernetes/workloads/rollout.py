"""Accompanies one workload through a preview or an update."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

import pulumi

from pulumi_ray.core.data import Json, dig
from pulumi_ray.kubernetes.client.provider import cli_predates_3_151
from pulumi_ray.kubernetes.client.reads import ApiError, LiveCluster, stop_on_api_error
from pulumi_ray.kubernetes.workloads import updates
from pulumi_ray.kubernetes.workloads.pending_reasons import pending_reason
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.outputs import in_background, known

# On a workload that the default provider manages.
AMBIENT = {"pulumi-ray/provider": "default"}
POLL_SECONDS = 3
# How long before a timeout its cause goes into the update's summary. Afterwards is too late.
_NOTICE_SECONDS = 20
_LONGEST_CAUSE = 1500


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
        self._said: tuple[str | None, bool] = (None, False)
        self._noticed_from = float("inf")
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
        """An object in the workload's namespace. None too while a preview does not know where."""
        place = await known(with_outputs([name, self._written["metadata"]["namespace"]]))
        return await self.cluster.get(api_version, kind, *place) if place else None

    def transform(
        self, own_provider: bool, written: Callable[[], Json], start: Callable[[], Awaitable[None]]
    ) -> pulumi.ResourceTransform:
        """Fits the workload to the live object, alike in a preview and an update.

        It runs once the workload's turn has come, which must be after `begin`. In an update, it
        then awaits `start`.
        """
        preview = pulumi.runtime.is_dry_run()
        may_switch = preview and own_provider and cli_predates_3_151()

        async def fit(args: pulumi.ResourceTransformArgs) -> pulumi.ResourceTransformResult | None:
            annotations = dig(self.before, "metadata", "annotations") or {}
            if may_switch and AMBIENT.items() <= annotations.items():
                self.warn(
                    "This workload was deployed with no `context` or `kubeconfig`. Pulumi before "
                    '3.151 then replaces everything, and fails with "already exists".\n'
                    "  Upgrade Pulumi, or set kubernetes:context in the stack's configuration."
                )
            if not preview:
                await start()
            if not self.before:
                return None
            ordered, props = updates.in_live_order(written(), self.before), args.props
            spec = updates.adapt_to_live(updates.as_deployed(ordered), self.before)["spec"]
            if spec != updates.as_deployed(self._written)["spec"]:
                props = {**props, "spec": with_outputs(spec)}
            plain = await known(with_outputs(ordered))
            ignored = updates.equivalent_paths(plain, self.before) if plain else []
            if props is args.props and not ignored:
                return None
            opts = args.opts.merge(pulumi.ResourceOptions(ignore_changes=ignored))
            return pulumi.ResourceTransformResult(props, opts)

        return fit

    def narrate(self, until: pulumi.Output[Any], timeout: int) -> None:
        """Say what holds the workload up, until the Output is known."""
        self._noticed_from = time.monotonic() + timeout - _NOTICE_SECONDS

        async def follow() -> None:
            done = asyncio.ensure_future(until.future())
            while not (await asyncio.wait([done], timeout=POLL_SECONDS))[0]:
                with suppress(ApiError):  # it only explains Pulumi's own wait
                    if (live := await self.live()) and not done.done():
                        self.say(await pending_reason(self.cluster, live))
            done.exception()  # reported by whoever owns the Output

        in_background(follow())

    def say(self, cause: str | None) -> None:
        cause = cause and self.shown(cause)
        is_late = time.monotonic() > self._noticed_from
        if cause and (cause, is_late) != self._said:
            if is_late:
                self.warn(f"Still waiting: {cause}")
            else:
                pulumi.log.info(f"Waiting: {cause}", self._owner, ephemeral=True)
        self._said = cause, is_late

    def shown(self, cause: str) -> str:
        """Text from the cluster, which may quote a secret or hold a long traceback."""
        for secret in self._secrets:
            cause = cause.replace(secret, "[secret]")
        half = _LONGEST_CAUSE // 2
        return cause if len(cause) <= _LONGEST_CAUSE else f"{cause[:half]} [...] {cause[-half:]}"

    def warn(self, message: str) -> None:
        pulumi.log.warn(message, self._owner)
