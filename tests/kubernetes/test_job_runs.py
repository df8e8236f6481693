"""When a job is declared, and what replaces it, given what the cluster holds."""

import pulumi
import pytest

import pulumi_ray
from pulumi_ray.core.data import dig
from tests.mocks import Declared, declare

DONE = {"dashboardURL": "a:8265", "jobStatus": "SUCCEEDED", "jobDeploymentStatus": "Complete"}
RUNNING = {"dashboardURL": "a:8265", "jobStatus": "RUNNING", "jobDeploymentStatus": "Running"}


def job(*live, preview=False, **settings):
    declared = Declared()
    for obj in live:
        declared.cluster.add(obj)
    settings = {"ray_version": "2.61.0", "entrypoint": "true", **settings}
    return declare(lambda: pulumi_ray.RayJob("a", **settings).object_name, (), preview, declared)


def live_job(status):
    return job().one("RayJob").inputs | {"status": status}


def record():
    return job().one("ConfigMap").inputs


@pytest.mark.parametrize("preview", [True, False])
@pytest.mark.parametrize("edits", [{}, {"retries": 3, "pod_monitor": {}, "workers": {"cpu": {}}}])
def test_a_job_that_has_been_deleted_does_not_run_again(edits, preview):
    assert job(record(), preview=preview, **edits).all("RayJob") == []


def test_an_edit_to_what_it_runs_brings_it_back():
    assert job(record(), entrypoint="false").one("RayJob")


def test_its_failure_outlasts_it():
    failed = record()
    failed["metadata"]["annotations"]["pulumi-ray/failure"] = "(AppFailed): exit status 1"
    with pytest.raises(pulumi.RunError, match=r"exit status 1\n.*delete the ConfigMap a-run"):
        job(failed, wait=True)


def test_what_depends_on_a_job_comes_after_its_run():
    def program():
        first = pulumi_ray.RayJob("a", ray_version="2.61.0", entrypoint="true", wait=True)
        pulumi.CustomResource(
            "own:index:Next", "next", {}, pulumi.ResourceOptions(depends_on=first)
        )

    declared = declare(program)
    recorded = declared.one("ConfigMap")
    assert recorded.urn in declared.one("Next").options["dependencies"]
    assert declared.one("RayJob").urn in recorded.options["dependencies"]


@pytest.mark.parametrize(
    ("status", "replacing"),
    [
        (DONE, set()),
        (RUNNING, set()),
        ({"jobDeploymentStatus": "Initializing"}, {"spec.rayClusterSpec"}),
        ({"jobDeploymentStatus": "ValidationFailed"}, {"spec", "spec.rayClusterSpec"}),
    ],
)
def test_an_edit_to_its_cluster_replaces_only_a_job_that_has_yet_to_start(status, replacing):
    declared = job(live_job(status), pod_monitor={})
    paths = declared.one("RayJob").options["replaceOnChanges"]
    assert {path for path in paths if path.startswith("spec")} == replacing
    assert any("next try" in warning for warning in declared.warnings) == (status is RUNNING)


def test_the_submitter_of_an_earlier_release_does_not_run_it_again():
    live = live_job(DONE)
    del live["spec"]["submitterConfig"]
    dig(live, "spec", "submitterPodTemplate", "spec", "containers", 0)["command"] = ["earlier"]
    for declared in (job(live), job()):  # whether or not it can still be read
        paths = declared.one("RayJob").options["replaceOnChanges"]
        assert not any(path == "spec" or "submitter" in path for path in paths)
