"""What is wrong with an EC2 node, given what AWS says of its instance type and its image."""

from collections.abc import Iterator
from typing import NamedTuple

from pulumi_ray.core.problems import Problem
from pulumi_ray.documents.part import Part
from pulumi_ray.render.ec2.deployed import Machine
from pulumi_ray.render.ec2.node_types import offered_gpus
from pulumi_ray.spec.ec2.cluster import Ec2Head, Ec2Workers


class ImageFacts(NamedTuple):
    id: str
    architecture: str
    root_device: str
    snapshot_gib: dict[str, int]  # by device


def machine_problems(node: Ec2Head | Ec2Workers, machine: Machine) -> Iterator[Problem]:
    if isinstance(node, Ec2Workers) and node.efa and not machine.efa_interfaces:
        message = f"{node.instance_type} has no Elastic Fabric Adapter."
        yield Problem(("efa",), message, "Remove efa, or change the type.")
    is_stated = "num-gpus" in node.start_params or "GPU" in node.resources
    if machine.has_gpu_slice and not (offered_gpus(node, machine) or is_stated):
        yield Problem(
            ("instance_type",),
            f"{node.instance_type} has a slice of a GPU, which Ray will not offer. It needs "
            "NVIDIA's GRID driver, which no default image has.",
            "Install that driver through image or setup_commands, and set start_params: "
            "{num-gpus: 1}. To leave the GPU unused, set num-gpus: 0.",
            severity="warning",
        )


def image_problems(
    node: Ec2Head | Ec2Workers, machine: Machine | None, image: ImageFacts, disks: object
) -> Iterator[Problem]:
    """`disks` are the BlockDeviceMappings that the node is launched with."""
    if machine and image.architecture != machine.architecture:
        yield Problem(
            ("image",),
            f"{image.id} is for {image.architecture}, and {node.instance_type} is "
            f"{machine.architecture}.",
            f"Give this node an image for {machine.architecture}, or change its type.",
        )
    for disk in Part(disks).items:
        device, size = disk.at("DeviceName").text, disk.at("Ebs", "VolumeSize").whole
        least = 0 if disk.at("Ebs", "SnapshotId") else image.snapshot_gib.get(device, 0)
        if size and size < least:
            is_ours = (device, size) == (image.root_device, node.disk_gib)
            yield Problem(
                ("disk_gib",) if is_ours else ("node_config", "BlockDeviceMappings"),
                f"{size} GiB cannot hold the {least} GiB that {image.id} has on {device}.",
                f"Make it {least} or more.",
            )
