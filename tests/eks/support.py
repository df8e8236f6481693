"""The EKS stack that these tests change."""

import pulumi_ray
from tests.mocks import Declared, declare
from tests.support import ROOT, changed, settings_of

STACK = settings_of(ROOT / "stacks/Pulumi.eks.yaml")
EKS, NOTEBOOKS = "kubernetes.eks", "kubernetes.clusters.notebooks"
VOLCANO = "kubernetes.volcano"
GPU = f"{NOTEBOOKS}.workers.gpu"
NEW = {"version": "1.34", "api_access": ["203.0.113.0/24"]}
OWN_VPC = {"network.existing.subnet_ids": ["subnet-0a", "subnet-0b", "subnet-0c"]}
ZONES = {"subnet-0b": "b", "subnet-0c": "c"}


def environment(changes=(), config=(), **account):
    settings = changed(STACK, dict(changes))
    return declare(
        lambda: pulumi_ray.RayEnvironment("ray", **settings).outputs,
        config,
        declared=Declared(**account),
    )


def on_existing(**settings):
    job = {"entrypoint": "true", "iam": {"s3_write": ["s3://runs"]}}
    kubernetes = {"eks": {"existing": "prod"}, "jobs": {"etl": job}, "clusters": {"plain": {}}}
    return {"ray_version": "2.61.0", "kubernetes": kubernetes | settings}
