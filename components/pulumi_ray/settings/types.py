"""The kinds of single value that settings take."""

import ipaddress
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    GetCoreSchemaHandler,
    PlainValidator,
    WrapValidator,
)

from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.placeholders import DeferredItems, Unknown, placeholder
from pulumi_ray.core.rules import optional_rule
from pulumi_ray.upstream import versions


@dataclass(frozen=True)
class Input:
    """Marks a value that is passed through, and so may be a `pulumi.Input`.

    Once an Output is known, its value goes through the validators that stand before this mark.
    """

    is_list: bool = False
    needs_items: bool = False
    unparsed: Callable[[object], bool] = lambda value: False  # what the provider takes as it is
    may_be_secret: bool = False  # only a provider gets it

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> Any:
        return WrapValidator(self._validate).__get_pydantic_core_schema__(source, handler)

    def _validate(self, value: object, validate: Callable[[object], object]) -> object:
        def parse(known: object) -> object:
            if self.unparsed(known):
                return known
            if known is None:
                raise InvalidValueError(
                    "This is an Output with no value, as when a stack output does not exist.",
                    "Check the output's name, or leave the setting out.",
                )
            if known == [] and self.needs_items:
                raise InvalidValueError(
                    "This is an Output with an empty list.", "Name at least one."
                )
            # Pulumi carries every number as a float, and no YAML has changed its digits.
            return validate(str(known).removesuffix(".0") if isinstance(known, float) else known)

        if not isinstance(value, Unknown):
            return validate(value)
        unknown = replace(value, parse=parse, may_be_secret=self.may_be_secret)
        return [placeholder(unknown, DeferredItems)] if self.is_list else placeholder(unknown)


INPUT, INPUT_LIST = Input(), Input(is_list=True)
# For a field that Kubernetes treats as unset when it is null or empty.
OPTIONAL_INPUT = Input(unparsed=lambda value: value in (None, ""))
SECRET_INPUT = Input(may_be_secret=True)


def describe(value: object) -> str:
    """Returns a value as a message quotes it."""
    if isinstance(value, Mapping | list | tuple):
        return "a mapping" if isinstance(value, Mapping) else "a list"
    if value is None:
        return "null"
    text = repr(value) if isinstance(value, str) else str(value).lower()
    return text if len(text) <= 80 else f"{text[:77]}..."


def subject(value: object) -> str:
    """Returns a value as the subject of a message: "The value 5", or "A list"."""
    if isinstance(value, Mapping | list | tuple):
        return describe(value).capitalize()
    return f"The value {describe(value)}"


def parsed_by(parse: Callable[[Any], object], accepts: object = str) -> PlainValidator:
    return PlainValidator(parse, json_schema_input_type=accepts)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise InvalidValueError(
            f"{subject(value)} is not text.",
            "Put it in quotes: YAML gives `: `, brackets, numbers and true a meaning of their own.",
        )
    if re.search("[\0\ud800-\udfff]", value):
        raise InvalidValueError(
            "The text holds a NUL or a lone surrogate, which no command or variable can carry.",
            "Remove that character.",
        )
    return value


def _scalar_text(value: object) -> str:
    if isinstance(value, float):
        raise InvalidValueError(
            f"The value was read as the number {value}, which may not be what was typed "
            "(1.10 becomes 1.1).",
            "Put it in quotes.",
        )
    return str(value).lower() if isinstance(value, int) else _text(value)


def _non_empty_text(value: object) -> str:
    if not (text := _text(value)).strip():
        raise InvalidValueError("The value is empty.", "Give it a value, or remove it.")
    return text


def matches_pattern(pattern: str, what: str, fix: str) -> PlainValidator:
    """Returns a validator for text that must match a regex. `what` names such text in the error."""

    def parse(value: object) -> str:
        if not isinstance(value, str) or not re.fullmatch(pattern, value, re.ASCII):
            raise InvalidValueError(f"{subject(value)} is not {what}.", fix)
        return value

    return parsed_by(parse)


def version_of(supported: versions.Supported, pattern: str, example: str) -> PlainValidator:
    def parse(value: object) -> str:
        if isinstance(value, float):
            raise InvalidValueError(
                f"The value was read as the number {value}, but a version must be text "
                "(2.60 would become 2.6).",
                f'Write it in full and in quotes, like "{example}".',
            )
        if not isinstance(value, str) or not re.fullmatch(pattern, value, re.ASCII):
            raise InvalidValueError(
                f"{subject(value)} is not a full {supported.product} version.",
                f'Write it like "{example}".',
            )
        if value not in supported:
            raise InvalidValueError(
                f"{supported.product} {value} is not supported.",
                f'Use {supported.product} {supported.in_words}, such as "{example}".',
            )
        return value

    return parsed_by(parse)


def cidr(value: object) -> str:
    try:
        interface = ipaddress.ip_interface(_text(value))
    except ValueError:
        raise InvalidValueError(
            f"{subject(value)} is not a CIDR.", "Write it like 10.8.0.0/16."
        ) from None
    if "/" not in str(value) or interface.ip != interface.network.network_address:
        raise InvalidValueError(
            f"{value} is a host's address, not a network's.", f"Write {interface.network}."
        )
    return str(interface.network)


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise InvalidValueError(f"{subject(value)} is not a number.", "Write a number.")
    return value


def _raw(value: object) -> object:
    if isinstance(value, Unknown):
        return placeholder(replace(value, parse=_raw_output))
    if isinstance(value, Mapping):
        return {_scalar_text(key): _raw(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_raw(item) for item in value]
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() else value
    if value is None or isinstance(value, int):
        return value
    return _text(value)


def _raw_output(value: object) -> object:
    """An Output may also hold what only Pulumi can write out, such as an asset or an Args class."""
    if isinstance(value, dict):
        return {_scalar_text(key): _raw_output(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_raw_output(item) for item in value]
    return _raw(value) if isinstance(value, str | float) else value


def _flag_value(value: object) -> str:
    return str(value) if isinstance(value, float) else _scalar_text(value)


def _tag_key(key: str) -> str:
    if key.lower().startswith(("aws:", "ray-", "pulumi-ray")):
        raise InvalidValueError(
            f"The key {key} is reserved for AWS, Ray or this library.", "Choose another key."
        )
    if len(key) > 128:
        raise InvalidValueError("The key is too long for a tag.", "Keep it to 128 characters.")
    return key


def _tag_value(value: object) -> str:
    if len(text := _scalar_text(value)) > 256:
        raise InvalidValueError("The value is too long for a tag.", "Keep it to 256 characters.")
    return text


Whole = Annotated[int, BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(ge=0, lt=2**31), BeforeValidator(_not_boolean)]
Positive = Annotated[int, Field(ge=1, lt=2**31), BeforeValidator(_not_boolean)]

Text = Annotated[str, parsed_by(_non_empty_text), INPUT]
OptionalText = Annotated[Text, OPTIONAL_INPUT] | None
Value = Annotated[str, parsed_by(_scalar_text, str | int | bool), INPUT]
Raw = dict[str, Annotated[Any, PlainValidator(_raw, json_schema_input_type=Any)]]
Tags = dict[
    Annotated[str, AfterValidator(_tag_key)],
    Annotated[str, parsed_by(_tag_value, str | int | bool), INPUT],
]

VariableName = Annotated[
    str,
    matches_pattern(
        r"[A-Za-z_]\w*",
        "the name of an environment variable",
        "Use letters, digits and underscores, and do not start with a digit.",
    ),
]
FlagName = Annotated[
    str,
    matches_pattern(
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
ContainerImage = Annotated[
    str, matches_pattern(r"\w[\w./:@-]*", "an image", "Write it like rayproject/ray:2.61.0."), INPUT
]

RuleNames = list[Annotated[str, AfterValidator(optional_rule)]]
