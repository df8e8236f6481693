"""Kubernetes quantities, such as 500m and 8Gi."""

import re
from fractions import Fraction

from pulumi_ray.core.placeholders import as_preview

_BINARY = {f"{prefix}i": 1024**power for power, prefix in enumerate("KMGTPE", 1)}
_DECIMAL = {
    prefix.strip(): Fraction(1000) ** power for power, prefix in enumerate("num kMGTPE", -3)
}
_QUANTITY = re.compile(
    r"([+-]?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30}))(?:([eE][+-]?\d{1,2})|([KMGTPE]i|[numkMGTPE]?))",
    re.ASCII,
)


def amount(quantity: object) -> Fraction | None:
    """Returns the exact value of a quantity, or None if it is not one."""
    match = _QUANTITY.fullmatch(str(as_preview(quantity)))
    if not match:
        return None
    number, exponent, suffix = match.groups("")
    return Fraction(number + exponent) * (_BINARY.get(suffix) or _DECIMAL[suffix])


def canonical(quantity: object) -> object:
    """Returns the same amount as Kubernetes would store it, such as 500m for 0.5."""
    value = amount(quantity)
    if not value:
        return quantity if value is None else "0"
    binary = _BINARY if str(quantity).endswith("i") else {}
    for suffix, size in reversed((_DECIMAL | binary).items()):
        if value % size == 0:
            return f"{value // size}{suffix}"
    return quantity


def show(resource: str, value: Fraction | int) -> str:
    """Formats an amount of a resource as people write it, such as 1.5Gi."""
    if "memory" in resource or "storage" in resource:
        for suffix, size in reversed(_BINARY.items()):
            if value >= size:
                return f"{round(float(value / size), 2):g}{suffix}"
    return f"{float(value):.12g}"
