"""What an EC2 cluster's node types need before they can be launched: images, and EFA's fabric."""

from collections.abc import Mapping
from typing import NamedTuple

import pulumi
import pulumi_aws as aws

from pulumi_ray.render.ec2.deployed import Deployed, Image, Machine
from pulumi_ray.resources.aws import lookups
from pulumi_ray.resources.base import Child
from pulumi_ray.resources.inputs import as_placeholder, with_outputs
from pulumi_ray.spec.ec2.cluster import Ec2ClusterSpec


def images(
    name: str, spec: Ec2ClusterSpec, machines: Mapping[str, Machine], child: Child
) -> dict[str, Image]:
    pinned: dict[str, Image] = {}
    chosen = {}
    for (*_, node_type), node in spec.nodes().items():
        if node.image:
            device = lookups.root_device(with_outputs(node.image), child())
            chosen[node_type] = Image(node.image, as_placeholder("root device", device))
        elif machine := machines.get(node.instance_type):
            if (flavour := lookups.flavour(machine)) not in pinned:
                # The parameter keeps the first answer, so a newly published AMI changes nothing.
                pin = aws.ssm.Parameter(
                    f"{name}-image-{flavour}",
                    type="String",
                    insecure_value=lookups.newest_image(flavour, child()),
                    tags=with_outputs(spec.tags),
                    opts=child(ignore_changes=["insecureValue"]),
                )
                pinned[flavour] = Image(as_placeholder("default image", pin.insecure_value))
            chosen[node_type] = pinned[flavour]
    return chosen


class Fabric(NamedTuple):
    security_group: str
    placement_groups: dict[str, str]
    resources: list[pulumi.Resource]


def fabric(name: str, spec: Ec2ClusterSpec, vpc_id: pulumi.Output[str], child: Child) -> Fabric:
    """A placement group for each EFA group, and a security group that is wholly open to itself."""
    names = [each for each, group in spec.workers.items() if group.efa]
    if not names:
        return Fabric(Deployed.efa_security_group, {}, [])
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
    placements = {
        # With a dash, group b-c of cluster a and group c of cluster a-b would share a URN.
        each: aws.ec2.PlacementGroup(f"{name}.{each}", strategy="cluster", tags=tags, opts=child())
        for each in names
    }
    return Fabric(
        as_placeholder("EFA security group", group.id),
        {
            each: as_placeholder("placement group", placement.name)
            for each, placement in placements.items()
        },
        [*rules, *placements.values()],
    )
