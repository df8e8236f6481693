"""The types of value that only settings on Kubernetes take."""

from typing import Annotated

from pulumi_ray.core.data import drop_empty
from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.quantity import amount
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.types import (
    INPUT,
    OPTIONAL_INPUT,
    THREE_PARTS,
    Count,
    describe,
    matches_pattern,
    parsed_by,
    version_of,
)
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.names import DNS_LABEL, GPU


def _quantity(value: object) -> str:
    size = amount(value)
    if size is None or size < 0:
        raise InvalidValueError(
            f"{describe(value)} is not a quantity of zero or more.",
            "Write a number with an optional suffix, such as 2, 500m, 512Mi or 8Gi.",
        )
    return str(value)


def _cpu(value: object) -> str:
    size = amount(_quantity(value)) or 0
    if size * 1000 % 1 or size >= 2**20:
        raise InvalidValueError(
            f"{value} is not a number of CPUs.", "Write it like 4, 0.5 or 500m."
        )
    return str(value)


def _memory(value: object) -> str:
    if 0 < (size := amount(_quantity(value)) or 0) < 2**20:
        raise InvalidValueError(
            f"{value} means {float(size):g} bytes.", "Give it a unit, such as 512Mi or 8Gi."
        )
    return str(value)


Quantity = Annotated[str, parsed_by(_quantity, str | float)]
Cpu = Annotated[str, parsed_by(_cpu, str | float)]
Memory = Annotated[str, parsed_by(_memory, str | int)]
DnsLabel = Annotated[
    str,
    matches_pattern(
        DNS_LABEL, "a Kubernetes name", "Use up to 63 lower-case letters, digits and dashes."
    ),
]
ObjectName = Annotated[
    str,
    matches_pattern(
        rf"(?=.{{1,253}}$){DNS_LABEL}(\.{DNS_LABEL})*",
        "a Kubernetes name",
        "Use lower-case letters, digits, dashes and dots.",
    ),
    INPUT,
]
OptionalName = Annotated[ObjectName, OPTIONAL_INPUT] | None
Namespace = Annotated[DnsLabel, INPUT]
InstanceType = Annotated[
    str,
    matches_pattern(
        r"[A-Za-z0-9][\w.-]{0,61}[A-Za-z0-9]", "an instance type", "Write it like g6e.2xlarge."
    ),
]
KubeRayVersion = Annotated[str, version_of(versions.KUBERAY, THREE_PARTS, versions.DEFAULT_KUBERAY)]
VolcanoVersion = Annotated[str, version_of(versions.VOLCANO, THREE_PARTS, versions.DEFAULT_VOLCANO)]


class Amounts(Spec):
    """Amounts of resources."""

    cpu: Cpu | None = None
    """CPUs."""
    memory: Memory | None = None
    """Memory."""
    gpu: Count | None = None
    """NVIDIA GPUs."""
    other: dict[str, Quantity] = {}
    """Other resources, by their Kubernetes names."""


def resource_list(amounts: Amounts | None) -> dict[str, str]:
    """Returns the amounts as Kubernetes writes them: quantities by the names of their resources."""
    if amounts is None:
        return {}
    common = drop_empty({"cpu": amounts.cpu, "memory": amounts.memory, GPU: amounts.gpu})
    return {name: str(value) for name, value in (common | amounts.other).items()}
