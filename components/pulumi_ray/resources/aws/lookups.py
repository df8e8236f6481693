"""Facts that AWS knows, asked of the provider that the component will use."""

from typing import Any
from weakref import WeakKeyDictionary

import pulumi
import pulumi_aws as aws

from pulumi_ray.core.problems import Problem
from pulumi_ray.render.ec2.deployed import Machine
from pulumi_ray.resources.base import provider_for
from pulumi_ray.resources.refusal import Refused
from pulumi_ray.spec.ec2.cluster import Ec2ClusterSpec

_CANONICAL = "099720109477"
_NVIDIA_IMAGE = "Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) *"
_UBUNTU_IMAGE = "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-{}-server-*"
# By flavour: the owner and the name.
DEFAULT_IMAGES = {
    "x86_64": (_CANONICAL, _UBUNTU_IMAGE.format("amd64")),
    "arm64": (_CANONICAL, _UBUNTU_IMAGE.format("arm64")),
    "x86_64-gpu": ("amazon", f"Deep Learning {_NVIDIA_IMAGE}"),
    "arm64-gpu": ("amazon", f"Deep Learning ARM64 {_NVIDIA_IMAGE}"),
}

# Each look-up blocks the program, so clusters with one provider share the answers.
_MACHINES: WeakKeyDictionary[pulumi.Resource, dict[str, Machine]] = WeakKeyDictionary()

Options = pulumi.ResourceOptions | None


def invoke_options(opts: Options) -> pulumi.InvokeOptions:
    return pulumi.InvokeOptions(provider=provider_for("aws", opts))


def zones(name: str, wanted: int | list[str], opts: Options) -> list[pulumi.Output[str]]:
    # Not filtered by state, or a zone's outage would move the subnets.
    offered = aws.get_availability_zones_output(
        filters=[{"name": "opt-in-status", "values": ["opt-in-not-required"]}],
        opts=invoke_options(opts),
    )

    def choose(names: list[str]) -> list[str]:
        names = sorted(names)
        chosen = names[:wanted] if isinstance(wanted, int) else wanted
        if len(set(chosen) & set(names)) < count:
            message = f"the region has only these zones: {', '.join(names)}."
            raise Refused(name, [Problem(("zones",), message, "Choose among them.")])
        return chosen

    count = wanted if isinstance(wanted, int) else len(wanted)
    chosen = offered.apply(lambda found: choose(list(found.names)))
    return [chosen[position] for position in range(count)]


def vpc_of(subnet: pulumi.Input[str], opts: Options) -> pulumi.Output[str]:
    return aws.ec2.get_subnet_output(id=subnet, opts=invoke_options(opts)).vpc_id


def machines(spec: Ec2ClusterSpec, opts: Options) -> tuple[dict[str, Machine], list[Problem]]:
    """The cluster's instance types. Empty in a preview whose provider is not configured yet."""
    asker = provider_for("aws", opts) or pulumi.runtime.get_root_resource()
    known = _MACHINES.setdefault(asker, {}) if asker else {}
    found: dict[str, Machine] = {}
    problems = []
    for path, node in spec.nodes().items():
        try:
            machine = known.get(node.instance_type) or _machine(node.instance_type, opts)
        except Exception as error:  # the SDK raises nothing narrower
            if "InvalidInstanceType" not in str(error):
                raise
            message = f"this region has no instance type {node.instance_type}."
            fix = "Choose one that `aws ec2 describe-instance-types` lists."
            problems.append(Problem((*path, "instance_type"), message, fix))
            continue
        if machine:
            found[node.instance_type] = known[node.instance_type] = machine
            if getattr(node, "efa", False) and not machine.efa_interfaces:
                message = f"{node.instance_type} has no Elastic Fabric Adapter."
                problems.append(Problem((*path, "efa"), message, "Remove efa, or change the type."))
    return found, problems


def _machine(instance_type: str, opts: Options) -> Machine | None:
    found = aws.ec2.get_instance_type(instance_type=instance_type, opts=invoke_options(opts))
    if not found.default_vcpus:
        return None
    gpus = [gpu for gpu in found.gpuses or [] if gpu.manufacturer == "NVIDIA"]
    return Machine(
        architecture="arm64" if "arm64" in found.supported_architectures else "x86_64",
        cpus=found.default_vcpus,
        memory_mib=found.memory_size,
        gpus=sum(gpu.count for gpu in gpus),
        gpu_model=gpus[0].name if gpus else None,
        efa_interfaces=(found.efa_maximum_interfaces or 1) if found.efa_supported else 0,
    )


def flavour(machine: Machine) -> str:
    return machine.architecture + ("-gpu" if machine.gpus else "")


def newest_image(flavour: str, opts: Options) -> pulumi.Output[str]:
    owner, pattern = DEFAULT_IMAGES[flavour]
    filters: list[aws.ec2.GetAmiFilterArgsDict] = [{"name": "name", "values": [pattern]}]
    found = aws.ec2.get_ami_output(
        owners=[owner], filters=filters, most_recent=True, opts=invoke_options(opts)
    )
    return found.image_id


def root_device(image: pulumi.Input[str], opts: Options) -> pulumi.Output[str]:
    """A disk mapped to any other name would be a second disk, and the root would stay small."""
    filters: list[Any] = [{"name": "image-id", "values": [image]}]
    found = aws.ec2.get_ami_output(
        filters=filters, include_deprecated=True, opts=invoke_options(opts)
    )
    return found.root_device_name
