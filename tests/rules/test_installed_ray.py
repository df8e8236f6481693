"""Holds what is known of Ray against the installed release, which is inspected and never run."""

import copy
import json
import re
from importlib.metadata import requires, version
from importlib.resources import files
from pathlib import Path

import click
import jsonschema
import pytest
import yaml
from ray._private.ray_constants import OBJECT_STORE_MINIMUM_MEMORY_BYTES
from ray.autoscaler._private.aws.config import DEFAULT_AMI
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.scripts.scripts import start

from pulumi_ray.core.problems import errors
from pulumi_ray.core.shapes import violations
from pulumi_ray.formats import launcher
from pulumi_ray.rules import check_launcher
from pulumi_ray.rules.launcher import keys
from pulumi_ray.settings.ports import PortRange
from pulumi_ray.upstream import aws, launcher_keys, versions
from pulumi_ray.upstream.listeners import DEFAULT_PORTS, LISTENERS, WORKER_RANGE_FLAGS
from pulumi_ray.upstream.ray_start_flags import FLAGS, RETIRED_FLAGS, SMALLEST_OBJECT_STORE
from tests.rules.rows.launchers import ROWS

SCHEMA = json.loads((files("ray.autoscaler") / "ray-schema.json").read_text())
TOP = SCHEMA["properties"]
OPTIONS = {max(option.opts, key=len).removeprefix("--"): option for option in start.params}
PROBES = ("text", "", 1, -1, 1.0, 0.5, True, None, [], {})
# Where the schema takes more than Ray's code does.
NARROWER = {("provider", "type")}


def ray_refuses(document):
    try:
        validate_config(prepare_config(copy.deepcopy(document)))
    except (
        jsonschema.ValidationError,
        AssertionError,
        TypeError,
        ValueError,
        click.ClickException,
    ):
        return True
    return False


def differences(shape, schema, path=()):
    if "$ref" in schema:
        schema = SCHEMA["definitions"][schema["$ref"].rpartition("/")[2]]
    validator = jsonschema.Draft7Validator(schema)
    if "properties" in schema:
        if shape.fields.keys() != schema["properties"].keys():
            yield path, shape.fields.keys() ^ schema["properties"].keys()
        for key, child in schema["properties"].items():
            yield from differences(shape.fields[key], child, (*path, key))
    elif "patternProperties" in schema:
        yield from differences(shape.item, schema["patternProperties"][".*"], (*path, "*"))
    elif path not in NARROWER:
        for value in (*PROBES, *schema.get("enum", ())):
            if validator.is_valid(value) == any(violations(value, shape)):
                yield path, value


@pytest.mark.usefixtures("newest_ray")
def test_the_launchers_shape_is_rays_schema():
    assert list(differences(launcher_keys.LAUNCHER, SCHEMA)) == []


def test_launcher_values():
    assert not keys.DROPPED_KEYS.keys() & TOP.keys()
    filled = prepare_config({"provider": {"type": "aws"}})
    assert filled["max_workers"] == launcher.DEFAULT_MAX_WORKERS
    assert set(aws.DEFAULT_AMI_REGIONS) == set(DEFAULT_AMI)
    assert SMALLEST_OBJECT_STORE == OBJECT_STORE_MINIMUM_MEMORY_BYTES


def test_the_extras_that_bring_the_dashboard():
    wanting = " ".join(
        requirement for requirement in requires("ray") if re.match("aiohttp.cors", requirement)
    )
    assert set(re.findall(r"extra == .([\w-]+)", wanting)) == launcher_keys.EXTRAS_WITH_DASHBOARD


def test_the_keys_that_the_aws_provider_reads():
    root = Path(str(files("ray.autoscaler")))
    sources = [*root.glob("_private/*.py"), *root.glob("_private/aws/**/*.py")]
    text = "".join(source.read_text() for source in sources)
    read = set(re.findall(r"""provider(?:_config|"\])\s*(?:\.get\(|\[)\s*"(\w+)""", text))
    read |= set(
        re.findall(r'^\w+_KEY = "([a-z_]+)"', (root / "_private/constants.py").read_text(), re.M)
    )
    for_other_providers = {"module", "_config_cache_path"}
    assert read - for_other_providers == set(launcher_keys.AWS_PROVIDER_KEYS)


@pytest.mark.parametrize("provider", ["aws", "azure", "gcp", "vsphere"])
def test_rays_own_defaults_get_an_error_only_if_ray_refuses_them(provider):
    document = yaml.safe_load((files("ray.autoscaler") / provider / "defaults.yaml").read_text())
    assert bool(errors(check_launcher(document))) == ray_refuses(document)


@pytest.mark.parametrize(
    "row", [row for row in ROWS if str(row.rule).startswith("launcher-key")], ids=lambda r: r.words
)
def test_a_key_is_an_error_only_where_ray_refuses_the_file(row):
    assert ray_refuses(row.documents[0]) == (row.severity == "error")


def test_start_flags():
    assert OPTIONS["resources"].type.name == "text"  # Ray parses it after click has
    assert set(FLAGS.values()) == {"switch", "integer", "number", "boolean", "json", "text"}
    assert {FLAGS[listener.flag] for listener in LISTENERS.values() if listener.flag} == {"integer"}
    assert not OPTIONS.keys() & set(RETIRED_FLAGS)


def test_default_ports():
    span = PortRange()
    assert [OPTIONS[flag].default for flag in WORKER_RANGE_FLAGS] == [span.first, span.last]
    for name in ("dashboard", "agent"):
        assert OPTIONS[LISTENERS[name].flag].default == DEFAULT_PORTS[name]


@pytest.mark.usefixtures("newest_ray")
def test_the_newest_known_ray_is_the_installed_one():
    assert version("ray") == versions.NEWEST_RAY
