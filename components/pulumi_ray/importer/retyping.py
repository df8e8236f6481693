"""Mends values that say the right thing in the wrong type, such as `"8"` for 8."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.core.yaml_reader import as_written

_BOOLEANS = dict.fromkeys(["true", "yes", "on"], True) | dict.fromkeys(
    ["false", "no", "off"], False
)


def retype(document: Json, faults: Callable[[], Iterable[KeyPath]]) -> None:
    """Try each faulty scalar in the other types, in place, and keep the one that has no fault."""
    if not (faulty := set(faults())):
        return
    scalars = {
        path: (value, source.value.text)
        for path, source, value in as_written(document)
        if path in faulty and isinstance(value, str | int | float)
    }
    for retyped in (_other_scalar, _in_a_list):
        if not scalars:
            return
        for path, (value, text) in scalars.items():
            dig(document, *path[:-1])[path[-1]] = retyped(value, text)
        left = {fault[:length] for fault in faults() for length in range(len(fault) + 1)}
        scalars = {path: each for path, each in scalars.items() if path in left}
        for path, (value, _) in scalars.items():
            dig(document, *path[:-1])[path[-1]] = value


def _other_scalar(value: Any, text: str) -> Any:
    if not isinstance(value, str):
        return text  # as it was typed, so that 3.10 does not become 3.1
    if found := re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.\d{1,15})?", value, re.ASCII):
        return float(value) if found[2] else int(value)
    return _BOOLEANS.get(value.lower(), value)


def _in_a_list(value: Any, _: str) -> Any:
    return [value]
