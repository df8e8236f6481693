"""Suspending is made of Pulumi's steps. `make conformance` shows that KubeRay needs them."""

import pulumi
import pytest

import pulumi_ray
from pulumi_ray.kubernetes.workloads import cluster
from tests.mocks import Declared, declare


def live(api_version, kind, name, spec, **labels):
    metadata = {"name": name, "namespace": "default", "labels": labels}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


RUNNING = live("ray.io/v1", "RayCluster", "a", {})
SUSPENDED = live("ray.io/v1", "RayCluster", "a", {"suspend": True})
GANG = live(
    "scheduling.volcano.sh/v1beta1", "PodGroup", "ray-a-pg", {"minResources": {"x.io/gpu": "1"}}
)


def suspend(*objects, declared=None, preview=False, **options):
    def program():
        opts = pulumi.ResourceOptions(**options)
        pulumi_ray.RayCluster("a", ray_version="2.61.0", queue="q", suspended=True, opts=opts)

    declared = declared or Declared()
    for obj in objects:
        declared.cluster.add(obj)
    return declare(program, preview=preview, declared=declared)


@pytest.mark.parametrize("preview", [True, False])
def test_freeing_the_queue_is_a_step(preview):
    declared = suspend(SUSPENDED, GANG, preview=preview)
    nothing = {"cpu": "0", "memory": "0", "x.io/gpu": "0"}
    assert declared.one("PodGroupPatch").inputs["spec"] == {"minResources": nothing, "queue": "q"}
    assert declared.cluster.writes == []


def test_a_gang_is_freed_even_if_the_settings_have_no_volcano():
    """An existing operator gives every cluster a gang, if it was installed for Volcano."""
    kubernetes = {
        "operator": {"existing": True},
        "volcano": {"enabled": False},
        "clusters": {"a": {"suspended": True}},
    }

    def program():
        pulumi_ray.RayEnvironment("ray", ray_version="2.61.0", kubernetes=kubernetes)

    declared = Declared()
    declared.cluster.add(GANG)
    patch = declare(program, declared=declared).one("PodGroupPatch")
    assert patch.inputs["spec"]["minResources"]["cpu"] == "0"


def test_a_cluster_with_no_gang_is_given_none():
    assert suspend(SUSPENDED).all("PodGroupPatch") == []


def test_the_queue_is_not_freed_while_a_pod_remains(monkeypatch):
    monkeypatch.setattr(cluster, "_TERMINATION_SECONDS", -1)
    pod, declared = live("v1", "Pod", "a-head", {}, **{"ray.io/cluster": "a"}), Declared()
    with pytest.raises(pulumi.RunError, match="pod a-head has yet to terminate"):
        suspend(SUSPENDED, GANG, pod, declared=declared)
    assert declared.all("PodGroupPatch") == []


@pytest.mark.parametrize("preview", [True, False])
def test_a_protected_cluster_is_not_suspended(preview):
    declared = Declared()
    with pytest.raises(pulumi.RunError, match="The cluster is protected"):
        suspend(RUNNING, GANG, declared=declared, preview=preview, protect=True)
    assert declared.all("RayCluster") == declared.all("PodGroupPatch") == []


def test_a_suspended_cluster_can_be_protected():
    assert suspend(SUSPENDED, protect=True).one("RayCluster")
