"""Keeps `eks.existing` from costing the cluster that it names, or that cluster's network."""

import pulumi
import pulumi_aws as aws

from pulumi_ray.aws import ownership
from pulumi_ray.core.problems import Problem
from pulumi_ray.ec2.network.component import RayNetwork
from pulumi_ray.runtime.component import handle_of
from pulumi_ray.runtime.outputs import known
from pulumi_ray.runtime.reporting import report

_KEEP_CLUSTER = (
    "To keep the cluster, put `eks` back as it was, add `retain_on_delete: true` to it, and run "
    "`pulumi up`. Then set `existing` and `volcano.node_autoscaler: true`, and run it again."
)
_KEEP_NETWORK = (
    "To keep the cluster's network, put it back as it was, add `retain_on_delete: true` to it, and "
    "run `pulumi up`. Then remove it, and run `pulumi up` again."
)


async def refuse_deletion(
    name: str, cluster: pulumi.Output[aws.eks.GetClusterResult], network: RayNetwork | None
) -> None:
    vpc = cluster.vpc_config.vpc_id
    await ownership.refuse_deletion(name, {("existing",): cluster.name}, _KEEP_CLUSTER)
    await ownership.refuse_deletion(name, {("existing",): vpc}, _KEEP_NETWORK)
    if not network or not handle_of(network).owns_subnets or handle_of(network).is_retained:
        return
    if (vpc_id := await known(vpc)) and vpc_id == await known(network.vpc_id):
        message = f"runs in this stack's own VPC {vpc_id}, which destroy would delete under it."
        fix = "Add `retain_on_delete: true` to `network`."
        report(name, [Problem(("existing",), message, fix)])
