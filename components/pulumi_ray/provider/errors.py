"""Converts a component's errors to Pulumi's own error for inputs, which has their paths."""

import json
import re

import pulumi

from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import KeyPath, counted
from pulumi_ray.provider import schema
from pulumi_ray.provider.adapter import UnreadableInputsError
from pulumi_ray.runtime.reporting import RefusedError


def with_property_paths(
    refused: RefusedError, token: str, name: str, inputs: Json
) -> pulumi.InputPropertiesError:
    if refused.name != name:  # the paths are those of a child, such as an environment's cluster
        return pulumi.InputPropertiesError(str(refused))
    lines = [f"{name} is refused, with {counted(len(refused.problems), 'error')}:"]
    details: list[pulumi.InputPropertyErrorDetails] = []
    for problem in refused.problems:
        path = problem.path
        if not isinstance(refused, UnreadableInputsError):
            path = schema.camel_case_path(path, schema.inputs_of(token))
        reason = f"{problem.message} [{problem.rule}] {problem.fix}"
        if not path:
            lines.append(reason)
        elif _may_be_secret(inputs, path):
            # Pulumi prints the value at a detail's path, even a secret one.
            lines.append(f"property {_property_path(path)} has a problem: {reason}")
        else:
            details.append({"property_path": _property_path(path), "reason": reason})
    return pulumi.InputPropertiesError("\n\t\t- ".join(lines), details)


def _may_be_secret(value: object, path: KeyPath) -> bool:
    """Return whether there is an Output on the way to the path, or below it."""
    if isinstance(value, dict | list):
        children = value.items() if isinstance(value, dict) else enumerate(value)
        return any(
            _may_be_secret(item, path[1:]) for key, item in children if path[:1] in ((), (key,))
        )
    return isinstance(value, pulumi.Output)


def _property_path(path: KeyPath) -> str:
    steps = (
        f".{step}"
        if isinstance(step, str) and re.fullmatch(r"[\w-]+", step)
        else json.dumps([step])
        for step in path
    )
    return "".join(steps).removeprefix(".")
