"""Generates the JSON Schema of a stack file from the models."""

import json

from pulumi_ray.core.data import Json
from pulumi_ray.environment.settings import EnvironmentSpec
from pulumi_ray.settings import CONFIG_KEY
from tools.models import descriptions, models


def text() -> str:
    environment = EnvironmentSpec.model_json_schema()
    definitions: Json = environment.pop("$defs") | {EnvironmentSpec.__name__: environment}
    for model in models():
        if model.__name__ not in definitions:
            continue
        definition = definitions[model.__name__]
        definition["type"] = ["object", "null"]  # `head:` with nothing under it
        definition.pop("required", None)  # a base may have it
        for key, field in definition["properties"].items():
            field.pop("title", None)
            _allow_null(field)
            field["description"] = descriptions(model)[key]
            # An inherited default is not the model's, and a nested model shows its own.
            if key in model.inherits or not isinstance(field.get("default"), str | int):
                field.pop("default", None)
    whole = {"$ref": f"#/$defs/{EnvironmentSpec.__name__}"}
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$comment": "Written by `make generate`. `pulumi-ray check` validates more than this can.",
        "title": "A pulumi-ray stack file, or a base that stack files extend",
        "type": "object",
        "properties": {"config": {"type": "object", "properties": {CONFIG_KEY: whole}}},
        "if": {"anyOf": [{"required": [key]} for key in EnvironmentSpec.model_fields]},
        "then": whole,
        "$defs": definitions,
    }
    return json.dumps(schema, indent=1) + "\n"


def _allow_null(field: Json) -> None:
    """Allows null for a field, since a null removes a base's value."""
    if isinstance(field.get("additionalProperties"), dict):
        _allow_null(field["additionalProperties"])
    if "enum" in field:
        field["enum"] = [*field["enum"], None]
    if isinstance(field.get("type"), str):
        field["type"] = [field["type"], "null"]
    if "anyOf" in field and {"type": "null"} not in field["anyOf"]:
        field["anyOf"].append({"type": "null"})
