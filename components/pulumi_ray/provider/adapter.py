"""Creates a component from another language's inputs. The schema says which keys it has."""

from collections.abc import Mapping
from typing import Any

import pulumi
from pulumi.provider import ConstructResult

import pulumi_ray
from pulumi_ray.core.data import Json
from pulumi_ray.core.preview_keys import TYPE_PREFIX
from pulumi_ray.core.problems import KeyPath, Problem, choices
from pulumi_ray.provider import schema
from pulumi_ray.provider.keys import to_snake_case
from pulumi_ray.provider.values import Reference
from pulumi_ray.runtime.reporting import RefusedError

Components = Mapping[str, pulumi.Resource]  # by URN


class UnreadableInputsError(RefusedError):
    """Inputs that never reached the component, so the paths are spelt as the program wrote them."""


def construct(
    token: str, name: str, inputs: Json, opts: pulumi.ResourceOptions, earlier: Components
) -> tuple[pulumi.Resource, ConstructResult]:
    reader = _Reader(earlier)
    settings = reader.read(inputs, schema.inputs_of(token), ())
    if reader.problems:
        raise UnreadableInputsError(name, reader.problems)
    component_class: Any = getattr(pulumi_ray, token.removeprefix(TYPE_PREFIX))
    keys, outputs = schema.SCHEMA["resources"][token]["properties"], {}

    class Served(component_class):  # type: ignore[misc]
        def register_outputs(self, _: object) -> None:
            """Use the schema's keys, for a program that reads the component from its URN."""
            outputs.update({key: getattr(self, to_snake_case(key)) for key in keys})
            super().register_outputs(outputs)

    component = Served(name, opts=opts, **settings)
    return component, ConstructResult(component.urn, outputs)


class _Reader:
    """Converts keys to snake case and resolves links. The component validates the rest."""

    def __init__(self, components: Components) -> None:
        self._components = components
        self.problems: list[Problem] = []

    def read(self, value: object, shape: Json, path: KeyPath) -> Any:
        if isinstance(value, Reference):
            return self._resolve_link(value, shape, path)
        items = schema.items_of(shape)
        if isinstance(value, list):
            return [self.read(item, items, (*path, index)) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        if (keys := schema.keys_of(shape)) is None:
            return {key: self.read(item, items, (*path, key)) for key, item in value.items()}
        self.problems += (
            Problem((*path, key), f"{key} is not a known setting.", choices(key, keys))
            for key in value
            if key not in keys
        )
        return {
            to_snake_case(key): self.read(item, keys[key], (*path, key))
            for key, item in value.items()
            if key in keys
        }

    def _resolve_link(
        self, resource: Reference, shape: Json, path: KeyPath
    ) -> pulumi.Resource | None:
        _, _, types, name = resource.urn.split("::", 3)
        token = types.rpartition("$")[2]
        if path[1:] or not schema.takes_component(shape):
            fix = "Pass one of its outputs."
        elif resource.urn in self._components:
            return self._components[resource.urn]
        elif token.startswith(TYPE_PREFIX):
            fix = "Another `ray` provider created it. Give both components the same one."
        else:
            fix = (
                "Pass a component of this package. With `existing`, it refers to your own resource."
            )
        message = f"The resource {name}, of the type {token}, cannot be used here."
        self.problems.append(Problem(path, message, fix))
        return None
