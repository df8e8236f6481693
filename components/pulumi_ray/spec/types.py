"""The kinds of single value that settings take."""

import ipaddress
import math
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator

from pulumi_ray.core.placeholders import Late, LateItems, Unknown, placeholder
from pulumi_ray.spec.base import Invalid
from pulumi_ray.upstream import versions


class _Input(BeforeValidator):
    """Marks a value that is passed through, and so may be a `pulumi.Input`."""


INPUT = _Input(lambda value: placeholder(value) if isinstance(value, Unknown) else value)
INPUT_LIST = _Input(
    lambda value: [placeholder(value, LateItems)] if isinstance(value, Unknown) else value
)


def describe(value: object) -> str:
    if isinstance(value, Mapping | list | tuple):
        return "a mapping" if isinstance(value, Mapping) else "a list"
    text = repr(value) if isinstance(value, str) else str(value).lower()
    return text if len(text) <= 80 else f"{text[:77]}..."


def parsed_by(parse: Callable[[Any], object], accepts: object = str) -> PlainValidator:
    return PlainValidator(
        lambda value: value if isinstance(value, Late) else parse(value),
        json_schema_input_type=accepts,
    )


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise Invalid(
            f"expected text, but found {describe(value)}.",
            "Put it in quotes: YAML gives `: `, brackets, numbers and true a meaning of their own.",
        )
    if re.search("[\0\ud800-\udfff]", value):
        raise Invalid(
            "holds a NUL or a lone surrogate, which no command or variable can carry.",
            "Remove that character.",
        )
    return value


def _scalar_text(value: object) -> str:
    if isinstance(value, float):
        raise Invalid(
            f"was read as the number {value}, which may not be what was typed (1.10 becomes 1.1).",
            "Put it in quotes.",
        )
    return str(value).lower() if isinstance(value, int) else _text(value)


def _filled(value: object) -> str:
    if not (text := _text(value)).strip():
        raise Invalid("is empty.", "Give it a value, or remove it.")
    return text


def shaped(pattern: str, what: str, fix: str) -> PlainValidator:
    def parse(value: object) -> str:
        if not isinstance(value, str) or not re.fullmatch(pattern, value, re.ASCII):
            raise Invalid(f"{describe(value)} is not {what}.", fix)
        return value

    return parsed_by(parse)


def version_of(supported: versions.Supported, pattern: str, example: str) -> PlainValidator:
    def parse(value: object) -> str:
        if isinstance(value, float):
            raise Invalid(
                f"was read as the number {value}, and a version is text (2.60 would become 2.6).",
                f'Write it in full and in quotes, like "{example}".',
            )
        if not isinstance(value, str) or not re.fullmatch(pattern, value, re.ASCII):
            raise Invalid(
                f"{describe(value)} is not a full {supported.product} version.",
                f'Write it like "{example}".',
            )
        if value not in supported:
            raise Invalid(
                f"{supported.product} {value} is not supported.",
                f'Use {supported.product} {supported.in_words}, such as "{example}".',
            )
        return value

    return parsed_by(parse)


def cidr(value: object) -> str:
    try:
        interface = ipaddress.ip_interface(_text(value))
    except ValueError:
        raise Invalid(f"{describe(value)} is not a CIDR.", "Write it like 10.8.0.0/16.") from None
    if "/" not in str(value) or interface.ip != interface.network.network_address:
        raise Invalid(
            f"{value} is a host's address, not a network's.", f"Write {interface.network}."
        )
    return str(interface.network)


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise Invalid(f"expected a number, but found {describe(value)}.", "Write a number.")
    return value


def _raw(value: object) -> object:
    if isinstance(value, Unknown):
        return placeholder(value)
    if isinstance(value, Mapping):
        return {_scalar_text(key): _raw(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_raw(item) for item in value]
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() else value
    if value is None or isinstance(value, int):
        return value
    return _text(value)


def _flag_value(value: object) -> str:
    return str(value) if isinstance(value, float) else _scalar_text(value)


def _tags(tags: dict[str, str]) -> dict[str, str]:
    for key, value in tags.items():
        if key.lower().startswith(("aws:", "ray-", "pulumi-ray")):
            raise Invalid(
                f"the tag {key} is reserved for AWS, Ray or this library.", "Choose another key."
            )
        if len(key) > 128 or len(value) > 256:
            raise Invalid(
                f"the tag {describe(key)} is too long for AWS.",
                "Keep its key to 128 characters and its value to 256.",
            )
    return tags


Whole = Annotated[int, BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(ge=0, lt=2**31), BeforeValidator(_not_boolean)]
Positive = Annotated[int, Field(ge=1, lt=2**31), BeforeValidator(_not_boolean)]

Text = Annotated[str, parsed_by(_filled), INPUT]
Value = Annotated[str, parsed_by(_scalar_text, str | int | bool), INPUT]
Raw = dict[str, Annotated[Any, PlainValidator(_raw, json_schema_input_type=Any)]]
Tags = Annotated[dict[str, Value], AfterValidator(_tags)]

VariableName = Annotated[
    str,
    shaped(
        r"[A-Za-z_]\w*",
        "the name of an environment variable",
        "Use letters, digits and underscores, and do not start with a digit.",
    ),
]
FlagName = Annotated[
    str,
    shaped(
        "[a-z][a-z0-9_-]*",
        "the name of a `ray start` flag",
        "Write it without the leading dashes, like num-cpus.",
    ),
]
FlagValue = Annotated[str, parsed_by(_flag_value, str | float | bool), INPUT]


THREE_PARTS = r"\d{1,4}\.\d{1,4}\.\d{1,4}"
RayVersion = Annotated[str, version_of(versions.RAY, THREE_PARTS, "2.61.0")]
PythonVersion = Annotated[
    str, version_of(versions.PYTHON, r"\d\.\d\d?(\.\d\d?)?", versions.DEFAULT_PYTHON)
]
