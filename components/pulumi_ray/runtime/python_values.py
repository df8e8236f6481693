"""Turns a program's Python values into the plain data that a stack file could hold."""

import math
import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping, MappingView, Set
from enum import Enum
from typing import Any

import pulumi

from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.problems import KeyPath, Problem

# What Pulumi's SDKs for Python, Node.js and .NET give as the text of an Output.
_OUTPUT_AS_TEXT = re.compile(r"(?i)Calling \S+ on an \[?Output\b|\.Output object at 0x")
_DEFAULT_REPR = re.compile(r"(?i) at 0x[0-9a-f]{6,}>")
_COLLAPSED_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+:/")


def plain_data(
    value: object, path: KeyPath, keep: Callable[[object], bool]
) -> tuple[Any, list[Problem]]:
    """Returns the data, and an error for each ambiguous value. Values that `keep` accepts stay."""
    problems: list[Problem] = []

    def convert(value: object, path: KeyPath, enclosing: tuple[int, ...]) -> Any:
        if isinstance(value, Enum):
            return convert(value.value, path, enclosing)
        if keep(value):
            return value
        inside = (*enclosing, id(value))
        try:
            if id(value) in enclosing:
                raise InvalidValueError("The value contains itself.", "Remove the cycle.")
            if isinstance(value, Mapping):
                entries = _with_text_keys(value).items()
                return {key: convert(item, (*path, key), inside) for key, item in entries}
            if isinstance(value, list | tuple) and not hasattr(value, "_asdict"):
                return [convert(item, (*path, index), inside) for index, item in enumerate(value)]
            return _scalar(value, "The value")
        except InvalidValueError as error:
            problems.append(Problem(path, error.message, error.fix))
            return None

    return convert(value, path, ()), problems


def _with_text_keys(mapping: Mapping[object, object]) -> dict[str, object]:
    entries: dict[str, object] = {}
    for key, item in mapping.items():
        if isinstance(key, Enum):
            key = key.value
        if isinstance(key, bool) or not isinstance(key, str | numbers.Integral | os.PathLike):
            raise InvalidValueError(
                f"The mapping has a key of the type {type(key).__name__}, but a key must be text "
                "that is known at preview.",
                "Make the key a str.",
            )
        try:
            text = str(_scalar(key, "A key"))
        except InvalidValueError as error:
            raise InvalidValueError(error.message, "Make the key plain text.") from None
        if text in entries:
            message = f"The mapping has two keys that both mean {text!r}."
            raise InvalidValueError(message, "Keep one of the two.")
        entries[text] = item
    return entries


def _scalar(value: object, subject: str) -> object:
    """Converts a value to JSON's types. `subject` is what an error calls the value."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        return _text(str.__str__(value), subject)  # its characters, whatever a subclass would print
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            message = f"{subject} is {value}, which JSON cannot hold."
            raise InvalidValueError(message, "Pass a finite number.")
        return float(value)
    if isinstance(value, os.PathLike) and isinstance(text := os.fspath(value), str):
        if _COLLAPSED_URL.match(text):
            message = f"{subject} is a URL in a Path, which drops a slash of its //."
            raise InvalidValueError(message, "Pass it as a str.")
        return _text(text, subject)
    reason, fix = _why_refused(value)
    raise InvalidValueError(f"{subject} is of the type {type(value).__name__}, {reason}.", fix)


def _text(text: str, subject: str) -> str:
    if _OUTPUT_AS_TEXT.search(text):
        raise InvalidValueError(
            f"{subject} was made by formatting an Output, so it holds Pulumi's description of the "
            "Output instead of its content.",
            'Use pulumi.Output.format("--bucket {0}", output), pulumi.Output.concat or apply '
            "instead of the f-string, str() or format().",
        )
    if _DEFAULT_REPR.search(text):
        raise InvalidValueError(
            f"{subject} was made by formatting a Python object, so it holds a memory address that "
            "changes at every run.",
            "Format the attribute that you mean. If that is an Output, use pulumi.Output.format.",
        )
    return text


def _why_refused(value: object) -> tuple[str, str]:
    if isinstance(value, pulumi.Resource):
        return "which is a resource and not a value", "Pass one of its outputs, such as its name."
    if isinstance(value, bytes | bytearray | memoryview):
        return "which may be text or binary data", "Pass value.decode(), or encode it as base64."
    if isinstance(value, Set) and not isinstance(value, MappingView):
        reason = "whose order can change at every run, which would count as an edit"
        return reason, "Pass a list, such as sorted(value)."
    if isinstance(value, tuple):
        return "which may mean a mapping or a list", "Pass value._asdict() or list(value)."
    if isinstance(value, numbers.Number):
        return "which JSON cannot hold exactly", "Pass an int, a float or str(value)."
    if isinstance(value, Iterable):
        return "which may not give the same items twice", "Pass a list, such as list(value)."
    return "which cannot be deployed", "Pass a str, a number, a bool, a list or a dict of them."
