"""Secret Outputs through the real CLI, on a stack that 0.2.0 deployed."""

import base64
import json
from unittest.mock import patch

import pytest

from pulumi_ray.core.data import dig
from pulumi_ray.upstream.kinds import API_VERSION, KINDS
from tests.e2e.steps import shows
from tests.support import container, snippets

pytestmark = [pytest.mark.slow, pytest.mark.sandbox(aws=False, upstream=False)]

PLATFORM = """
import pulumi_ray

pulumi_ray.KubeRayOperator("kuberay", volcano={"enabled": False})
"""
PROGRAM = """
import os, pulumi, pulumi_ray

exec(os.environ.get("STEP", ""))
# Not from the configuration, whose secrets the CLI would blank out wherever it saw them.
secret = pulumi.Output.secret(os.environ["SECRET"])
image = pulumi.Output.secret("example/ray:1")
if "UNSECRET" in os.environ:
    image = pulumi.Output.unsecret(image)
shared = dict(ray_version="2.61.0", env={"KEY": secret}, image=image)
pulumi_ray.RayCluster("cluster", workers={"cpu": {}}, **shared)
pulumi_ray.RayJob("job", entrypoint="true", **shared)
pulumi_ray.RayService("service", serve_config={"applications": [{"import_path": "a:b"}]}, **shared)
"""
WORKLOADS = {"RayCluster": "cluster", "RayJob": "job", "RayService": "service"}


@pytest.fixture(scope="module")
def stack(sandbox, release_path):
    old_code = release_path("0.2.0")
    sandbox.stack("platform", {}, PLATFORM).up()
    stack = sandbox.stack("secrets", {}, PROGRAM)
    stack.env["SECRET"] = "hunter2"
    with patch.dict(stack.env, PYTHONPATH=old_code):
        stack.up()
    return stack


def live(sandbox):
    get = sandbox.kubernetes.get
    return {kind: get(API_VERSION, kind, name, "default") for kind, name in WORKLOADS.items()}


def uids(workloads):
    return {kind: workload["metadata"]["uid"] for kind, workload in workloads.items()}


def delivered(sandbox, workload):
    head = dig(workload, *KINDS[workload["kind"]].cluster_path, "headGroupSpec")
    (variable,) = (item for item in container(head)["env"] if item["name"] == "KEY")
    source = variable["valueFrom"]["secretKeyRef"]
    secret = sandbox.kubernetes.get("v1", "Secret", source["name"], "default")
    return base64.b64decode(secret["data"][source["key"]]).decode()


def test_a_secret_that_would_stay_readable_is_refused(stack):
    result = stack.run("preview", check=False)
    assert result.returncode
    assert "image: The value is a secret Output" in result.stdout
    assert "Traceback" not in result.stdout + result.stderr


@pytest.mark.step
def test_the_manuals_step_moves_a_secret_out_of_the_manifest_and_replaces_nothing(sandbox, stack):
    before = live(sandbox)
    assert all("hunter2" in json.dumps(workload) for workload in before.values())
    (step,) = (text for text in snippets("python").values() if "def in_place" in text)
    stack.env |= {"UNSECRET": "", "STEP": step}
    shown = stack.up("--diff")
    del stack.env["STEP"]

    after = live(sandbox)
    assert uids(after) == uids(before)
    assert not shows("hunter2", shown + json.dumps([after, stack.state()]))
    assert {delivered(sandbox, workload) for workload in after.values()} == {"hunter2"}
    assert stack.changes() == []


@pytest.mark.step
def test_a_new_value_shows_in_the_preview_reaches_long_lived_pods_and_reruns_no_job(sandbox, stack):
    before = live(sandbox)
    stack.env["SECRET"] = "rotated-staple"
    steps = stack.changes()
    planned = {(step["urn"].split("::")[2].rpartition(":")[2], step["op"]) for step in steps}
    assert planned >= {("Secret", "replace"), ("RayCluster", "replace"), ("RayService", "update")}
    assert not any(kind == "RayJob" for kind, _ in planned)
    shown = json.dumps(steps) + stack.up("--diff")

    after = live(sandbox)
    assert [kind for kind in WORKLOADS if uids(after)[kind] != uids(before)[kind]] == ["RayCluster"]
    assert after["RayService"]["spec"] != before["RayService"]["spec"]
    assert {delivered(sandbox, workload) for workload in after.values()} == {"rotated-staple"}
    assert not shows("rotated-staple", shown + json.dumps([after, stack.state()]))
    assert stack.changes("--refresh") == []
