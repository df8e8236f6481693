"""Converts values between Pulumi's shape and Terraform's, guided by Terraform's schema."""

import json
from typing import Any

from sandbox.aws.assets import is_asset, path_of
from sandbox.aws.names import pulumi_name
from sandbox.aws.terraform import Fields
from sandbox.plugin import UNKNOWN, PluginError


def to_terraform(value: Any, type_: Any, path: str = "") -> Any:
    """Returns the value with every attribute, as Terraform requires. It must hold no secrets."""
    if value is None or value == UNKNOWN:
        return value
    if is_asset(value):
        return str(path_of(value))
    if isinstance(type_, str):
        if isinstance(value, dict | list):
            raise PluginError(f"{path}: expected a {type_}")
        if type_ == "string":
            return value if isinstance(value, str) else json.dumps(value)
        return value
    kind, element = type_
    if kind == "object" and isinstance(value, dict):
        return _object(value, element, path)
    if kind == "map" and isinstance(value, dict):
        return {key: to_terraform(item, element, f"{path}.{key}") for key, item in value.items()}
    if kind in ("list", "set") and isinstance(value, list):
        return [to_terraform(item, element, f"{path}[{n}]") for n, item in enumerate(value)]
    raise PluginError(f"{path}: expected a value of type {kind}")


def _object(value: dict[str, Any], fields: Fields, path: str) -> dict[str, Any]:
    left = {key: item for key, item in value.items() if not key.startswith("__")}
    result = {}
    for name, field in fields.items():
        key = pulumi_name(name, fields)
        item = left.pop(key, None)
        if item is None and field.get("block"):
            item = {} if field["type"][0] == "map" else []
        elif field.get("single") and item not in (None, UNKNOWN):
            item = [item]
        result[name] = to_terraform(item, field["type"], f"{path}.{key}".lstrip("."))
    if left:
        raise PluginError(f"{path or 'the resource'} has no attribute {', '.join(left)}")
    return result


def to_pulumi(value: Any, type_: Any) -> Any:
    if type_ == "number" and isinstance(value, str) and value != UNKNOWN:
        return float(value)  # Terraform sends as text what a float cannot hold exactly
    if value is None or value == UNKNOWN or isinstance(type_, str):
        return value
    kind, element = type_
    if kind == "map":
        return {key: to_pulumi(item, element) for key, item in value.items()}
    if kind != "object":
        return [to_pulumi(item, element) for item in value]
    result = {}
    for name, field in element.items():
        item = to_pulumi(value[name], field["type"])
        if field.get("single") and isinstance(item, list):
            item = item[0] if item else None
        if item is not None:
            result[pulumi_name(name, element)] = item
    return result


def proposed_state(config: Any, prior: Any, fields: Fields) -> Any:
    """The configuration with computed values carried over, from which Terraform plans."""
    if not isinstance(config, dict) or not isinstance(prior, dict):
        return config
    result = dict(config)
    for name, field in fields.items():
        new, old = config[name], prior[name]
        if new is None and field.get("computed"):
            result[name] = old
        elif field.get("block") and isinstance(new, list) and old:
            kind, (_, inner) = field["type"]
            if kind == "list":
                merged = [proposed_state(a, b, inner) for a, b in zip(new, old, strict=False)]
                result[name] = merged + new[len(old) :]
            else:
                result[name] = [
                    next((b for b in old if proposed_state(a, b, inner) == b), a) for a in new
                ]
    return result
