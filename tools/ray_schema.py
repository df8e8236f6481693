"""Generates upstream/ray_schema.json from the installed Ray: names, types, bounds and choices.

It is a step of its own in `make generate`, since importing Ray takes seconds.
"""

import json
import sys
import warnings
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

from pulumi_ray.core.data import Json
from pulumi_ray.upstream.versions import NEWEST_RAY

FILE = Path(__file__).resolve().parent.parent / "components/pulumi_ray/upstream/ray_schema.json"
_FACTS = ("type", "enum", "minimum", "exclusiveMinimum", "maximum", "required")
_FLAG_TYPES = {"float": "number", "loads": "json", "choice": "text"}


def _simplify(schema: Json, definitions: Json) -> Json:
    """Reduces a JSON Schema to the form that upstream/ray_schema.py reads."""
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        target = definitions[name]
        return {"model": name} if "properties" in target else _simplify(target, definitions)
    if isinstance(schema.get("type"), list):
        schema = {"anyOf": [{"type": name} for name in schema["type"]]}
    if "anyOf" in schema:
        options = [_simplify(option, definitions) for option in schema["anyOf"]]
        # Beside a model or an enum, Ray lists the plain type that it converts to it.
        best = max(options, key=lambda option: ("model" in option, len(json.dumps(option))))
        return best | {"nullable": True} if {"type": "null"} in options else best
    facts = {key: schema[key] for key in _FACTS if key in schema}
    values = schema.get("patternProperties", {}).get(".*", schema.get("additionalProperties"))
    if "properties" in schema:
        fields = schema["properties"]
        facts["fields"] = {name: _simplify(fields[name], definitions) for name in fields}
        facts["closed"] = values is False
    elif isinstance(values, dict):
        facts["values"] = _simplify(values, definitions)
    elif "items" in schema:
        facts["items"] = _simplify(schema["items"], definitions)
    return facts


def _launcher() -> Json:
    schema = json.loads((files("ray.autoscaler") / "ray-schema.json").read_text(encoding="utf-8"))
    return _simplify(schema, schema["definitions"])


def _serve_models() -> Json:
    from pydantic.json_schema import GenerateJsonSchema
    from ray.serve.schema import ServeDeploySchema

    class SkipCallables(GenerateJsonSchema):
        def handle_invalid_for_json_schema(self, schema: object, error_info: str) -> Json:
            return {}

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about defaults that are not JSON
        schema = ServeDeploySchema.model_json_schema(schema_generator=SkipCallables)
    models = schema["$defs"] | {"ServeDeploySchema": schema}
    return {
        name: _simplify(model, models) for name, model in models.items() if "properties" in model
    }


def _start_flags() -> Json:
    from ray.scripts.scripts import start

    flags = {}
    for option in start.params:
        name, kind = max(option.opts, key=len).removeprefix("--"), option.type.name
        is_switch = getattr(option, "is_flag", False) or getattr(option, "count", False)
        flags[name] = "switch" if is_switch else _FLAG_TYPES.get(kind, kind)
    return flags


def _dump(value: object, indent: str = "") -> str:
    """Writes a value on one line if it fits, so that a diff shows the fields that changed."""
    line = json.dumps(value)
    if len(line) <= 100 or not isinstance(value, dict):
        return line
    entries = (f"{indent} {json.dumps(key)}: {_dump(value[key], indent + ' ')}" for key in value)
    return "{\n" + ",\n".join(entries) + f"\n{indent}}}"


def text() -> str:
    from ray.autoscaler._private.providers import _NODE_PROVIDERS

    facts = {
        "launcher": _launcher(),
        "provider_types": sorted(_NODE_PROVIDERS),
        "serve": _serve_models(),
        "start_flags": _start_flags(),
    }
    return _dump(facts) + "\n"


if __name__ == "__main__":
    if version("ray") == NEWEST_RAY:
        FILE.write_text(text(), encoding="utf-8")
    else:
        print(f"{FILE.name} is left as it is, since it needs Ray {NEWEST_RAY}.", file=sys.stderr)
