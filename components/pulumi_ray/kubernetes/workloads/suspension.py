"""Frees the queue of a suspended cluster, which KubeRay leaves undone."""

import asyncio
import time

import pulumi

from pulumi_ray.core.data import Json, dig, drop_empty
from pulumi_ray.kubernetes.workloads.rollout import POLL_SECONDS, Rollout
from pulumi_ray.upstream import kinds

_ENDING_SECONDS = 300


async def wait_for_pods_to_end(rollout: Rollout, name: str) -> None:
    """KubeRay has then stopped updating the cluster's PodGroup."""
    with rollout.reading("whether the cluster's pods have ended"):
        live = await rollout.live()
        if not dig(live, "spec", "suspend"):
            return  # the update has left it out
        namespace, deadline = dig(live, "metadata", "namespace"), time.monotonic() + _ENDING_SECONDS
        own = f"ray.io/cluster={name}"
        while pods := await rollout.cluster.find("v1", "Pod", namespace, label_selector=own):
            cause = f"pod {pods[0]['metadata']['name']} has yet to end."
            if time.monotonic() > deadline:
                raise pulumi.RunError(
                    f"{rollout.name}: the cluster is not suspended yet, since {cause}\n"
                    "  Run `pulumi up` again once it has ended, to free the cluster's queue."
                )
            rollout.say(cause)
            await asyncio.sleep(POLL_SECONDS)


def emptied(gang: Json | None, queue: object, priority_class: object) -> Json:
    """The spec of a PodGroup for which Volcano reserves nothing. Resuming restores the amounts.

    It repeats what KubeRay sets only once, in case the patch is what creates the PodGroup.
    """
    resources = {"cpu", "memory", *(dig(gang, "spec", "minResources") or {})}
    nothing = dict.fromkeys(sorted(resources), "0")
    return drop_empty(
        {"minResources": nothing, "queue": queue, "priorityClassName": priority_class}
    )


def owner_reference(name: str, uid: pulumi.Output[str]) -> Json:
    """As KubeRay's, so that the PodGroup is deleted with the cluster."""
    owner = {"apiVersion": kinds.API_VERSION, "kind": kinds.CLUSTER.name, "name": name, "uid": uid}
    return owner | {"controller": True, "blockOwnerDeletion": True}
