"""Today's code, previewed over what each release deployed, replaces and deletes nothing."""

import json
from contextlib import ExitStack

import pytest

import pulumi_ray
from sandbox import Unavailable
from sandbox.kubernetes.waiting import await_ready
from tests.support import changed, config, settings_of
from tools.record_state import STACK, STACK_FILE, STATE_FILE, plain_sandbox, records


@pytest.fixture(scope="module", params=records(), ids=lambda folder: folder.name)
def record(request):
    return request.param


@pytest.fixture(scope="module")
def resources(record):
    return json.loads((record / STATE_FILE).read_text())


@pytest.fixture(scope="module")
def stack(record, resources):
    with ExitStack() as cleanup:
        try:
            sandbox = cleanup.enter_context(plain_sandbox())
        except Unavailable as error:
            pytest.skip(str(error))
        # The preview of an update asks the API server, so the objects must be there. Not so on AWS.
        for each in resources:
            if "apiVersion" in each.get("inputs", {}) and not each["type"].endswith("Patch"):
                live = sandbox.kubernetes.create(each["inputs"], manager="pulumi-kubernetes")
                await_ready(sandbox.kubernetes, live, timeout=60)
        restored = sandbox.stack(STACK, record / STACK_FILE)
        restored.restore(resources)
        yield restored


def losses(stack):
    """The type and name of all that a preview would replace or delete, but the wait for a head."""
    return {
        step["urn"].rpartition("$")[2]
        for step in stack.changes()
        if step["op"] not in ("create", "update") and not step["urn"].endswith("-ready")
    }


def test_the_record_has_the_ten_components_of_the_first_release(resources):
    recorded = {each["type"] for each in resources}
    assert len({f"ray:index:{name}" for name in pulumi_ray.__all__} & recorded) >= 10


def test_nothing_is_replaced_or_deleted(record, stack):
    stack.configure(record / STACK_FILE)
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
    assert not any("ranker" in each for each in lost)


def test_a_namespace_that_is_handed_over_with_the_upgrade_stays(record, stack):
    edits = {"kubernetes.create_namespaces": False, "kubernetes.volcano.create_namespace": False}
    stack.configure(config(changed(settings_of(record / STACK_FILE), edits)))
    assert losses(stack) == set()
