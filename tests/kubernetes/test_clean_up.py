"""What KubeRay is told to delete when a job ends."""

import runpy
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from pulumi_ray import remote
from pulumi_ray.core.data import by_name, dig, without_nulls
from pulumi_ray.kubernetes.operator.settings import OperatorSpec
from pulumi_ray.kubernetes.platform import Platform
from pulumi_ray.kubernetes.workloads import clean_up, updates
from pulumi_ray.kubernetes.workloads.manifest import workload_manifest
from pulumi_ray.kubernetes.workloads.settings import JobSpec
from pulumi_ray.settings.parse import parse
from tests.kubernetes.test_job_runs import DONE, RUNNING
from tests.support import changed, problems

FIXED = {"ray_version": "2.61.0", "entrypoint": "true", "workers": {"cpu": {"min": 1, "max": 1}}}
SCALED = {"workers.cpu.min": 0}
KEEP = clean_up.SETTING
GATE_OFF = {"featureGates": [{"name": "RayJobDeletionPolicy", "enabled": False}]}
TIDIES = {"env": [{"name": "DELETE_RAYJOB_CR_AFTER_JOB_FINISHES", "value": "true"}]}


def spec(edits=()):
    return parse(JobSpec, without_nulls(changed(FIXED, dict(edits))))[0]


def manifest(edits=(), **operator):
    return workload_manifest("a", spec(edits), Platform(parse(OperatorSpec, operator)[0]))


def rules(job):
    """Each rule's delay, by the status that it waits for and what it deletes."""
    found = {}
    for rule in dig(job, "deletionStrategy", "deletionRules") or ():
        status, seconds = rule["condition"].values()
        found[status, rule["policy"]] = seconds
    assert bool(found) != job["shutdownAfterJobFinishes"]  # KubeRay refuses both, and needs one
    return found


def test_a_failed_job_loses_its_workers_at_once_and_its_head_later():
    expected = {
        ("SUCCEEDED", "DeleteCluster"): 0,
        ("Failed", "DeleteWorkers"): 0,
        ("Failed", "DeleteCluster"): 900,
    }
    assert rules(manifest({"deadline_seconds": 60})["spec"]) == expected
    assert rules(manifest({"retries": 2, KEEP: 15})["spec"]) == expected
    assert rules(manifest({"schedule": "@daily"})["spec"]["jobTemplate"]) == expected
    later = manifest({"clean_up_delay_seconds": 1000})["spec"]
    assert (rules(later), later["ttlSecondsAfterFinished"]) == (dict.fromkeys(expected, 1000), 0)


def test_an_autoscaled_job_leaves_its_workers_to_the_autoscaler():
    assert rules(manifest(SCALED | {KEEP: 2})["spec"]) == {
        ("SUCCEEDED", "DeleteCluster"): 0,
        ("Failed", "DeleteCluster"): 120,
    }
    assert rules(manifest(SCALED)["spec"])


@pytest.mark.parametrize(
    ("edits", "operator"),
    [
        ({KEEP: 0}, {}),
        ({"head.gpu": 1}, {}),
        ({"retries": 1}, {}),
        ({"workers.cpu.max": 2}, {}),
        (SCALED | {"deadline_seconds": 60}, {}),
        ({"workers": None, "deadline_seconds": 60}, {}),
        ({"manifest.spec.suspend": True}, {}),
        ({"manifest.spec.submissionMode": "HTTPMode"}, {}),
        ({"tags": {"kueue.x-k8s.io/queue-name": "a"}}, {}),
        ({}, {"version": "1.5.1"}),
        ({}, {"values": GATE_OFF}),
        ({}, {"values": TIDIES}),
        ({}, {"existing": True}),
    ],
    ids=str,
)
def test_the_whole_cluster_goes_at_once_where_keeping_the_head_is_not_safe(edits, operator):
    assert rules(manifest(edits, **operator)["spec"]) == {}


def deployment(version, *args, **more):
    container = {"image": f"quay.io/kuberay/operator:v{version}", "args": args, **more}
    return [{"spec": {"template": {"spec": {"containers": [container]}}}}]


@pytest.mark.parametrize(
    ("deployments", "minutes"),
    [
        (deployment("1.7.0", "--feature-gates=RayJobDeletionPolicy=true,RayCronJob=false"), 15),
        (deployment("1.7.0", "--feature-gates=RayJobDeletionPolicy=false"), None),
        (deployment("1.5.1", "--feature-gates=RayJobDeletionPolicy=true"), None),
        (deployment("1.7.0", **TIDIES), None),
        ([], None),
    ],
)
def test_an_existing_operator_gets_rules_only_if_it_is_seen_to_take_them(deployments, minutes):
    assert clean_up.minutes_for_live(spec(), manifest(existing=True), None, deployments) == minutes


def test_a_deployer_who_may_not_see_the_operator_leaves_the_rules_in_place():
    assert clean_up.minutes_for_live(spec(), manifest(existing=True), manifest(), []) == 15


@pytest.mark.parametrize(
    ("status", "edits", "minutes"),
    [
        (RUNNING, {}, 0),
        (RUNNING, {KEEP: 5}, 0),
        (DONE, {}, 0),
        (DONE, {KEEP: 5}, 5),
        (RUNNING, {"entrypoint": "false"}, None),
        ({}, {}, None),
    ],
)
def test_a_run_that_started_without_rules_ends_without_them(status, edits, minutes):
    live = manifest({KEEP: 0}) | {"status": status}
    assert clean_up.minutes_for_live(spec(edits), manifest(edits), live, None) == minutes


def test_the_rules_run_no_job_again():
    assert not updates.replaces_workload(manifest({KEEP: 0}), manifest())


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({"jobs.a.clean_up": False}, "the whole cluster stays"),
        ({"operator.version": "1.5.1"}, "KubeRay 1.5.1 cannot"),
        ({"operator.values": GATE_OFF}, "feature gate RayJobDeletionPolicy is off"),
    ],
)
def test_a_setting_that_cannot_take_effect_is_refused(edits, words):
    kubernetes = changed({"jobs": {"a": {"entrypoint": "true", KEEP: 5}}}, edits)
    found = problems({"ray_version": "2.61.0", "kubernetes": kubernetes})
    assert words in found[f"kubernetes.jobs.a.{KEEP}"]


@pytest.mark.parametrize(("minutes", "fails"), [(15, True), (0, False)])
def test_a_stopped_job_fails_so_that_a_rule_deletes_its_cluster(monkeypatch, minutes, fails):
    class Stopped(str):  # as Ray's JobStatus
        def is_terminal(self):
            return True

    pod = manifest({KEEP: minutes})["spec"]["submitterPodTemplate"]["spec"]
    variables = {name: item["value"] for name, item in by_name(pod["containers"][0]["env"]).items()}
    for name, value in (
        variables | {"RAY_DASHBOARD_ADDRESS": "a:1", "RAY_JOB_SUBMISSION_ID": "j"}
    ).items():
        monkeypatch.setenv(name, value)
    client = Mock(list_jobs=list, get_job_status=lambda _: Stopped("STOPPED"))
    monkeypatch.setitem(sys.modules, "ray", Mock())
    monkeypatch.setitem(
        sys.modules, "ray.job_submission", Mock(JobSubmissionClient=lambda _: client)
    )
    monkeypatch.setattr(subprocess, "run", Mock())
    try:
        runpy.run_path(str(Path(remote.__file__).parent / "submitter/submit.py"))
    except SystemExit:
        assert fails
    else:
        assert not fails
