"""Generates the Pulumi schema, from which each other language gets its SDK and its adapters."""

import inspect
import json
import re
import types
import typing
from collections.abc import Awaitable, Mapping, Sequence
from typing import Any, Literal, get_args, get_origin

import pulumi
from typing_extensions import is_typeddict

import pulumi_ray
from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.core.preview_keys import TYPE_PREFIX
from pulumi_ray.ports.addresses import addresses
from pulumi_ray.provider.keys import to_camel_case
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.ports import Ports
from tools import components
from tools.models import descriptions, models, title

_PRIMITIVES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_MODELS = {f"{title(model)}Args": model for model in models()}
_KEYS = {key for model in _MODELS.values() for key in model.model_fields}


def text() -> str:
    package = _Package()
    resources = {
        TYPE_PREFIX + component.name: package.resource(component)
        for component in components.public_components()
    }
    versioned = {"respectSchemaVersion": True}
    schema = {
        "name": TYPE_PREFIX.partition(":")[0],
        "displayName": "Ray",
        "description": "Ray on AWS EC2 and on Kubernetes. What cannot work is refused at preview.",
        "license": "Apache-2.0",
        "language": {
            "csharp": versioned,
            "go": versioned,
            # By default the name would depend on the URL or folder that it is added from.
            "nodejs": versioned | {"packageName": "pulumi-ray"},
        },
        "resources": resources,
        "types": dict(sorted(package.types.items())),
    }
    return json.dumps(schema, indent=1) + "\n"


class _Package:
    def __init__(self) -> None:
        self.types: Json = {}

    def resource(self, component: components.PublicComponent) -> Json:
        fields, outputs = component.model.model_fields, component.outputs
        arguments = components.setting_types(component.model) | {
            # Pulumi's TypeScript for a link to a component's own type does not compile.
            key: Any if getattr(pulumi_ray, component.name) in _union_members(hint) else hint
            for key, hint in component.links.items()
        }
        links = {key: components.LINKS[key] for key in component.links}
        meanings = descriptions(component.model) | links
        optional = [key for key, hint in outputs.items() if _may_be_none(hint)]
        if "schedule" in fields:  # each run then has addresses of its own
            optional += addresses("head", Ports())
        return {
            "description": _with_camel_keys(component.description),
            "isComponent": True,
            "inputProperties": self._properties(arguments, meanings),
            "requiredInputs": [
                to_camel_case(key) for key, field in fields.items() if field.is_required()
            ],
            "properties": self._properties(outputs, component.output_meanings, are_inputs=False),
            "required": [to_camel_case(key) for key in outputs if key not in optional],
        }

    def _properties(self, hints: Json, meanings: Json, are_inputs: bool = True) -> Json:
        properties = {}
        for key, hint in hints.items():
            # The keys that such a meaning names are Ray's or Kubernetes', and keep their spelling.
            is_free_form = hint == Mapping[str, Any]
            meaning = meanings[key] if is_free_form else _with_camel_keys(meanings[key])
            properties[to_camel_case(key)] = self._type(hint, key, are_inputs) | {
                "description": meaning
            }
        return properties

    def _type(self, hint: object, key: str, is_input: bool) -> Json:
        """An input is `plain` unless Python takes an Output for it."""
        members = _union_members(hint)
        plain = [
            member for member in members if get_origin(member) not in (pulumi.Output, Awaitable)
        ]
        if not plain:
            return self._type(get_args(hint)[0], key, is_input)
        mark = {"plain": True} if is_input and plain == members and hint is not Any else {}
        shapes = [self._shape(member, key, is_input) | mark for member in plain]
        return {"oneOf": shapes} | mark if shapes[1:] else shapes[0]

    def _shape(self, hint: Any, key: str, is_input: bool) -> Json:
        origin, arguments = get_origin(hint), get_args(hint)
        if hint is Any:
            return {"$ref": "pulumi.json#/Any"}
        if hint in _PRIMITIVES:
            return {"type": _PRIMITIVES[hint]}
        if origin is Mapping:
            values = self._type(arguments[1], key, is_input)
            return {"type": "object", "additionalProperties": values}
        if origin in (Sequence, list):
            return {"type": "array", "items": self._type(arguments[0], key, is_input)}
        if origin is Literal:
            values = {"type": "string", "enum": [{"value": value} for value in arguments]}
            return self._named(to_camel_case(f"_{key}"), values)
        if is_typeddict(hint):
            model = _MODELS[hint.__name__]
            return self._named(f"{title(model)}Spec", self._object(model))
        return {"$ref": f"#/resources/{TYPE_PREFIX}{hint.__name__}"}

    def _object(self, model: type[Spec]) -> Json:
        hints = components.setting_types(model)
        fields = model.model_fields.items()
        required = [k for k, field in fields if field.is_required() and k not in model.inherits]
        return drop_empty(
            {
                "description": _with_camel_keys(inspect.getdoc(model) or ""),
                "type": "object",
                "properties": self._properties(hints, descriptions(model)),
                "required": list(map(to_camel_case, required)),
            }
        )

    def _named(self, name: str, definition: Json) -> Json:
        token = TYPE_PREFIX + name
        assert self.types.setdefault(token, definition) == definition, f"two types are {name}"
        return {"$ref": f"#/types/{token}"}


def _may_be_none(hint: object) -> bool:
    return hint is type(None) or any(map(_may_be_none, get_args(hint)))


def _union_members(hint: object) -> list[object]:
    is_union = get_origin(hint) in (typing.Union, types.UnionType)
    return [member for member in get_args(hint) if member is not type(None)] if is_union else [hint]


def _with_camel_keys(text: str) -> str:
    """Respells the keys that a description names as the other languages have them."""
    return re.sub(
        r"(?<=[`.])\w+(?=[`.:])", lambda m: to_camel_case(m[0]) if m[0] in _KEYS else m[0], text
    )
