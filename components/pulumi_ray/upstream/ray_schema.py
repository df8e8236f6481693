"""Reads ray_schema.json, which `make generate` writes from the newest Ray, into shapes."""

import json
from collections.abc import Callable
from pathlib import Path

from pulumi_ray.core.data import Json
from pulumi_ray.core.shapes import (
    ANYTHING,
    TEXT,
    ListOf,
    Loaded,
    MapOf,
    Record,
    Shape,
    one_of,
    or_null,
)

RAY_SCHEMA: Json = json.loads(Path(__file__).with_suffix(".json").read_bytes())
# Gives the shape of a number, a boolean or a model, on which Ray's readers differ.
Converter = Callable[[Json], Loaded]


def to_record(schema: Json, convert: Converter, /, **overrides: Shape) -> Record:
    """`overrides` are for the fields where Ray's code asks for more than its schema says."""
    fields = {name: _to_shape(field, convert) for name, field in schema["fields"].items()}
    return Record(
        fields | overrides,
        schema.get("required", ()),
        null_is_absent=False,
        ignores_unknown=not schema["closed"],
    )


def _to_shape(schema: Json, convert: Converter) -> Loaded:
    shape: Loaded
    match schema:
        case {"fields": _}:
            shape = to_record(schema, convert)
        case {"type": "object"}:
            shape = MapOf(_to_shape(schema.get("values", {}), convert))
        case {"type": "array", "items": items}:
            shape = ListOf(_to_shape(items, convert))
        case {"type": "array"}:
            shape = ListOf(TEXT)  # Ray's code joins the items of such a list as text
        case {"type": "string", "enum": choices}:
            shape = one_of(*choices)
        case {"type": "string"}:
            shape = TEXT
        case _:
            shape = convert(schema) if schema else ANYTHING
    return or_null(shape) if schema.get("nullable") else shape
