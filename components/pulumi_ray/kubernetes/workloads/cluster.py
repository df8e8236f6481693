"""RayCluster: a long-lived cluster."""

import pulumi
import pulumi_kubernetes as k8s
from typing_extensions import Unpack

from pulumi_ray.args import ClusterArgs
from pulumi_ray.core.data import Json, dig
from pulumi_ray.kubernetes.client.annotations import FORCE, NO_WAIT, wait_for
from pulumi_ray.kubernetes.workloads import suspension
from pulumi_ray.kubernetes.workloads.component import Links, Workload
from pulumi_ray.kubernetes.workloads.settings import ClusterSpec
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.outputs import in_background, known
from pulumi_ray.upstream import volcano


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
        if self._is_suspended:
            in_background(self._free_queue(name, uid))
        elif self._timeout:
            waits = wait_for("condition=RayClusterProvisioned")
            self._awaited = k8s.apiextensions.CustomResourcePatch(
                f"{name}-ready",
                api_version=self._manifest["apiVersion"],
                kind=self._manifest["kind"],
                metadata=self._patch_metadata(uid, own_name, waits),
                opts=self._patch_options(custom_timeouts=self._timeouts()),
            ).id
        return {}

    @property
    def _is_suspended(self) -> bool:
        return dig(self._manifest, "spec", "suspend") is True

    async def _before_applying(self) -> None:
        live = self._rollout.before
        if not (self._protect and live and not dig(live, "spec", "suspend")):
            return
        if await known(with_outputs(dig(self._manifest, "spec", "suspend"))):
            raise pulumi.RunError(
                f"{self._rollout.name}: the cluster is protected, and suspending it would end its "
                "pods and everything that runs on them.\n"
                "  Remove `suspended`, or remove `protect` from the cluster and its parents."
            )

    def _spec_for(self, live: Json | None) -> ClusterSpec:
        """A running cluster is not replaced for an autoscaler that it has no use for yet."""
        spec = self._spec
        if not live or spec.autoscales or dig(live, "spec", "enableInTreeAutoscaling"):
            return spec
        return spec.model_copy(update={"autoscaling": False})

    async def _free_queue(self, name: str, uid: pulumi.Output[str]) -> None:
        """Volcano goes on reserving room for the PodGroup of a cluster that has no pods."""
        rollout, metadata = self._rollout, self._manifest["metadata"]
        gang_name = f"ray-{metadata['name']}-pg"
        await self._begun.future()
        with rollout.reading("whether the cluster holds room in a queue"):
            gang = await rollout.get(volcano.API_VERSION, "PodGroup", gang_name)

        async def once_ended(known_uid: str) -> str:
            if not pulumi.runtime.is_dry_run():
                await suspension.wait_for_pods_to_end(rollout, metadata["name"])
            return known_uid

        owner = suspension.owner_reference(metadata["name"], uid.apply(once_ended))
        if not gang:
            return
        labels = (volcano.QUEUE_LABEL, volcano.PRIORITY_LABEL)
        spec = suspension.emptied(gang, *(dig(metadata, "labels", label) for label in labels))
        k8s.apiextensions.CustomResourcePatch(
            f"{name}-gang",
            api_version=volcano.API_VERSION,
            kind="PodGroup",
            metadata={
                "name": gang_name,
                "namespace": with_outputs(metadata["namespace"]),
                "annotations": FORCE,
                "ownerReferences": [owner],
            },
            spec=with_outputs(spec),
            # A cluster that is replaced takes its PodGroup with it. Resuming drops the patch.
            opts=self._patch_options(
                replace_on_changes=["metadata.ownerReferences"], protect=False
            ),
        )
