"""Which edits replace a workload, and what a manifest takes from the live object."""

import pytest

from pulumi_ray.core.data import dig
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.workloads import updates
from pulumi_ray.kubernetes.workloads.manifest import workload_manifest
from pulumi_ray.kubernetes.workloads.settings import ClusterSpec, JobSpec, ServiceSpec
from pulumi_ray.settings.parse import parse
from tests.support import changed

FIXED = {"workers": {"gpu": {"gpu": 1, "min": 1, "max": 1}}}
SETTINGS = {
    ClusterSpec: FIXED,
    JobSpec: FIXED | {"entrypoint": "true"},
    ServiceSpec: FIXED | {"serve_config": {"applications": [{"import_path": "a:app"}]}},
}
HELD = {"conditions": [{"type": "RayClusterSuspended", "status": "True"}]}


def manifest(model, edits=(), base=None):
    settings = changed({"ray_version": "2.61.0", **(base or SETTINGS[model])}, dict(edits))
    settings["workers"] = dict(sorted(settings.get("workers", {}).items()))  # as Pulumi does
    spec = parse(model, settings)[0]
    return updates.as_deployed(workload_manifest("a", spec, Platform(certificate="arn")))


@pytest.mark.parametrize("model", [ClusterSpec, JobSpec])
@pytest.mark.parametrize(
    "edits", [{"workers.cpu": {"min": 1}}, {"workers.tpu": {"max": 3}}, {"workers.gpu.max": 2}]
)
def test_more_capacity_replaces_nothing(model, edits):
    assert not updates.replaces_workload(manifest(model), manifest(model, edits))


def test_a_head_alone_can_gain_a_group_that_scales():
    alone = manifest(ClusterSpec, base={"workers": {}})
    assert alone["spec"]["workerGroupSpecs"] == []
    assert not updates.replaces_workload(alone, manifest(ClusterSpec, {"workers.gpu.max": 2}))


def test_a_cluster_has_no_autoscaler_that_could_not_find_gcs():
    old = manifest(ClusterSpec, {"ray_version": "2.58.0", "ports.gcs": 7000})
    assert "enableInTreeAutoscaling" not in old["spec"]


def test_a_service_gains_a_group_without_an_upgrade():
    live = manifest(ServiceSpec)
    new = updates.adapt_to_live(manifest(ServiceSpec, {"workers.cpu": {}}), live)
    groups = new["spec"]["rayClusterConfig"]["workerGroupSpecs"]
    assert [group["groupName"] for group in groups] == ["gpu", "cpu"]
    assert not updates.upgrades_service(live, new)


@pytest.mark.parametrize(
    "edits",
    [
        {"retries": 2},
        {"clean_up": False},
        {"clean_up_delay_seconds": 60},
        {"deadline_seconds": 60},
        {"pod_monitor": {}},
        {"probes.period_seconds": 7},
        {"queue": "other"},
        {"priority_class": "high"},
        {"node_selector": {"zone": "a"}},
        {"tags": {"team": "ml"}},
        {"workers.gpu.min": 0},
    ],
    ids=str,
)
def test_how_a_job_is_scheduled_and_watched_does_not_run_it_again(edits):
    before, after = manifest(JobSpec), manifest(JobSpec, edits)
    assert before != after
    assert not updates.replaces_workload(before, after)


@pytest.mark.parametrize(
    "edits",
    [
        {"entrypoint": "false"},
        {"runtime_env": {"pip": ["torch"]}},
        {"env": {"A": "1"}, "pod_monitor": {}},
        {"workers.gpu.image": "own/ray:1"},
        {"workers.gpu.memory": "9Gi"},
        {"ray_version": "2.60.1"},
        {"auth": "none"},
    ],
    ids=str,
)
def test_what_a_job_runs_does_run_it_again(edits):
    assert updates.replaces_workload(manifest(JobSpec), manifest(JobSpec, edits))


def test_a_job_has_one_submitter_so_that_a_new_head_is_not_given_it_again():
    assert manifest(JobSpec)["spec"]["submitterConfig"] == {"backoffLimit": 0}


def suspended_by(manager):
    fields = {"manager": manager, "fieldsV1": {"f:spec": {"f:suspend": {}}}}
    return {"spec.suspend": True, "metadata.managedFields": [fields]}


@pytest.mark.parametrize(
    ("live", "suspend"),
    [
        ({}, None),
        (suspended_by("pulumi-kubernetes-1a2b"), False),
        (suspended_by("kueue"), None),
        ({"status": HELD}, False),  # the field was removed, which KubeRay ignores
        ({"spec.suspend": False}, False),  # so that the next update is no edit
    ],
)
def test_a_cluster_that_the_stack_has_suspended_is_told_to_resume(live, suspend):
    cluster = manifest(ClusterSpec)
    assert dig(updates.adapt_to_live(cluster, changed(cluster, live)), "spec", "suspend") is suspend


def test_only_a_domain_that_comes_or_goes_starts_an_upgrade():
    def edited(live, name):
        domain = {"domain": {"name": name, "zone": "example.com"}} if name else {}
        return updates.adapt_to_live(manifest(ServiceSpec, {"expose": "internal", **domain}), live)

    live, found = edited(None, "a.example.com"), []
    for name in ("a.example.com", None, None, "a.example.com", "b.example.com"):
        found.append(updates.upgrades_service(live, live := edited(live, name)))
    assert found == [False, True, False, True, False]
