"""RayCluster: a long-lived cluster."""

import pulumi
import pulumi_kubernetes as k8s
from typing_extensions import Unpack

from pulumi_ray.args import ClusterArgs
from pulumi_ray.core.data import Json, dig
from pulumi_ray.resources.kubernetes.base import NO_WAIT, wait_for
from pulumi_ray.resources.kubernetes.suspension import finish_resuming, finish_suspending
from pulumi_ray.resources.kubernetes.workloads import Links, Workload
from pulumi_ray.spec.kubernetes.workloads import ClusterSpec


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

    def _run(self, name: str) -> Json:
        # After most edits KubeRay writes no status, so a wait on the cluster itself would hang.
        cluster = self._declare_workload(name, NO_WAIT)
        uid, own_name = self._uid(cluster), self._manifest["metadata"]["name"]
        is_suspended = dig(self._manifest, "spec", "suspend") is True
        if (rollout := self._rollout) and not pulumi.runtime.is_dry_run():

            async def finish(known: str) -> str:
                if is_suspended:
                    await finish_suspending(rollout, own_name, self._has_gang)
                else:
                    await finish_resuming(rollout, own_name)
                return known

            uid = uid.apply(finish)
        if self._timeout and not is_suspended:
            waits = wait_for("condition=RayClusterProvisioned")
            self._awaited = k8s.apiextensions.CustomResourcePatch(
                f"{name}-ready",
                api_version=self._manifest["apiVersion"],
                kind=self._manifest["kind"],
                metadata=self._patch_metadata(uid, own_name, waits),
                opts=self._patch_options(custom_timeouts=self._timeouts()),
            ).id
        return {}
