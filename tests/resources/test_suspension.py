"""The steps that an update takes itself. `make conformance` shows that KubeRay needs them."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from pulumi_ray.resources.kubernetes import suspension
from pulumi_ray.resources.kubernetes.live import Unanswered

HELD = {"conditions": [{"type": "RayClusterSuspended", "status": "True"}]}


def cluster(suspend=None, status=None):
    return {"metadata": {"namespace": "ray"}, "spec": {"suspend": suspend}, "status": status}


def rollout(before, now, pods=((),)):
    api = AsyncMock(**{"find.side_effect": pods})
    return Mock(before=before, live=AsyncMock(return_value=now), cluster=api)


def test_the_gang_is_deleted_once_the_pods_have_ended(monkeypatch):
    monkeypatch.setattr(suspension, "POLL_SECONDS", 0)
    own = rollout(cluster(), cluster(True), [[{"metadata": {"name": "a-head"}}], []])
    asyncio.run(suspension.finish_suspending(own, "a", has_gang=True))
    assert [call[0] for call in own.cluster.mock_calls] == ["find", "find", "delete"]
    assert own.cluster.delete.call_args.args[1:] == ("PodGroup", "ray-a-pg", "ray")


def test_a_cluster_that_the_update_left_running_keeps_its_gang():
    own = rollout(cluster(), cluster())
    asyncio.run(suspension.finish_suspending(own, "a", has_gang=True))
    assert own.cluster.mock_calls == []


def test_a_refusal_gives_the_command():
    own = rollout(cluster(), cluster(True))
    own.cluster.delete.side_effect = Unanswered("forbidden", 403)
    asyncio.run(suspension.finish_suspending(own, "a", has_gang=True))
    assert "kubectl delete podgroup ray-a-pg" in own.warn.call_args.args[0]


@pytest.mark.parametrize(
    ("before", "now", "is_told"),
    [
        (cluster(True), cluster(), True),
        (cluster(status=HELD), cluster(status=HELD), True),  # the last update was cut short
        (cluster(True, HELD), cluster(True, HELD), False),  # by hand, or left out by --target
        (cluster(), cluster(), False),
        (None, cluster(), False),
    ],
)
def test_only_a_cluster_that_is_held_is_told_to_resume(before, now, is_told):
    own = rollout(before, now)
    asyncio.run(suspension.finish_resuming(own, "a"))
    told = [call.args[-2:] for call in own.cluster.patch.mock_calls]
    assert told == [({"spec": {"suspend": False}}, "ray")] * is_told
