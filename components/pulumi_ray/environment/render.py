"""Every file of an environment."""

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
from pulumi_ray.kubernetes.charts import values
from pulumi_ray.kubernetes.features.code import config_maps
from pulumi_ray.kubernetes.features.identity import service_accounts
from pulumi_ray.kubernetes.features.monitor import pod_monitors
from pulumi_ray.kubernetes.normalize import like_kuberay
from pulumi_ray.kubernetes.workloads.exposure import network_policies
from pulumi_ray.kubernetes.workloads.manifest import workload
from pulumi_ray.kubernetes.workloads.updates import as_deployed


def rendered_files(spec: EnvironmentSpec, deployed: Deployed) -> dict[str, str]:
    """By relative path."""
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
            like_kuberay, node_pools.node_pools(cluster, sizing.limits(spec, {})).values()
        )
    for name, queue in spec.queues.items():
        if not queue.existing:
            yield like_kuberay(values.queue(name, queue))
    for _, name, each in spec.workloads():
        yield as_deployed(workload(name, each, spec.platform))
        yield from service_accounts(name, each)
        yield from config_maps(name, each)
        yield from network_policies(name, each, spec.operator)
        yield from pod_monitors(name, each, spec.operator.version)
