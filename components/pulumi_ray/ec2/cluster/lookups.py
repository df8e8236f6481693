"""Facts that AWS knows, asked of the provider that the component will use."""

from collections.abc import Sequence
from typing import Any

import pulumi
import pulumi_aws as aws

from pulumi_ray.aws.invoke import Options, cached, filters, or_warn
from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.ec2.cluster.deployed import Machine
from pulumi_ray.ec2.cluster.instance_types import ImageFacts, machine_problems, type_setting
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.formats.located import Located
from pulumi_ray.remote.shared.fleet import CLUSTER_TAG, GROUP_TAG
from pulumi_ray.runtime.component import provider_for
from pulumi_ray.runtime.outputs import known_unless_secret
from pulumi_ray.runtime.per_run import once_per_run
from pulumi_ray.upstream.aws import CANONICAL

_NO_ZONES = "Instance types are not checked against zones. For that, allow {}."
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


def invoke_options(opts: Options) -> pulumi.InvokeOptions:
    return pulumi.InvokeOptions(provider=provider_for("aws", opts))


async def zone_names(opts: Options, barred_ids: Sequence[str] = ()) -> list[str]:
    # Not filtered by state, or a zone's outage would move the subnets.
    ordinary = {"filters": filters({"opt-in-status": "opt-in-not-required"})}
    ordinary |= drop_empty({"excludeZoneIds": list(barred_ids)})
    return sorted((await cached("index/getAvailabilityZones", ordinary, opts)).get("names") or ())


async def zones_offering(instance_type: str, opts: Options) -> frozenset[str] | None:
    """None if AWS has not said."""
    asked = {
        "filters": filters({"instance-type": instance_type}),
        "locationType": "availability-zone",
    }
    unchecked = _NO_ZONES.format("ec2:DescribeInstanceTypeOfferings")
    found = await or_warn("ec2/getInstanceTypeOfferings", asked, opts, unchecked)
    return frozenset(found.get("locations") or ()) if found else None


async def zone_of(subnet: pulumi.Input[str], opts: Options) -> str | None:
    if not (subnet_id := await known_unless_secret(subnet)):
        return None
    unchecked = _NO_ZONES.format("ec2:DescribeSubnets")
    found = await or_warn("ec2/getSubnet", {"id": subnet_id}, opts, unchecked)
    return found.get("availabilityZone")


async def runs(cluster: str, node_type: str, instance_type: str, zone: str, opts: Options) -> bool:
    wanted = {
        f"tag:{CLUSTER_TAG}": cluster,
        f"tag:{GROUP_TAG}": node_type,
        "instance-type": instance_type,
        "availability-zone": zone,
    }
    asked = {"filters": filters(wanted), "instanceStateNames": ["pending", "running", "stopped"]}
    unchecked = "The zones of running nodes are not known. Allow ec2:DescribeInstances."
    return bool((await or_warn("ec2/getInstances", asked, opts, unchecked)).get("ids"))


def vpc_of(subnet: pulumi.Input[str], opts: Options) -> pulumi.Output[str]:
    return aws.ec2.get_subnet_output(id=subnet, opts=invoke_options(opts)).vpc_id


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


def add_machine(
    name: str, found: dict[str, Machine], path: KeyPath, opts: Options
) -> list[Problem]:
    """Look up the instance type that is named at `path`."""
    try:
        if machine := _machine(name, provider_for("aws", opts)):
            found[name] = machine
    except Exception as error:  # the SDK raises nothing narrower
        if "InvalidInstanceType" not in str(error):
            raise
        fix = "Choose one that `aws ec2 describe-instance-types` lists."
        return [Problem(path, f"this region has no instance type {name}.", fix)]
    return []


@once_per_run  # each look-up blocks the program
def _machine(instance_type: str, provider: pulumi.ProviderResource | None) -> Machine | None:
    options = pulumi.InvokeOptions(provider=provider)
    found = aws.ec2.get_instance_type(instance_type=instance_type, opts=options)
    if not found.default_vcpus:
        return None
    gpus = [gpu for gpu in found.gpuses or [] if gpu.manufacturer == "NVIDIA"]
    return Machine(
        architecture=_architecture(*found.supported_architectures),
        cpus=found.default_vcpus,
        memory_mib=found.memory_size,
        gpus=sum(gpu.count for gpu in gpus),
        gpu_model=gpus[0].name if gpus else None,
        efa_interfaces=(found.efa_maximum_interfaces or 1) if found.efa_supported else 0,
    )


def _architecture(*names: str) -> str:
    return "arm64" if any(each.startswith("arm64") for each in names) else "x86_64"


def flavour(machine: Machine) -> str:
    return machine.architecture + ("-gpu" if machine.gpus else "")


async def newest_image(flavour: str, opts: Options) -> Any:
    owner, pattern = DEFAULT_IMAGES[flavour]
    if owner == _CANONICAL:
        found = await or_warn("index/getPartition", {}, opts, "The partition is taken for aws.")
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
    unchecked = f"No node can be launched from {image} if it is gone. If so, set `image`."
    found = Located(await or_warn("ec2/getAmi", _by_id(image), opts, unchecked))
    if not found.at("architecture"):
        return None
    sizes = {
        disk.at("deviceName").text: disk.at("ebs", "volume_size").number(0)
        for disk in found.at("blockDeviceMappings").items
        if disk.at("ebs", "snapshot_id").text
    }
    architecture = _architecture(found.at("architecture").text)
    return ImageFacts(image, architecture, found.at("rootDeviceName").text, sizes)
