"""Holds what is known of Ray against the installed release, which is inspected and never run."""

import copy
import json
from importlib.metadata import version
from importlib.resources import files

import jsonschema
import pytest
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.scripts.scripts import start

from pulumi_ray.check.rules.launcher import keys
from pulumi_ray.documents import launcher
from pulumi_ray.spec.ports import PortRange
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.flags import FLAGS, RETIRED_FLAGS
from pulumi_ray.upstream.listeners import DEFAULT_PORTS, LISTENERS, WORKER_RANGE_FLAGS
from tests.check.rows.launchers import ROWS

SCHEMA = json.loads((files("ray.autoscaler") / "ray-schema.json").read_text())
TOP = SCHEMA["properties"]
NODE_TYPE = TOP["available_node_types"]["patternProperties"][".*"]
OPTIONS = {max(option.opts, key=len).removeprefix("--"): option for option in start.params}
KINDS = {
    "integer": "integer",
    "float": "number",
    "boolean": "boolean",
    "loads": "json",
    "text": "text",
    "choice": "text",
}


def type_of(schema):
    if "$ref" in schema:
        schema = SCHEMA["definitions"][schema["$ref"].rpartition("/")[2]]
    return schema.get("type", "anything")


@pytest.mark.parametrize(
    ("known", "schema"),
    [
        (keys.TOP_KEYS, SCHEMA),
        (keys.AUTH_KEYS, TOP["auth"]),
        (keys.DOCKER_KEYS, TOP["docker"]),
        (keys.NODE_TYPE_KEYS, NODE_TYPE),
        (keys.NODE_DOCKER_KEYS, NODE_TYPE["properties"]["docker"]),
    ],
    ids=["top", "auth", "docker", "node type", "node type's docker"],
)
def test_launcher_keys_and_their_types(known, schema):
    assert known == {key: type_of(each) for key, each in schema["properties"].items()}
    assert schema["additionalProperties"] is False


def test_launcher_values():
    assert not keys.DROPPED_KEYS.keys() & TOP.keys()
    assert set(keys.NOT_NEGATIVE) == {key for key in TOP if TOP[key].get("minimum") == 0}
    assert set(keys.AUTH_MODES) == set(TOP["auth_mode"]["enum"])
    filled = prepare_config({"provider": {"type": "aws"}})
    assert filled["max_workers"] == launcher.DEFAULT_MAX_WORKERS


@pytest.mark.parametrize(
    "row", [row for row in ROWS if str(row.rule).startswith("launcher-key")], ids=lambda r: r.words
)
def test_a_key_is_an_error_only_where_ray_refuses_the_file(row):
    try:
        validate_config(prepare_config(copy.deepcopy(row.documents[0])))
        refused = False
    except (jsonschema.ValidationError, AssertionError, TypeError, ValueError):
        refused = True
    assert refused == (row.severity == "error")


def test_start_flags_and_their_kinds():
    kinds = {
        name: "switch" if option.is_flag or option.count else KINDS[option.type.name]
        for name, option in OPTIONS.items()
    }
    assert kinds["resources"] == "text"  # Ray parses it after click has
    assert kinds | {"resources": "json"} == FLAGS
    assert not OPTIONS.keys() & set(RETIRED_FLAGS)


def test_default_ports():
    span = PortRange()
    assert [OPTIONS[flag].default for flag in WORKER_RANGE_FLAGS] == [span.first, span.last]
    for name in ("dashboard", "agent"):
        assert OPTIONS[LISTENERS[name].flag].default == DEFAULT_PORTS[name]


def test_the_newest_known_ray_is_the_installed_one():
    assert version("ray") == versions.NEWEST_RAY
