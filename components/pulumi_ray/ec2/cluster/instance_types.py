"""Looks up a cluster's instance types, and validates each node type against its hardware."""

from collections.abc import Iterator, Mapping

from pulumi_ray.aws.invoke import Options
from pulumi_ray.aws.lookups import add_machines
from pulumi_ray.aws.machine import Machine
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.ec2.cluster.node_types import offered_gpus
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec, Ec2Head, Ec2Workers
from pulumi_ray.settings.parse import without_ignored

Machines = Mapping[str, Machine]


def look_up_machines(
    spec: Ec2ClusterSpec, opts: Options
) -> tuple[dict[str, Machine], list[Problem]]:
    """Returns no machines in a preview whose provider is not configured yet."""
    machines: dict[str, Machine] = {}
    problems: list[Problem] = []
    for path, node in spec.nodes().items():
        types = {("instance_type",): node.instance_type, **fallback_settings(node)}
        findings = add_machines(types, machines, opts)
        if node.instance_type in machines:
            for check in (_unusable_hardware, _fallback_size, _gpu_slice):
                findings += check(node, machines)
        problems += (problem.under(*path) for problem in findings)
    # These are reported before the component exists, and so outside the reach of its ignore_rules.
    return machines, without_ignored(problems, spec)


def fallback_settings(node: Ec2Head | Ec2Workers) -> dict[KeyPath, str]:
    """Returns each of a node's fallback types, by the path of the setting that names it."""
    fallbacks = node.instance_types()[1:]
    return {("fallback", "instance_types", index): name for index, name in enumerate(fallbacks)}


@rule("instance-type", mandatory=True)
def _unusable_hardware(node: Ec2Head | Ec2Workers, machines: Machines) -> Iterator[Problem]:
    """A type with `efa` supports it. A fallback can boot its group's image, and has a GPU if the
    first choice does."""
    first = machines[node.instance_type]
    for path, name in fallback_settings(node).items():
        fallback = machines.get(name, first)
        if fallback.architecture != first.architecture:
            yield error(
                path,
                f"{name} is {fallback.architecture} and {node.instance_type} is "
                f"{first.architecture}, but a group has only one image.",
                "Choose a type that can boot the same image.",
            )
        elif first.gpus and not fallback.gpus:
            message = f"{name} has no whole GPU, so the group could offer Ray none."
            yield error(path, message, "Choose a type with GPUs.")
    if isinstance(node, Ec2Workers) and node.efa and not first.efa_interfaces:
        message = f"{node.instance_type} has no Elastic Fabric Adapter."
        yield error(("efa",), message, "Remove efa, or change the type.")


@rule("fallback-size")
def _fallback_size(node: Ec2Head | Ec2Workers, machines: Machines) -> Iterator[Problem]:
    """A group's instance types have equal CPUs and GPUs, since Ray plans with one size for all."""
    first = machines[node.instance_type]
    for path, name in fallback_settings(node).items():
        fallback = machines.get(name, first)
        is_usable = fallback.architecture == first.architecture and (
            fallback.gpus or not first.gpus
        )
        if is_usable and (fallback.cpus, fallback.gpus) != (first.cpus, first.gpus):
            yield warning(
                path,
                f"{name} has {fallback.cpus} CPUs and {fallback.gpus} GPUs, and "
                f"{node.instance_type} has {first.cpus} and {first.gpus}. Ray uses the lower of "
                "each on every worker of the group.",
                "Choose types of one size.",
            )


@rule("gpu-slice")
def _gpu_slice(node: Ec2Head | Ec2Workers, machines: Machines) -> Iterator[Problem]:
    """A type with a fraction of a GPU needs NVIDIA's GRID driver, which no default image has."""
    machine = machines[node.instance_type]
    is_set = "num-gpus" in node.start_params or "GPU" in node.resources
    if machine.has_gpu_slice and not (offered_gpus(node, machine) or is_set):
        yield warning(
            ("instance_type",),
            f"{node.instance_type} has a slice of a GPU, which Ray will not offer. It needs "
            "NVIDIA's GRID driver, which no default image has.",
            "Install that driver through image or setup_commands, and set start_params: "
            "{num-gpus: 1}. To leave the GPU unused, set num-gpus: 0.",
        )
