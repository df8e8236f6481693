"""The package's schema, which `make generate` writes: each component's keys and types."""

import json
from importlib.resources import files

from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.provider.keys import to_camel_case

SCHEMA: Json = json.loads(files(__package__).joinpath("schema.json").read_bytes())


def inputs_of(token: str) -> Json:
    """Return the type of all of a component's inputs together."""
    return {"properties": SCHEMA["resources"][token]["inputProperties"]}


def keys_of(shape: Json) -> Json | None:
    """Return an object's keys and their types, or None if the user names them, as in `env`."""
    for option in _alternatives(shape):
        named = SCHEMA["types"].get(option.get("$ref", "").removeprefix("#/types/"), option)
        if "properties" in named:
            return dict(named["properties"])
    return None


def items_of(shape: Json) -> Json:
    """Return the type of a mapping's values or a list's items. Otherwise return {}."""
    return shape.get("additionalProperties") or shape.get("items") or {}


def takes_component(shape: Json) -> bool:
    """Return whether an input takes a component. A link to the same type is untyped."""
    kinds = ("#/resources/", "pulumi.json#/Any")
    return any(option.get("$ref", "").startswith(kinds) for option in _alternatives(shape))


def camel_case_path(path: KeyPath, shape: Json) -> KeyPath:
    """Return the path of a setting as the other languages write it."""
    if not path:
        return ()
    step, keys = path[0], keys_of(shape) or {}
    if isinstance(step, str) and to_camel_case(step) in keys:
        return to_camel_case(step), *camel_case_path(path[1:], keys[to_camel_case(step)])
    return step, *camel_case_path(path[1:], items_of(shape))


def _alternatives(shape: Json) -> list[Json]:
    return list(shape.get("oneOf", [shape]))
