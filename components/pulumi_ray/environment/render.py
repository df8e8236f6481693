"""Renders the files that an environment deploys."""

from collections.abc import Iterator
from dataclasses import replace

from pulumi_ray.core.data import Json
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.ec2.cluster.cluster_yaml import cluster_config, cluster_yaml
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.user_data import user_data
from pulumi_ray.eks import node_pools, sizing
from pulumi_ray.eks.settings import KubernetesSpec
from pulumi_ray.environment.settings import EnvironmentSpec
from pulumi_ray.kubernetes.features.registry import feature_objects
from pulumi_ray.kubernetes.normalize import like_kuberay
from pulumi_ray.kubernetes.workloads.manifest import workload_manifest
from pulumi_ray.kubernetes.workloads.updates import as_deployed


def rendered_files(spec: EnvironmentSpec, deployed: Deployed) -> dict[str, str]:
    """Returns the text of each file, by its relative path."""
    if spec.network and spec.network.existing:
        deployed = replace(deployed, subnet_ids=spec.network.existing.subnet_ids)
    files = {}
    for name, cluster in spec.ec2.clusters.items():
        config = cluster_config(cluster, deployed)
        files[f"ec2/{name}/cluster.yaml"] = text = cluster_yaml(config)
        files[f"ec2/{name}/user-data"] = user_data(cluster, deployed, config, text)
    for manifest in manifests(spec.kubernetes) if spec.kubernetes else []:
        name = f"{manifest['kind'].lower()}-{manifest['metadata']['name']}"
        files[f"kubernetes/{name}.yaml"] = to_yaml(manifest)
    return files


def manifests(spec: KubernetesSpec) -> Iterator[Json]:
    if cluster := spec.new_eks:
        yield from map(
            like_kuberay, node_pools.node_pools(cluster, sizing.pool_sizes(spec, {})).values()
        )
    platform = spec.platform
    yield from map(like_kuberay, platform.scheduler.queue_manifests())
    for _, name, workload in spec.workloads():
        yield as_deployed(workload_manifest(name, workload, platform))
        yield from feature_objects(name, workload, platform)
