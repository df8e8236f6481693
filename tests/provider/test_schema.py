"""What other languages' SDKs are generated from."""

import json
import re
from importlib.metadata import version

import pytest
from pulumi.provider.experimental.host import components_from_module

import pulumi_ray
from pulumi_ray.provider.keys import to_camel_case, to_snake_case
from pulumi_ray.provider.schema import SCHEMA
from tests.mocks import declare
from tests.support import ROOT
from tools.models import models

OBJECTS = {
    token: definition.get("properties", {}) | definition.get("inputProperties", {})
    for token, definition in (SCHEMA["resources"] | SCHEMA["types"]).items()
}


def inputs(component):
    return SCHEMA["resources"][f"ray:index:{component}"]["inputProperties"]


def test_each_component_is_there_under_the_token_that_python_uses():
    assert [*SCHEMA["resources"]] == [f"ray:index:{name}" for name in pulumi_ray.__all__]


def test_each_key_of_the_models_is_there_and_can_be_spelt_back():
    keys = {key for model in models() for key in model.model_fields}
    assert keys <= {to_snake_case(key) for properties in OBJECTS.values() for key in properties}
    assert [key for key in keys if to_snake_case(to_camel_case(key)) != key] == []


def test_each_reference_leads_somewhere():
    targets = set(re.findall(r'"\$ref": "#/(\w+)/([^"]+)"', json.dumps(SCHEMA)))
    assert {token for section, token in targets if section == "types"} == {*SCHEMA["types"]}
    assert [token for section, token in targets if token not in SCHEMA[section]] == []


def test_each_property_is_described():
    described = {
        (token, key): field["description"]
        for token, properties in OBJECTS.items()
        for key, field in properties.items()
    }
    assert [place for place, text in described.items() if not text.endswith(".")] == []
    assert "`rayVersion`" in described["ray:index:RayJob", "image"]
    assert "`working_dir`" in described["ray:index:RayJob", "runtimeEnv"]  # that key is Ray's


def test_only_what_takes_an_output_in_python_takes_one():
    job = inputs("RayJob")
    assert [job[key].get("plain") for key in ("image", "queue")] == [None, None]
    assert [job[key].get("plain") for key in ("ports", "rayVersion", "retries")] == [True] * 3
    assert job["retries"]["type"] == "integer"


@pytest.mark.parametrize(
    ("component", "key", "linked"),
    [
        ("Ec2RayCluster", "network", "RayNetwork"),
        ("RayCluster", "operator", "KubeRayOperator"),
        ("RayService", "queue", "VolcanoQueue"),
    ],
)
def test_a_link_takes_the_component_or_what_stands_for_it(component, key, linked):
    first, _ = inputs(component)[key]["oneOf"]
    assert first["$ref"] == f"#/resources/ray:index:{linked}"


def test_an_output_that_a_scheduled_job_lacks_is_optional():
    job = SCHEMA["resources"]["ray:index:RayJob"]

    def program():
        made = pulumi_ray.RayJob("a", ray_version="2.61.0", entrypoint="true", schedule="@daily")
        return {key: getattr(made, to_snake_case(key)) for key in job["properties"]}

    lacking = {key for key, value in declare(program).returned.items() if value is None}
    assert "dashboardUrl" in lacking
    assert lacking.isdisjoint(job["required"])
    assert "dashboardUrl" in SCHEMA["resources"]["ray:index:RayCluster"]["required"]


def test_no_component_names_its_own_type_which_would_not_compile_in_typescript():
    resources = SCHEMA["resources"].items()
    assert [token for token, resource in resources if f'{token}"' in json.dumps(resource)] == []


def test_pulumi_finds_no_component_to_host_by_itself_and_so_runs_our_plugin():
    assert components_from_module(pulumi_ray) == []


def test_the_plugin_gets_the_sdk_that_these_tests_run():
    assert (ROOT / "requirements.txt").read_text().splitlines()[
        -1
    ] == f"pulumi=={version('pulumi')}"
