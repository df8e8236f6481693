"""Pulumi components that deploy Ray on AWS EC2 and on Kubernetes, or refuse at preview."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pulumi_ray.ec2.cluster.component import Ec2RayCluster
    from pulumi_ray.ec2.network.component import RayNetwork
    from pulumi_ray.ec2.network.security_groups import RaySecurityGroups
    from pulumi_ray.eks.component import EksCluster
    from pulumi_ray.environment.component import RayEnvironment
    from pulumi_ray.kubernetes.operator.component import KubeRayOperator
    from pulumi_ray.kubernetes.schedulers.volcano.component import Volcano
    from pulumi_ray.kubernetes.schedulers.volcano.queue_component import VolcanoQueue
    from pulumi_ray.kubernetes.workloads.cluster import RayCluster
    from pulumi_ray.kubernetes.workloads.job import RayJob
    from pulumi_ray.kubernetes.workloads.service import RayService

__all__ = [
    "Ec2RayCluster",
    "EksCluster",
    "KubeRayOperator",
    "RayCluster",
    "RayEnvironment",
    "RayJob",
    "RayNetwork",
    "RaySecurityGroups",
    "RayService",
    "Volcano",
    "VolcanoQueue",
]

# Loaded on first use: the command line needs no Pulumi, and Kubernetes needs no pulumi_aws.
_MODULES = {
    "Ec2RayCluster": "ec2.cluster.component",
    "EksCluster": "eks.component",
    "KubeRayOperator": "kubernetes.operator.component",
    "RayCluster": "kubernetes.workloads.cluster",
    "RayEnvironment": "environment.component",
    "RayJob": "kubernetes.workloads.job",
    "RayNetwork": "ec2.network.component",
    "RaySecurityGroups": "ec2.network.security_groups",
    "RayService": "kubernetes.workloads.service",
    "Volcano": "kubernetes.schedulers.volcano.component",
    "VolcanoQueue": "kubernetes.schedulers.volcano.queue_component",
}

if not TYPE_CHECKING:  # so that type checkers still catch a misspelt import

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
