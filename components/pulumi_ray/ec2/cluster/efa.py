"""Declares what worker groups with Elastic Fabric Adapters need."""

from typing import NamedTuple

import pulumi
import pulumi_aws as aws

from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.ec2.network.security_groups import warn_of_foreign_ingress
from pulumi_ray.runtime.component import Child
from pulumi_ray.runtime.inputs import as_placeholder, with_outputs


class Efa(NamedTuple):
    security_group: str
    placement_groups: dict[str, str]
    resources: list[pulumi.Resource]


def declare_efa(name: str, spec: Ec2ClusterSpec, vpc_id: pulumi.Output[str], child: Child) -> Efa:
    """Declares a placement group for each EFA group, and a security group open to itself."""
    if not any(workers.efa for workers in spec.workers.values()):
        return Efa(Deployed.efa_security_group, {}, [])
    tags = with_outputs(spec.tags)
    group = aws.ec2.SecurityGroup(
        f"{name}-efa",
        vpc_id=vpc_id,
        description="Ray workers with EFA",
        tags={"Name": f"{name}-efa", **tags},
        opts=child(),
    )
    rules = [
        rule(
            f"{name}-efa",
            security_group_id=group.id,
            referenced_security_group_id=group.id,
            ip_protocol="-1",
            description="EFA traffic, which has no ports",
            tags=tags,
            opts=child(),
        )
        for rule in (aws.vpc.SecurityGroupIngressRule, aws.vpc.SecurityGroupEgressRule)
    ]
    warn_of_foreign_ingress(name, [group], rules, child())
    placements = {
        # With a dash, group b-c of cluster a and group c of cluster a-b would share a URN.
        key: aws.ec2.PlacementGroup(f"{name}.{key}", strategy="cluster", tags=tags, opts=child())
        for key, workers in spec.workers.items()
        if workers.has_placement_group()
    }
    return Efa(
        as_placeholder("EFA security group", group.id),
        {
            key: as_placeholder("placement group", placement.name)
            for key, placement in placements.items()
        },
        [*rules, *placements.values()],
    )
