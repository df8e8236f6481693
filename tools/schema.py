"""Makes the JSON Schema of a stack file from the models."""

import json

from pulumi_ray.core.data import Json, present
from pulumi_ray.spec import CONFIG_KEY
from pulumi_ray.spec.environment import EnvironmentSpec
from tools.models import descriptions, models


def text() -> str:
    environment = EnvironmentSpec.model_json_schema()
    definitions: Json = environment.pop("$defs") | {EnvironmentSpec.__name__: environment}
    for model in (each for each in models() if each.__name__ in definitions):
        definition = definitions[model.__name__]
        definition["type"] = ["object", "null"]  # `head:` with nothing under it
        required = [key for key in definition.pop("required", []) if key not in model.inherits]
        definition |= present({"required": required})
        for key, field in definition["properties"].items():
            field.pop("title", None)
            field["description"] = descriptions(model)[key]
            # An inherited default is not the model's, and a nested model shows its own.
            if key in model.inherits or not isinstance(field.get("default"), str | int):
                field.pop("default", None)
    settings = {CONFIG_KEY: {"$ref": f"#/$defs/{EnvironmentSpec.__name__}"}}
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$comment": "Written by `make generate`. `pulumi-ray check` judges more than this can.",
        "title": "A pulumi-ray stack file",
        "type": "object",
        "properties": {"config": {"type": "object", "properties": settings}},
        "$defs": definitions,
    }
    return json.dumps(schema, indent=1) + "\n"
