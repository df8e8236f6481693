"""An environment's network and EC2 clusters."""

from collections.abc import Iterable

from pulumi_ray.aws.machine import Machine
from pulumi_ray.core.problems import Problem
from pulumi_ray.ec2.cluster.component import Ec2Plan, Ec2RayCluster
from pulumi_ray.ec2.cluster.instance_types import look_up_machines
from pulumi_ray.ec2.cluster.placement import instance_types_to_place
from pulumi_ray.ec2.network.component import NetworkPlan, RayNetwork
from pulumi_ray.ec2.network.layout import InstanceTypesToPlace
from pulumi_ray.ec2.network.settings import NetworkSpec
from pulumi_ray.environment.settings import EnvironmentSpec
from pulumi_ray.runtime.component import Child, from_plan
from pulumi_ray.runtime.reporting import report


def declare_aws(
    name: str, spec: EnvironmentSpec, other_types: Iterable[str], child: Child
) -> tuple[RayNetwork, dict[str, Ec2RayCluster]]:
    """Declares the network and the EC2 clusters. `other_types` will launch in that network too."""
    clusters = spec.ec2.clusters
    machines: dict[str, dict[str, Machine]] = {}
    problems: list[Problem] = []
    for key, cluster in clusters.items():
        machines[key], cluster_problems = look_up_machines(cluster, child())
        problems += (problem.under("ec2", "clusters", key) for problem in cluster_problems)
    report(name, problems, spec)

    network_spec = spec.network or NetworkSpec.model_construct(tags=spec.tags, roles=spec.roles)
    eks = spec.kubernetes.new_eks if spec.kubernetes else None
    heads, workers = instance_types_to_place(clusters.values())
    plan = NetworkPlan(
        network_spec,
        InstanceTypesToPlace(heads, (*workers, *other_types)),
        holds_eks=eks is not None,
    )
    # A cluster that is kept needs its VPC.
    opts = child(retain_on_delete=True) if eks and eks.retain_on_delete else child()
    network = from_plan(RayNetwork, name, plan, opts)
    return network, {
        key: from_plan(
            Ec2RayCluster, f"{name}-{key}", Ec2Plan(cluster, network, machines[key]), child()
        )
        for key, cluster in clusters.items()
    }
