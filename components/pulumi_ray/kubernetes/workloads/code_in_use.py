"""Finds the earlier code of a workload that some cluster still needs."""

from pulumi_ray.core.data import Json
from pulumi_ray.kubernetes.client.reads import LiveCluster
from pulumi_ray.kubernetes.features import code
from pulumi_ray.kubernetes.workloads import job_runs
from pulumi_ray.upstream import kinds
from pulumi_ray.upstream.kinds import CLUSTER, JOB, KINDS


async def clusters_and_runs(cluster: LiveCluster, live: Json) -> list[Json]:
    """Returns a live service or schedule, and each cluster or run that may be one of its own.

    The object itself counts because KubeRay may start a cluster from it at any moment.
    """
    name, namespace = live["metadata"]["name"], live["metadata"]["namespace"]
    users = [live, *await cluster.find(kinds.API_VERSION, CLUSTER.name, namespace)]
    if KINDS[live["kind"]].is_scheduled:
        selector = f"ray.io/cronjob-name={name}"
        jobs = await cluster.find(kinds.API_VERSION, JOB.name, namespace, label_selector=selector)
        users += [job for job in jobs if not job_runs.has_ended(job)]
    return users


async def code_in_use(
    cluster: LiveCluster, live: Json, users: list[Json], current: set[str]
) -> list[Json]:
    """Returns the earlier ConfigMaps of a live service or schedule that any of `users` mounts."""
    namespace = live["metadata"]["namespace"]
    names = {name for user in users for name in code.mounted_config_maps(user, live)} - current
    config_maps = [await cluster.get("v1", "ConfigMap", name, namespace) for name in sorted(names)]
    return [config_map for config_map in config_maps if config_map]
