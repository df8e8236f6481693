"""Looks up zones, subnets and instance types, through the provider that a component will use."""

from collections.abc import Iterator, Mapping, Sequence

import pulumi
import pulumi_aws as aws

from pulumi_ray.aws.invoke import (
    InvokeError,
    Options,
    cached,
    filters,
    invoke_options,
    or_warn,
    typed_errors,
)
from pulumi_ray.aws.machine import Machine, architecture_of
from pulumi_ray.core.data import drop_empty
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.runtime.component import provider_for
from pulumi_ray.runtime.outputs import known_unless_secret
from pulumi_ray.runtime.per_run import once_per_run

_ZONES_UNCHECKED = "Instance types are not checked against zones."


async def zone_names(opts: Options, excluded_ids: Sequence[str] = ()) -> list[str]:
    """Returns the region's zones, without Local Zones and others that need an opt-in."""
    # Not filtered by state, or a zone's outage would move the subnets.
    query = {"filters": filters({"opt-in-status": "opt-in-not-required"})}
    query |= drop_empty({"excludeZoneIds": list(excluded_ids)})
    return sorted((await cached("index/getAvailabilityZones", query, opts)).get("names") or ())


async def zones_offering(instance_type: str, opts: Options) -> frozenset[str] | None:
    """Returns the zones that offer an instance type, or None if AWS does not answer."""
    query = {
        "filters": filters({"instance-type": instance_type}),
        "locationType": "availability-zone",
    }
    fix = "To check them, allow ec2:DescribeInstanceTypeOfferings."
    offerings = await or_warn("ec2/getInstanceTypeOfferings", query, opts, _ZONES_UNCHECKED, fix)
    return frozenset(offerings.get("locations") or ()) if offerings else None


async def zone_of(subnet: pulumi.Input[str], opts: Options) -> str | None:
    """Returns a subnet's zone, or None if its id is not known yet or AWS does not answer."""
    if not (subnet_id := await known_unless_secret(subnet)):
        return None
    fix = "To check them, allow ec2:DescribeSubnets."
    answer = await or_warn("ec2/getSubnet", {"id": subnet_id}, opts, _ZONES_UNCHECKED, fix)
    return answer.get("availabilityZone")


def vpc_of(subnet: pulumi.Input[str], opts: Options) -> pulumi.Output[str]:
    return aws.ec2.get_subnet_output(id=subnet, opts=invoke_options(opts)).vpc_id


def add_machines(
    types: Mapping[KeyPath, str], machines: dict[str, Machine], opts: Options
) -> list[Problem]:
    """Adds instance types to `machines`, and returns an error at the path of each unknown one.

    It does neither in a preview whose provider is not configured yet.
    """
    problems: list[Problem] = []
    for path, name in types.items():
        try:
            if machine := _machine(name, provider_for("aws", opts)):
                machines[name] = machine
        except InvokeError as failure:
            if not failure.is_unknown_instance_type:
                raise
            problems += _unknown_type(path, name)
    return problems


@rule("instance-type", mandatory=True)
def _unknown_type(path: KeyPath, name: str) -> Iterator[Problem]:
    """The region has each instance type of an EC2 node, and one of a pod's `instance_types`."""
    message = f"This region has no instance type {name}."
    yield error(path, message, "Choose one that `aws ec2 describe-instance-types` lists.")


@once_per_run  # each look-up blocks the program
def _machine(instance_type: str, provider: pulumi.ProviderResource | None) -> Machine | None:
    options = pulumi.InvokeOptions(provider=provider)
    with typed_errors():
        answer = aws.ec2.get_instance_type(instance_type=instance_type, opts=options)
    if not answer.default_vcpus:
        return None
    gpus = [gpu for gpu in answer.gpuses or [] if gpu.manufacturer == "NVIDIA"]
    return Machine(
        architecture=architecture_of(*answer.supported_architectures),
        cpus=answer.default_vcpus,
        memory_mib=answer.memory_size,
        gpus=sum(gpu.count for gpu in gpus),
        gpu_model=gpus[0].name if gpus else None,
        efa_interfaces=(answer.efa_maximum_interfaces or 1) if answer.efa_supported else 0,
    )
