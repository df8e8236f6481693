"""RayCluster: a long-lived cluster."""

import asyncio
import time
from collections.abc import Iterator

import pulumi
import pulumi_kubernetes as k8s
from typing_extensions import Unpack

from pulumi_ray.args import ClusterArgs
from pulumi_ray.core.data import Json, dig, merge
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.kubernetes.client.annotations import FORCE, NO_WAIT, wait_for
from pulumi_ray.kubernetes.platform import SCHEDULERS
from pulumi_ray.kubernetes.status import condition
from pulumi_ray.kubernetes.workloads.component import Links, Workload
from pulumi_ray.kubernetes.workloads.rollout import POLL_SECONDS
from pulumi_ray.kubernetes.workloads.settings import ClusterSpec
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.outputs import in_background, known
from pulumi_ray.runtime.reporting import UpdateError
from pulumi_ray.upstream import kinds

_TERMINATION_SECONDS = 300
_PROVISIONED = "RayClusterProvisioned"


class RayClusterArgs(ClusterArgs, Links): ...


class RayCluster(Workload[ClusterSpec]):
    """A long-lived Ray cluster on Kubernetes."""

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[RayClusterArgs],
    ) -> None:
        super().__init__(name, ClusterSpec, settings, opts)

    def _declare_kind(self, name: str) -> Json:
        # After most edits KubeRay writes no status, so a wait on the cluster itself would hang.
        cluster = self._declare_workload(name, NO_WAIT)
        uid, own_name = self._uid(cluster), self._manifest["metadata"]["name"]
        if self._is_suspended:
            in_background(self._free_queue(name, uid))
        elif self._timeout:
            waits = wait_for(f"condition={_PROVISIONED}")
            self._awaited = k8s.apiextensions.CustomResourcePatch(
                f"{name}-ready",
                api_version=self._manifest["apiVersion"],
                kind=self._manifest["kind"],
                metadata=self._patch_metadata(uid, own_name, waits),
                opts=self._patch_options(
                    custom_timeouts=self._timeouts(), transforms=[self._skip_if_provisioned(uid)]
                ),
            ).id
        return {}

    def _skip_if_provisioned(self, uid: pulumi.Output[str]) -> pulumi.ResourceTransform:
        """Keeps the patch from waiting for a cluster that was provisioned before this update.

        That wait would hang after an edit, such as one of `tags` that comes with a take-over.
        """

        async def skip(args: pulumi.ResourceTransformArgs) -> pulumi.ResourceTransformResult | None:
            live = self._rollout.before
            is_provisioned = condition(live, _PROVISIONED).get("status") == "True"
            if not (is_provisioned and await known(uid) == dig(live, "metadata", "uid")):
                return None
            metadata = self._patch_metadata(uid, self._manifest["metadata"]["name"], NO_WAIT)
            opts = args.opts.merge(pulumi.ResourceOptions(ignore_changes=["metadata"]))
            return pulumi.ResourceTransformResult({**args.props, "metadata": metadata}, opts)

        return skip

    @property
    def _is_suspended(self) -> bool:
        return dig(self._manifest, "spec", "suspend") is True

    async def _before_applying(self) -> None:
        live = self._rollout.before
        if not (self._protect and live and not dig(live, "spec", "suspend")):
            return
        suspends = await known(with_outputs(dig(self._manifest, "spec", "suspend")))
        self._rollout.report(_suspends_protected(bool(suspends)))

    def _spec_for(self, live: Json | None) -> ClusterSpec:
        """A running cluster is not replaced for an autoscaler that it has no use for yet."""
        spec = self._spec
        if not live or spec.autoscales or dig(live, "spec", "enableInTreeAutoscaling"):
            return spec
        return spec.model_copy(update={"autoscaling": False})

    async def _free_queue(self, name: str, uid: pulumi.Output[str]) -> None:
        """Declares the scheduler's patch for a suspended cluster, applied once it has no pods."""
        own_name, namespace = (self._manifest["metadata"][key] for key in ("name", "namespace"))
        await self._begun.future()
        patch = None
        if known_namespace := await known(with_outputs(namespace)):
            suspended = merge(self._manifest, {"metadata": {"namespace": known_namespace}})
            with self._rollout.reading("whether the cluster holds room in a queue"):
                for scheduler in SCHEDULERS:
                    patch = patch or await scheduler.release_patch(self._live, suspended)
        late_uid: pulumi.Output[str] = uid.apply(self._once_pods_are_deleted)
        # As KubeRay's own reference, so that the patched object is deleted with the cluster.
        owner = {
            "apiVersion": kinds.API_VERSION,
            "kind": kinds.CLUSTER.name,
            "name": own_name,
            "uid": late_uid,
            "controller": True,
            "blockOwnerDeletion": True,
        }
        if not patch:
            return
        k8s.apiextensions.CustomResourcePatch(
            f"{name}-gang",
            api_version=patch["apiVersion"],
            kind=patch["kind"],
            metadata={
                **patch["metadata"],
                "namespace": with_outputs(namespace),
                "annotations": FORCE,
                "ownerReferences": [owner],
            },
            spec=with_outputs(patch["spec"]),
            # A cluster that is replaced takes that object with it. Resuming drops the patch.
            opts=self._patch_options(
                replace_on_changes=["metadata.ownerReferences"], protect=False
            ),
        )

    async def _once_pods_are_deleted(self, uid: str) -> str:
        """Returns `uid` once the pods are gone. Until then, KubeRay updates the cluster's gang."""
        if pulumi.runtime.is_dry_run():
            return uid
        rollout, deadline = self._rollout, time.monotonic() + _TERMINATION_SECONDS
        with rollout.reading("whether the cluster's pods have terminated"):
            live = await rollout.live()
            if not live or not dig(live, "spec", "suspend"):
                return uid  # the update has left the cluster out
            metadata = live["metadata"]
            namespace, selector = metadata["namespace"], f"ray.io/cluster={metadata['name']}"
            while pods := await self._live.find("v1", "Pod", namespace, label_selector=selector):
                reason = f"pod {pods[0]['metadata']['name']} has yet to terminate."
                if time.monotonic() > deadline:
                    raise UpdateError(
                        f"{rollout.name}: The cluster is not suspended yet, since {reason}",
                        "Run `pulumi up` again once it is gone, to free the cluster's queue.",
                    )
                rollout.log_pending(reason)
                await asyncio.sleep(POLL_SECONDS)
        return uid


@rule("suspend-protected", mandatory=True)
def _suspends_protected(suspends: bool) -> Iterator[Problem]:
    """A running cluster that has `protect` is not suspended."""
    if suspends:
        yield error(
            ("suspended",),
            "The cluster is protected, and suspending it would terminate its pods and everything "
            "that runs on them.",
            "Remove `suspended`, or remove `protect` from the cluster and its parents.",
        )
