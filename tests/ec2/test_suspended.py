"""An EC2 cluster with `suspended: true`."""

import json
import subprocess

import pytest

import pulumi_ray
from tests.mock_account import Account
from tests.mocks import Declared, declare
from tests.support import config


def deploy(suspended, **account):
    cluster = {"suspended": suspended, "workers": {"cpu": {"instance_type": "c6i.large", "min": 1}}}
    return declare(
        lambda: pulumi_ray.RayEnvironment.from_config().outputs["ec2"]["clusters"]["c"],
        config({"ray_version": "2.61.0", "ec2": {"clusters": {"c": cluster}}}),
        declared=Declared(account=Account(**account)),
    )


@pytest.fixture(scope="module")
def running():
    return deploy(False)


@pytest.fixture(scope="module")
def suspended():
    return deploy(True, head_state="terminated")


def test_only_the_head_and_its_wait_go(running, suspended):
    def names(urns):
        return {urn.rpartition("::")[2] for urn in urns}

    before, after = running.custom, suspended.custom
    assert names(before.keys() - after.keys()) == {"ray-c-head", "ray-c-ready"}
    assert names(after.keys() - before.keys()) == {"ray-c-suspend"}
    edited = (urn for urn in before.keys() & after.keys() if before[urn] != after[urn])
    assert names(edited) == {"ray-c-cluster-yaml", "ray-c-edit"}
    assert not suspended.all("Instance")
    assert suspended.warnings == []


def test_the_lambda_terminates_the_instances_at_each_edit(suspended):
    suspend = suspended.one("Invocation", "ray-c-suspend")
    assert json.loads(suspend.inputs["input"]) == {"action": "suspend", "cluster": "ray-c"}
    edit = suspended.one("Invocation", "ray-c-edit")
    assert edit.urn in suspend.options["propertyDependencies"]["triggers"]["urns"]


def test_the_outputs_stay_except_those_of_the_instance(running, suspended):
    before, after = running.returned, suspended.returned
    differing = {key for key in before if before[key] != after[key]}
    assert differing == {"head_instance_id", "dashboard_command", "connection"}
    assert after["head_instance_id"] == ""
    ran = subprocess.run(["sh", "-c", after["dashboard_command"]], capture_output=True, text=True)
    assert ran.returncode == 1
    assert "is suspended. Remove `suspended`" in ran.stderr
