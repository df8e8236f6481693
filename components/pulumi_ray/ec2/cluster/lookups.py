"""Facts that AWS knows, asked of the provider that the component will use."""

from typing import Any

import pulumi

from pulumi_ray.aws.invoke import Options, cached, filters, or_warn
from pulumi_ray.aws.lookups import add_machine
from pulumi_ray.aws.machine import Machine, architecture_of
from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import Problem
from pulumi_ray.ec2.cluster.instance_types import ImageFacts, machine_problems, type_setting
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.formats.located import Located
from pulumi_ray.remote.shared.fleet import CLUSTER_TAG, GROUP_TAG
from pulumi_ray.upstream.aws import CANONICAL

_CANONICAL = CANONICAL["aws"]
_NVIDIA_IMAGE = "Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) *"
_UBUNTU_IMAGE = "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-{}-server-*"
# By flavour: the owner and the name.
DEFAULT_IMAGES = {
    "x86_64": (_CANONICAL, _UBUNTU_IMAGE.format("amd64")),
    "arm64": (_CANONICAL, _UBUNTU_IMAGE.format("arm64")),
    "x86_64-gpu": ("amazon", f"Deep Learning {_NVIDIA_IMAGE}"),
    "arm64-gpu": ("amazon", f"Deep Learning ARM64 {_NVIDIA_IMAGE}"),
}


async def runs(cluster: str, node_type: str, instance_type: str, zone: str, opts: Options) -> bool:
    wanted = {
        f"tag:{CLUSTER_TAG}": cluster,
        f"tag:{GROUP_TAG}": node_type,
        "instance-type": instance_type,
        "availability-zone": zone,
    }
    asked = {"filters": filters(wanted), "instanceStateNames": ["pending", "running", "stopped"]}
    unchecked = "The zones of running nodes are not known.", "Allow ec2:DescribeInstances."
    return bool((await or_warn("ec2/getInstances", asked, opts, *unchecked)).get("ids"))


def machines(spec: Ec2ClusterSpec, opts: Options) -> tuple[dict[str, Machine], list[Problem]]:
    """The cluster's instance types. Empty in a preview whose provider is not configured yet."""
    found: dict[str, Machine] = {}
    problems: list[Problem] = []
    for path, node in spec.nodes().items():
        for position, name in enumerate(node.instance_types()):
            problems += add_machine(name, found, (*path, *type_setting(position)), opts)
        if node.instance_type in found:
            problems += (each.under(*path) for each in machine_problems(node, found))
    return found, problems


def flavour(machine: Machine) -> str:
    return machine.architecture + ("-gpu" if machine.gpus else "")


async def newest_image(flavour: str, opts: Options) -> Any:
    owner, pattern = DEFAULT_IMAGES[flavour]
    if owner == _CANONICAL:
        found = await or_warn(
            "index/getPartition",
            {},
            opts,
            "The partition is assumed to be aws.",
            "In another, set `image`.",
        )
        owner = CANONICAL.get(found.get("partition", ""), owner)
    asked = {"owners": [owner], "filters": filters({"name": pattern}), "mostRecent": True}
    return (await cached("ec2/getAmi", asked, opts)).get("imageId")


def _by_id(image: str) -> Json:
    return {"filters": filters({"image-id": image}), "includeDeprecated": True}


def root_device(image: pulumi.Input[str], opts: Options) -> pulumi.Output[str]:
    """A disk mapped to any other name would be a second disk, and the root would stay small."""

    async def look_up(image_id: str) -> Any:
        return (await cached("ec2/getAmi", _by_id(image_id), opts)).get("rootDeviceName")

    return pulumi.Output.from_input(image).apply(look_up)


async def image_facts(image: str, opts: Options) -> ImageFacts | None:
    """A default image may have been withdrawn since it was pinned, under a head that runs on."""
    unchecked = f"No node can be launched from {image} if it is gone.", "If so, set `image`."
    found = Located(await or_warn("ec2/getAmi", _by_id(image), opts, *unchecked))
    if not found.at("architecture"):
        return None
    sizes = {
        disk.at("deviceName").text: disk.at("ebs", "volume_size").number(0)
        for disk in found.at("blockDeviceMappings").items
        if disk.at("ebs", "snapshot_id").text
    }
    architecture = architecture_of(found.at("architecture").text)
    return ImageFacts(image, architecture, found.at("rootDeviceName").text, sizes)
