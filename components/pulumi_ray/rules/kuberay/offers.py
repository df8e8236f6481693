"""Rules for what a group offers, as KubeRay's autoscaler reads it from the spec."""

import re
from collections.abc import Iterator

from pulumi_ray.core.data import json_object
from pulumi_ray.core.placeholders import placeholders_in
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.gang_resources import container_requests
from pulumi_ray.formats.manifest import Group, Workload

# The autoscaler counts a resource as a GPU only if its name ends in "gpu".
_OTHER_GPU = re.compile(r"(?!.*gpu$).*(gpu|/mig-).*")
_NEURON, _NEURON_IN_RAY = "aws.amazon.com/neuroncore", "neuron_cores"


@rule("autoscaler-needs-cpu", Workload)
def autoscaler_needs_cpu(workload: Workload) -> Iterator[Problem]:
    """The autoscaler crashes on a group whose CPUs it cannot read from the spec."""
    for group in workload.groups if workload.autoscales else ():
        stated = group.parameter("num-cpus") or group.spec.at("resources", "CPU")
        if not (stated or group.amount("cpu")):
            yield error(
                group.container.at("resources").path,
                f"{group.name} has no CPU limit, CPU request or num-cpus, so the autoscaler would "
                "crash when it reads the spec.",
                "Give the Ray container a CPU limit.",
            )


@rule("autoscaler-resources", Workload)
def autoscaler_resources(workload: Workload) -> Iterator[Problem]:
    """The autoscaler learns what a group offers from the spec alone. It crashes on an amount that
    only a shell can work out, and never scales up for an accelerator that it does not know."""
    for group in workload.groups if workload.autoscales else ():
        yield from _unreadable_amounts(group)
        if not group.is_head:
            yield from _unseen_accelerators(group)


def _unreadable_amounts(group: Group) -> Iterator[Problem]:
    for name in ("num-cpus", "num-gpus", "memory"):
        flag, part = group.start.flag(name), group.parameter(name)
        by_shell = flag and (flag.integer is not None or "$" in part.text)
        if by_shell and not re.fullmatch(r"\s*[-+]?\d+\s*", part.text):
            message = f"the autoscaler reads {part.text!r} with no shell, and crashes on it."
            yield error(part.path, message, "Write digits only.")
    flag, part = group.start.flag("resources"), group.parameter("resources")
    reaches_ray = flag and (not flag.known or json_object(flag.value) is not None)
    if reaches_ray and not placeholders_in(part.value):
        read = _custom_resources(group)
        if read is None or not all(isinstance(each, int) for each in read.values()):
            yield error(
                part.path,
                f"the autoscaler crashes on {part.text}, which is no JSON object of whole numbers "
                "in one pair of quotes.",
                """Write it so that the value is '{"name": 1}', with those single quotes.""",
            )


def _custom_resources(group: Group) -> dict[str, object] | None:
    return json_object(group.parameter("resources").text[1:-1].replace("\\", ""))


def _unseen_accelerators(group: Group) -> Iterator[Problem]:
    resources = group.container.at("resources")
    names = [name for name, count in container_requests(resources).items() if count]
    stated = {*group.spec.at("resources").entries, *(_custom_resources(group) or ())}
    has_gpus = group.parameter("num-gpus") or "GPU" in stated
    has_gpus = has_gpus or any(name.endswith("gpu") for name in names)
    for name in names:
        if _OTHER_GPU.fullmatch(name) and not has_gpus:
            wanted, fix = "GPUs", "Set the start parameter num-gpus to the GPUs in one pod."
        elif name == _NEURON and _NEURON_IN_RAY not in stated:
            wanted, fix = _NEURON_IN_RAY, f"Add {_NEURON_IN_RAY} to the group's Ray resources."
        else:
            continue
        yield warning(
            group.amount(name).path,
            f"the autoscaler does not count {name} as {wanted}, so a task that needs them never "
            f"scales {group.name} up.",
            fix,
        )
