"""The two steps that KubeRay leaves undone when a cluster is suspended and resumed.

Neither fits a Pulumi resource. The PodGroup is KubeRay's, and may not exist. And to state
`suspend: false` in every manifest would be an edit to every cluster.
"""

import asyncio
import time

from pulumi_ray.core.data import Json, dig
from pulumi_ray.render.shell import command_line
from pulumi_ray.resources.kubernetes.live import Unanswered
from pulumi_ray.resources.kubernetes.rollout import POLL_SECONDS, Rollout
from pulumi_ray.upstream import kinds, volcano

_ENDING_SECONDS = 300
_RESUMED = {"spec": {"suspend": False}}


async def finish_suspending(rollout: Rollout, name: str, has_gang: bool) -> None:
    """Wait for the pods to end. Volcano would then go on reserving room for the empty gang."""
    gang = f"ray-{name}-pg"
    try:
        live = await rollout.live()
        if not dig(live, "spec", "suspend"):
            return  # the update has left it out
        namespace, deadline = dig(live, "metadata", "namespace"), time.monotonic() + _ENDING_SECONDS
        own = f"ray.io/cluster={name}"
        while pods := await rollout.cluster.find("v1", "Pod", namespace, label_selector=own):
            cause = f"pod {pods[0]['metadata']['name']} has yet to end."
            if time.monotonic() > deadline:
                rollout.warn(f"The cluster is not suspended yet: {cause}\n  Run `pulumi up` again.")
                return
            rollout.say(cause)
            await asyncio.sleep(POLL_SECONDS)
        if has_gang:  # KubeRay makes it again when the cluster resumes
            await rollout.cluster.delete(volcano.API_VERSION, "PodGroup", gang, namespace)
    except Unanswered as error:
        queue = f"To free its queue, run `kubectl delete podgroup {gang}`. " if has_gang else ""
        rollout.warn(
            f"The suspension could not be followed to its end: {error}\n"
            f"  {queue}If the cluster does not resume later, run `{_resume_command(name)}`."
        )


async def finish_resuming(rollout: Rollout, name: str) -> None:
    """KubeRay resumes a cluster only for `suspend: false`, and not when the field is removed."""
    if not _is_held(rollout.before):
        return
    try:
        live = await rollout.live()
        if live and dig(live, "spec", "suspend") is None:
            place = (kinds.API_VERSION, kinds.CLUSTER.name, name)
            await rollout.cluster.patch(*place, _RESUMED, dig(live, "metadata", "namespace"))
    except Unanswered as error:
        rollout.warn(f"The cluster could not be resumed: {error}\n  Run `{_resume_command(name)}`.")


def _is_held(cluster: Json | None) -> bool:
    conditions = dig(cluster, "status", "conditions") or []
    holding = {each.get("type") for each in conditions if each.get("status") == "True"}
    suspended = holding & {"RayClusterSuspending", "RayClusterSuspended"}
    return bool(suspended or dig(cluster, "spec", "suspend"))


def _resume_command(name: str) -> str:
    patch = '--patch={"spec":{"suspend":false}}'
    return command_line("kubectl", "patch", "raycluster", name, "--type=merge", patch)
