"""What a workload's update says, and what it does when the cluster does not answer."""

import asyncio
from unittest.mock import Mock

import pulumi
import pytest

from pulumi_ray.resources.inputs import as_placeholder
from pulumi_ray.resources.kubernetes.live import Unanswered
from pulumi_ray.resources.kubernetes.rollout import Rollout


async def prepared(spec):
    async def start():
        pass

    metadata = {"name": "j", "namespace": "ray"}
    written = {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": metadata, "spec": spec()}
    rollout = Rollout(None, Mock(get=Mock(side_effect=Unanswered("timed out"))), written)
    (prepare,) = rollout.transforms(False, start)
    return rollout, await prepare(Mock(opts=pulumi.ResourceOptions()))


def run(spec):
    loop = asyncio.new_event_loop()  # asyncio.run would take Pulumi's own loop from later tests
    try:
        return loop.run_until_complete(prepared(spec))
    finally:
        loop.close()


@pytest.fixture(autouse=True)
def warn(monkeypatch):
    monkeypatch.setattr(pulumi.log, "warn", warn := Mock())
    return warn


def test_with_no_answer_a_spelling_replaces_nothing_and_that_is_said(warn):
    _, result = run(lambda: {"limits": {"cpu": "0.5", "memory": "1Gi"}})
    assert result.opts.ignore_changes == ["spec.limits.cpu"]
    assert "An edit to spec.limits.cpu is held back" in warn.call_args.args[0]


def test_a_cause_quotes_no_secret():
    rollout, _ = run(
        lambda: {"entrypoint": as_placeholder("entrypoint", pulumi.Output.secret("hush"))}
    )
    assert rollout.shown("cannot run hush") == "cannot run [secret]"
