"""Today's code, previewed over what each release deployed, replaces and deletes nothing."""

import json
from importlib.metadata import version

import pytest

import pulumi_ray
from pulumi_ray.kubernetes.workloads import inferred
from pulumi_ray.kubernetes.workloads.updates import upgrades_service
from tests.e2e.conftest import skip_if_unavailable
from tests.e2e.restoring import restored
from tests.support import changed, config, settings_of
from tools.record_state import RECORDS, STACK_FILE, STATE_FILE, plain_sandbox, records


@pytest.fixture(scope="module", params=records(), ids=lambda folder: folder.name)
def record(request):
    return request.param


@pytest.fixture(scope="module")
def stack(record):
    with skip_if_unavailable(), plain_sandbox() as sandbox:
        yield restored(sandbox, record)


def losses(stack, steps=None):
    """The type and name of what a preview would replace or delete, but an edit and its wait."""
    return {
        step["urn"].rpartition("$")[2]
        for step in steps or stack.changes()
        if step["op"] not in ("create", "update")
        and not step["urn"].endswith(("-edit", "-ready"))
        # These only leave the state.
        and not (step["op"] == "delete" and step["oldState"].get("retainOnDelete"))
        and "pulumi:providers:" not in step["urn"]
    }


def test_this_version_is_recorded_with_every_component():
    resources = json.loads((RECORDS / version("pulumi-ray") / STATE_FILE).read_text())
    assert {resource["type"] for resource in resources} >= {
        f"ray:index:{n}" for n in pulumi_ray.__all__
    }


def test_nothing_is_replaced_or_deleted(record, stack):
    stack.configure(record / STACK_FILE)
    steps = stack.changes()
    assert losses(stack, steps) == set()
    by_kind = {step["urn"].rpartition(":ray.io/v1:")[2].partition("::")[0]: step for step in steps}
    # The cluster and the job get their tags as labels in place. The service would move for that.
    for kind in ("RayCluster", "RayJob"):
        assert inferred.ANNOTATION in json.dumps(by_kind[kind]["newState"]["inputs"])
    if service := by_kind.get("RayService"):
        assert not upgrades_service(service["oldState"]["inputs"], service["newState"]["inputs"])


def test_nothing_is_replaced_or_deleted_when_roles_get_a_boundary(record, stack):
    edits = {"roles": {"permissions_boundary": "arn:aws:iam::123456789012:policy/boundary"}}
    stack.configure(config(changed(settings_of(record / STACK_FILE), edits)))
    assert losses(stack) == set()


def test_a_replacement_or_a_deletion_would_be_seen(record, stack):
    edits = {
        "ec2.clusters.train.pip": ["torch==2.9.0"],
        "network.flow_logs": False,
        "kubernetes.clusters.notebooks.env": {"NEW": "1"},
        "kubernetes.services.ranker.workers.cpu.max": 11,  # only an update
    }
    stack.configure(config(changed(settings_of(record / STACK_FILE), edits)))
    lost = losses(stack)
    assert lost >= {
        "aws:ec2/instance:Instance::ray-train-head",
        "aws:ec2/flowLog:FlowLog::ray-flow-logs",
        "kubernetes:ray.io/v1:RayCluster::ray-notebooks",
    }
    assert not any("ranker" in name for name in lost)


def test_a_namespace_that_is_handed_over_with_the_upgrade_stays(record, stack):
    edits = {"kubernetes.create_namespaces": False, "kubernetes.volcano.create_namespace": False}
    stack.configure(config(changed(settings_of(record / STACK_FILE), edits)))
    assert losses(stack) == set()


def test_naming_the_stacks_own_network_with_the_upgrade_is_refused(record, stack):
    resources = json.loads((record / STATE_FILE).read_text())
    (network,) = (
        resource["outputs"] for resource in resources if resource["type"] == "ray:index:RayNetwork"
    )
    existing = {"vpc_id": network["vpc_id"], "subnet_ids": network["private_subnet_ids"]}
    stack.configure(config(settings_of(record / STACK_FILE) | {"network": {"existing": existing}}))
    assert "This update would delete it" in stack.run("preview", check=False).stdout
