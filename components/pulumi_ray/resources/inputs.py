"""Swaps `pulumi.Input` values for placeholders, and puts them back."""

import inspect
from collections.abc import Mapping
from typing import Any

import pulumi

from pulumi_ray.core.placeholders import Late, LateItems, Unknown, fill, placeholder, unknowns
from pulumi_ray.core.problems import Path, dotted


def with_unknowns(value: object, path: Path = ()) -> Any:
    """The settings with each Output as an `Unknown`, labelled with its place."""
    if isinstance(value, pulumi.Output) or inspect.isawaitable(value):
        return Unknown(dotted(path), pulumi.Output.from_input(value))
    if isinstance(value, Mapping):
        return {key: with_unknowns(item, (*path, str(key))) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_unknowns(item, (*path, index)) for index, item in enumerate(value)]
    return value


def as_placeholder(label: str, output: pulumi.Output[Any]) -> str:
    """An Output as text that render can work with."""
    return placeholder(Unknown(label, output))


def with_outputs(value: object) -> Any:
    """Rendered data with Outputs for its placeholders.

    Each Output is as small as it can be, so that one unknown or secret value hides nothing else.
    """
    spliced = isinstance(value, list) and any(isinstance(item, LateItems) for item in value)
    if isinstance(value, Late) or spliced:
        needed = list(dict.fromkeys(unknowns(value)))
        sources = pulumi.Output.all(*(each.source for each in needed))
        return sources.apply(lambda known: fill(value, dict(zip(needed, known, strict=True))))
    if isinstance(value, dict):
        return {key: with_outputs(item) for key, item in value.items()}
    return [with_outputs(item) for item in value] if isinstance(value, list) else value
