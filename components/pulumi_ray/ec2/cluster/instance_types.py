"""What is wrong with an EC2 node, given what AWS says of its instance type and its image."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pulumi_ray.aws.machine import Machine
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.ec2.cluster.node_types import offered_gpus
from pulumi_ray.ec2.cluster.settings import Ec2Head, Ec2Workers
from pulumi_ray.formats.located import Located


class ImageFacts(NamedTuple):
    id: str
    architecture: str
    root_device: str
    snapshot_gib: dict[str, int]  # by device


def type_setting(position: int) -> KeyPath:
    """Where one of a node's `instance_types()` is written."""
    return ("fallback", "instance_types", position - 1) if position else ("instance_type",)


def machine_problems(
    node: Ec2Head | Ec2Workers, machines: Mapping[str, Machine]
) -> Iterator[Problem]:
    machine = machines[node.instance_type]
    yield from _unlike_fallbacks(node, machines)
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


def _unlike_fallbacks(
    node: Ec2Head | Ec2Workers, machines: Mapping[str, Machine]
) -> Iterator[Problem]:
    """A group has one image, and Ray plans with one size for all of its workers."""
    own, first = node.instance_type, machines[node.instance_type]
    for position, name in enumerate(node.instance_types()):
        other, path = machines.get(name, first), type_setting(position)
        if other.architecture != first.architecture:
            message = f"{name} is {other.architecture} and {own} is {first.architecture}."
            yield Problem(path, message, "Choose a type that can boot the same image.")
        elif first.gpus and not other.gpus:
            message = f"{name} has no whole GPU, so the group could promise none."
            yield Problem(path, message, "Choose a type with GPUs.")
        elif (other.cpus, other.gpus) != (first.cpus, first.gpus):
            yield Problem(
                path,
                f"{name} has {other.cpus} CPUs and {other.gpus} GPUs, and {own} has {first.cpus} "
                f"and {first.gpus}. Ray uses the lower of each on every worker of the group.",
                "Choose types of one size.",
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
    for disk in Located(disks).items:
        device, size = disk.at("DeviceName").text, disk.at("Ebs", "VolumeSize").integer
        least = 0 if disk.at("Ebs", "SnapshotId") else image.snapshot_gib.get(device, 0)
        if size and size < least:
            is_ours = (device, size) == (image.root_device, node.disk_gib)
            yield Problem(
                ("disk_gib",) if is_ours else ("node_config", "BlockDeviceMappings"),
                f"{size} GiB cannot hold the {least} GiB that {image.id} has on {device}.",
                f"Make it {least} or more.",
            )
