"""What an EC2 cluster's node types need before they can be launched: images, and EFA's fabric."""

import asyncio
from collections.abc import Mapping
from typing import NamedTuple

import pulumi
import pulumi_aws as aws

from pulumi_ray.aws.invoke import Options
from pulumi_ray.aws.machine import Machine
from pulumi_ray.core.problems import Problem
from pulumi_ray.ec2.cluster import lookups
from pulumi_ray.ec2.cluster.deployed import Deployed, Image
from pulumi_ray.ec2.cluster.instance_types import image_problems
from pulumi_ray.ec2.cluster.node_types import node_type
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec, Ec2Head, Ec2Workers
from pulumi_ray.ec2.network.foreign_rules import warn_of_foreign_ingress
from pulumi_ray.runtime.component import Child
from pulumi_ray.runtime.inputs import as_placeholder, with_outputs
from pulumi_ray.runtime.outputs import known_unless_secret


def images(
    name: str, spec: Ec2ClusterSpec, machines: Mapping[str, Machine], child: Child
) -> dict[str, Image]:
    pinned: dict[str, Image] = {}
    chosen = {}
    for (*_, group), node in spec.nodes().items():
        if node.image:
            device = lookups.root_device(with_outputs(node.image), child())
            chosen[group] = Image(node.image, as_placeholder("root device", device))
        elif machine := machines.get(node.instance_type):
            if (flavour := lookups.flavour(machine)) not in pinned:
                # The parameter keeps the first answer, so a newly published AMI changes nothing.
                pin = aws.ssm.Parameter(
                    f"{name}-image-{flavour}",
                    type="String",
                    insecure_value=pulumi.Output.from_input(lookups.newest_image(flavour, child())),
                    tags=with_outputs(spec.tags),
                    opts=child(ignore_changes=["insecureValue"]),
                )
                pinned[flavour] = Image(as_placeholder("default image", pin.insecure_value))
            chosen[group] = pinned[flavour]
    return chosen


async def misfit_images(spec: Ec2ClusterSpec, deployed: Deployed, opts: Options) -> list[Problem]:
    async def of_node(path: tuple[str, ...], node: Ec2Head | Ec2Workers) -> list[Problem]:
        machine, image = deployed.machines.get(node.instance_type), deployed.images.get(path[-1])
        image_id = image and await known_unless_secret(with_outputs(image.id))
        if machine and not (image_id or node.image):  # it is about to be pinned
            image_id = await lookups.newest_image(lookups.flavour(machine), opts)
        if not (facts := image_id and await lookups.image_facts(image_id, opts)):
            return []
        launch = node_type(path[-1], node, spec, deployed)["node_config"]
        disks = await known_unless_secret(with_outputs(launch.get("BlockDeviceMappings")))
        found = image_problems(node, machine, facts, disks)
        return [each.under(*path) for each in found]

    found = await asyncio.gather(*(of_node(*each) for each in spec.nodes().items()))
    return [problem for problems in found for problem in problems]


class Fabric(NamedTuple):
    security_group: str
    placement_groups: dict[str, str]
    resources: list[pulumi.Resource]


def fabric(name: str, spec: Ec2ClusterSpec, vpc_id: pulumi.Output[str], child: Child) -> Fabric:
    """A placement group for each EFA group, and a security group that is wholly open to itself."""
    if not any(each.efa for each in spec.workers.values()):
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
    warn_of_foreign_ingress([group], rules, child())
    placements = {
        # With a dash, group b-c of cluster a and group c of cluster a-b would share a URN.
        each: aws.ec2.PlacementGroup(f"{name}.{each}", strategy="cluster", tags=tags, opts=child())
        for each, workers in spec.workers.items()
        if workers.has_placement_group()
    }
    return Fabric(
        as_placeholder("EFA security group", group.id),
        {
            each: as_placeholder("placement group", placement.name)
            for each, placement in placements.items()
        },
        [*rules, *placements.values()],
    )
