"""What workloads and the operator get from each scheduler."""

import re

import pytest

from pulumi_ray.kubernetes.operator.settings import operator_values
from pulumi_ray.kubernetes.schedulers.base import NoScheduler
from tests.support import ROOT, changed, documents, problems, spec_of

CLUSTER = {"ray_version": "2.61.0", "kubernetes": {"clusters": {"c": {"priority_class": "high"}}}}
WITHOUT_VOLCANO = changed(CLUSTER, {"kubernetes.volcano.enabled": False})


@pytest.mark.parametrize(("settings", "is_volcano"), [(CLUSTER, True), (WITHOUT_VOLCANO, False)])
def test_only_volcano_leaves_its_marks(settings, is_volcano):
    settings = changed(settings, {"kubernetes.volcano.node_autoscaler": True})
    platform = spec_of(settings).kubernetes.platform
    cluster = documents(settings)["kubernetes/raycluster-c.yaml"]
    head = cluster["spec"]["headGroupSpec"]["template"]
    assert (
        "batchScheduler" in operator_values(platform.operator, platform.scheduler)
    ) == is_volcano
    assert ("high" in cluster["metadata"]["labels"].values()) == is_volcano
    assert any("volcano" in key for key in head["metadata"]["annotations"]) == is_volcano
    assert "affinity" in head["spec"]  # a node autoscaler needs it under any scheduler


def test_a_queue_needs_a_scheduler():
    settings = changed(WITHOUT_VOLCANO, {"kubernetes.clusters.c.queue": "q"})
    assert "no effect without Volcano" in problems(settings)["kubernetes.clusters.c.queue"]


def test_a_queues_capability_is_the_least_of_its_own_and_its_ancestors():
    queues = {
        "top": {"capability": {"cpu": 8, "gpu": 2}},
        "leaf": {"parent": "top", "capability": {"cpu": 4}},
    }
    edits = {"kubernetes.queues": queues, "kubernetes.volcano.policy": "capacity"}
    capability = spec_of(changed(CLUSTER, edits)).kubernetes.platform.scheduler.queue_capability
    assert [capability("leaf", name) for name in ("cpu", "nvidia.com/gpu", "memory")] == [
        4,
        2,
        None,
    ]
    assert capability("undeclared", "cpu") is None


def test_suspended_is_refused_under_a_scheduler_that_owns_suspend(monkeypatch):
    settings = changed(WITHOUT_VOLCANO, {"kubernetes.clusters.c.suspended": True})
    assert problems(settings) == {}
    monkeypatch.setattr(NoScheduler, "owns_suspend", True)
    assert list(problems(settings)) == ["kubernetes.clusters.c.suspended"]


@pytest.mark.parametrize("folder", ["charts", "features", "operator", "workloads"])
def test_volcanos_settings_are_read_only_through_the_scheduler(folder):
    """The import contract cannot see an attribute of `Platform`."""
    for module in (ROOT / "components/pulumi_ray/kubernetes" / folder).glob("*.py"):
        assert not re.search(r"platform\.volcano\b", module.read_text()), module
