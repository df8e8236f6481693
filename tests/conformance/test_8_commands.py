"""`init`, `connect`, `status` and `shell`, through real kubectl."""

import json
import subprocess
import sys

import pytest

from tests.conformance.deployment import PREFIX, job, service, until, workload
from tests.e2e.newcomer import (
    SUBMIT,
    assert_has_a_shell_with_ray,
    assert_ran_its_job,
    project_from_wheel,
)


def status_of(deployment, name):
    argv = [sys.executable, "-m", "pulumi_ray.cli", "status", name, "--format", "json"]
    place = {"cwd": deployment.stack.path, "env": deployment.stack.env}
    result = subprocess.run(argv, capture_output=True, text=True, **place)
    assert result.stderr == ""
    (status,) = json.loads(result.stdout).values()
    assert result.returncode == (not status["healthy"])
    return status


@pytest.fixture
def project(target, platform, tmp_path):
    made = project_from_wheel(tmp_path, target.env, "--context", target.context)
    for stack in ("platform", "dev"):
        made.pulumi("stack", "init", stack)
    yield made
    for stack in ("dev", "platform"):
        made.pulumi("destroy", "--yes", "--skip-preview", "--stack", stack)


def test_from_the_wheel_and_an_empty_folder_to_a_result(project, target):
    # The suite has installed the charts, so this platform stack has only the queues.
    project.up({f"kubernetes.{key}.existing": True for key in ("operator", "volcano")}, "platform")
    project.up({"kubernetes.namespace": f"{PREFIX}first-job"})
    assert_ran_its_job(project, project.connect(*SUBMIT))
    assert_has_a_shell_with_ray(project)

    project.pulumi("destroy", "--yes", "--skip-preview")
    assert len(target.kubectl("get", "queues", "ray-dev", "ray-prod", "-o", "name").split()) == 2


def test_status_tells_a_waiting_gang_a_service_and_a_failed_job(team):
    deployment = team("status")
    deployment.add_code()
    deployment.up(
        {
            "queues.narrow.capability.cpu": "150m",
            "services.greeter": service(queue="narrow"),
            "jobs.failing": job("echo no $((6*7)); exit 3", wait=False, ready_timeout_minutes=0),
        }
    )
    deployment.up({"clusters.late": workload(queue="narrow", ready_timeout_minutes=0)})

    def fault(name, words):
        def found():
            return next((it for it in status_of(deployment, name)["faults"] if words in it), None)

        return until(found, f"{name} to report {words}")

    waiting = fault("late", "quota insufficient")
    assert waiting.startswith("Its gang, which needs cpu 100m")
    assert "waits in queue narrow: " in waiting
    assert "no 42" in fault("failing", "The job has failed")
    served = status_of(deployment, "greeter")
    assert served["healthy"]
    assert served["services"] == [{"name": "greeter", "status": "RUNNING", "message": ""}]
