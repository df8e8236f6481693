"""The package's schema, which `make generate` writes: each component's keys and types."""

import json
from importlib.resources import files

from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.provider.keys import camel

SCHEMA: Json = json.loads(files(__package__).joinpath("schema.json").read_bytes())


def inputs_of(token: str) -> Json:
    """The type of all of a component's inputs together."""
    return {"properties": SCHEMA["resources"][token]["inputProperties"]}


def keys_of(shape: Json) -> Json | None:
    """The keys of an object, with their types. None if they are the user's own, as in `env`."""
    for each in _choices(shape):
        named = SCHEMA["types"].get(each.get("$ref", "").removeprefix("#/types/"), each)
        if "properties" in named:
            return dict(named["properties"])
    return None


def items_of(shape: Json) -> Json:
    """The type of a mapping's values or a list's items. Empty for anything else."""
    return shape.get("additionalProperties") or shape.get("items") or {}


def takes_component(shape: Json) -> bool:
    """For an input of a component. One that links to its own type is untyped."""
    kinds = ("#/resources/", "pulumi.json#/Any")
    return any(each.get("$ref", "").startswith(kinds) for each in _choices(shape))


def respelt(path: KeyPath, shape: Json) -> KeyPath:
    """The path of a setting as the other languages write it."""
    if not path:
        return ()
    step, keys = path[0], keys_of(shape) or {}
    if isinstance(step, str) and camel(step) in keys:
        return camel(step), *respelt(path[1:], keys[camel(step)])
    return step, *respelt(path[1:], items_of(shape))


def _choices(shape: Json) -> list[Json]:
    return list(shape.get("oneOf", [shape]))
