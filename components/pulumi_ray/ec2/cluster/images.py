"""Chooses each node type's AMI, and validates it against the instance type and the disks."""

import asyncio
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pulumi
import pulumi_aws as aws

from pulumi_ray.aws.invoke import Options, cached, filters, or_warn
from pulumi_ray.aws.machine import Machine, architecture_of
from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.ec2.cluster.deployed import Deployed, Image
from pulumi_ray.ec2.cluster.node_types import node_type
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec, Ec2Head, Ec2Workers
from pulumi_ray.formats.located import Located
from pulumi_ray.runtime.component import Child
from pulumi_ray.runtime.inputs import as_placeholder, with_outputs
from pulumi_ray.runtime.outputs import known_unless_secret
from pulumi_ray.upstream.aws import CANONICAL

_CANONICAL = CANONICAL["aws"]
_NVIDIA_IMAGE = "Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) *"
_UBUNTU_IMAGE = "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-{}-server-*"
# The owner and the name of each variant.
DEFAULT_IMAGES = {
    "x86_64": (_CANONICAL, _UBUNTU_IMAGE.format("amd64")),
    "arm64": (_CANONICAL, _UBUNTU_IMAGE.format("arm64")),
    "x86_64-gpu": ("amazon", f"Deep Learning {_NVIDIA_IMAGE}"),
    "arm64-gpu": ("amazon", f"Deep Learning ARM64 {_NVIDIA_IMAGE}"),
}


class _Ami(NamedTuple):
    id: str
    architecture: str
    root_device: str
    snapshot_gib: dict[str, int]  # by device


def choose_images(
    name: str, spec: Ec2ClusterSpec, machines: Mapping[str, Machine], child: Child
) -> dict[str, Image]:
    """Returns each node type's image: its own, or a default one that is pinned in SSM."""
    pinned: dict[str, Image] = {}
    images = {}
    for key, node in spec.node_types().items():
        if node.image:
            device = _root_device(with_outputs(node.image), child())
            images[key] = Image(node.image, as_placeholder("root device", device))
        elif machine := machines.get(node.instance_type):
            if (variant := _variant_for(machine)) not in pinned:
                # The parameter keeps the first answer, so a newly published AMI changes nothing.
                pin = aws.ssm.Parameter(
                    f"{name}-image-{variant}",
                    type="String",
                    insecure_value=pulumi.Output.from_input(_newest_default(variant, child())),
                    tags=with_outputs(spec.tags),
                    opts=child(ignore_changes=["insecureValue"]),
                )
                pinned[variant] = Image(as_placeholder("default image", pin.insecure_value))
            images[key] = pinned[variant]
    return images


async def image_problems(spec: Ec2ClusterSpec, deployed: Deployed, opts: Options) -> list[Problem]:
    async def validate(path: tuple[str, ...], node: Ec2Head | Ec2Workers) -> list[Problem]:
        machine, image = deployed.machines.get(node.instance_type), deployed.images.get(path[-1])
        image_id = image and await known_unless_secret(with_outputs(image.id))
        if machine and not (image_id or node.image):  # it is about to be pinned
            image_id = await _newest_default(_variant_for(machine), opts)
        if not (ami := image_id and await _describe(image_id, opts)):
            return []
        launch = node_type(path[-1], node, spec, deployed)["node_config"]
        disks = await known_unless_secret(with_outputs(launch.get("BlockDeviceMappings")))
        return [problem.under(*path) for problem in _image_mismatch(node, machine, ami, disks)]

    results = await asyncio.gather(*(validate(path, node) for path, node in spec.nodes().items()))
    return [problem for problems in results for problem in problems]


@rule("image-mismatch", mandatory=True)
def _image_mismatch(
    node: Ec2Head | Ec2Workers, machine: Machine | None, ami: _Ami, block_devices: object
) -> Iterator[Problem]:
    """An AMI has its instance type's architecture, and each disk can hold the AMI's snapshot."""
    if machine and ami.architecture != machine.architecture:
        yield error(
            ("image",),
            f"{ami.id} is for {ami.architecture}, and {node.instance_type} is "
            f"{machine.architecture}, so the node cannot boot.",
            f"Give this node an image for {machine.architecture}, or change its type.",
        )
    for disk in Located(block_devices).items:
        device, size = disk.at("DeviceName").text, disk.at("Ebs", "VolumeSize").integer
        minimum = 0 if disk.at("Ebs", "SnapshotId") else ami.snapshot_gib.get(device, 0)
        if size and size < minimum:
            is_generated = (device, size) == (ami.root_device, node.disk_gib)
            yield error(
                ("disk_gib",) if is_generated else ("node_config", "BlockDeviceMappings"),
                f"{size} GiB cannot hold the {minimum} GiB that {ami.id} has on {device}.",
                f"Use {minimum} or more.",
            )


def _variant_for(machine: Machine) -> str:
    """Returns a key of `DEFAULT_IMAGES`."""
    return machine.architecture + ("-gpu" if machine.gpus else "")


async def _newest_default(variant: str, opts: Options) -> Any:
    owner, pattern = DEFAULT_IMAGES[variant]
    if owner == _CANONICAL:
        consequence, fix = "The partition is assumed to be aws.", "In another one, set `image`."
        answer = await or_warn("index/getPartition", {}, opts, consequence, fix)
        owner = CANONICAL.get(answer.get("partition", ""), owner)
    query = {"owners": [owner], "filters": filters({"name": pattern}), "mostRecent": True}
    return (await cached("ec2/getAmi", query, opts)).get("imageId")


def _by_id(image_id: str) -> Json:
    return {"filters": filters({"image-id": image_id}), "includeDeprecated": True}


def _root_device(image: pulumi.Input[str], opts: Options) -> pulumi.Output[str]:
    """A disk mapped to any other name would be a second disk, and the root would stay small."""

    async def look_up(image_id: str) -> Any:
        return (await cached("ec2/getAmi", _by_id(image_id), opts)).get("rootDeviceName")

    return pulumi.Output.from_input(image).apply(look_up)


async def _describe(image_id: str, opts: Options) -> _Ami | None:
    # Only a warning, since a pinned default image may be withdrawn under a head that runs on.
    consequence = f"No node can be launched from {image_id} if it is gone."
    fix = "If it is gone, set `image`."
    answer = Located(await or_warn("ec2/getAmi", _by_id(image_id), opts, consequence, fix))
    if not answer.at("architecture"):
        return None
    sizes = {
        disk.at("deviceName").text: disk.at("ebs", "volume_size").number(0)
        for disk in answer.at("blockDeviceMappings").items
        if disk.at("ebs", "snapshot_id").text
    }
    architecture = architecture_of(answer.at("architecture").text)
    return _Ami(image_id, architecture, answer.at("rootDeviceName").text, sizes)
