"""Finds the earlier code of a workload that some cluster still needs."""

from pulumi_ray.core.data import Json
from pulumi_ray.kubernetes.client.reads import LiveCluster
from pulumi_ray.kubernetes.features import code
from pulumi_ray.kubernetes.workloads import runs
from pulumi_ray.upstream import kinds
from pulumi_ray.upstream.kinds import CLUSTER, JOB, KINDS


async def users_of(cluster: LiveCluster, live: Json) -> list[Json]:
    """A live service or schedule, and each cluster or run that may be one of its own.

    The object itself counts because KubeRay may start a cluster from it at any moment.
    """
    name, namespace = live["metadata"]["name"], live["metadata"]["namespace"]
    users = [live, *await cluster.find(kinds.API_VERSION, CLUSTER.name, namespace)]
    if KINDS[live["kind"]].is_scheduled:
        selector = f"ray.io/cronjob-name={name}"
        jobs = await cluster.find(kinds.API_VERSION, JOB.name, namespace, label_selector=selector)
        users += [job for job in jobs if not runs.has_ended(job)]
    return users


async def code_in_use(
    cluster: LiveCluster, live: Json, users: list[Json], but: set[str]
) -> list[Json]:
    """The ConfigMaps of a live service or schedule that any of its users mounts."""
    namespace = live["metadata"]["namespace"]
    names = {mounted for user in users for mounted in code.mounted(user, live)} - but
    found = [await cluster.get("v1", "ConfigMap", mounted, namespace) for mounted in sorted(names)]
    return [config_map for config_map in found if config_map]
