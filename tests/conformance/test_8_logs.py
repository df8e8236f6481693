"""`logs`, Ray's commands through `connect`, and what is left of a job that has failed."""

import subprocess
import sys

import pytest

from pulumi_ray.upstream import versions
from tests.conformance.deployment import job, service, until
from tests.conformance.target import KUBERAY

COMMAND = [sys.executable, "-m", "pulumi_ray.cli"]
COUNT = "for n in 1 2 3; do echo line $n; sleep 3; done"
keeps_heads = pytest.mark.skipif(
    not versions.DELETION_POLICY.holds(kuberay=KUBERAY), reason="KubeRay lacks the rules"
)


def run(deployment, *words, status=0):
    place = {"cwd": deployment.stack.path, "env": deployment.stack.env}
    done = subprocess.run([*COMMAND, *words], capture_output=True, text=True, timeout=400, **place)
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def unwaited(entrypoint, **settings):
    return job(entrypoint, wait=False, ready_timeout_minutes=0, **settings)


@keeps_heads
def test_a_failed_job_keeps_only_its_head_and_its_output_outlasts_that(team):
    own = team("logs")
    workers = {"cpu": {"min": 1, "max": 1}}
    failing = unwaited("seq -f 'row %g' 30; exit 3", workers=workers, queue="room")
    own.up({"queues.room.capability.cpu": 4, "jobs.a": failing})
    rows = [f"row {number}" for number in range(1, 31)]

    def printed(done):
        return [line for line in done.stdout.splitlines() if line.startswith("row ")]

    followed = run(own, "logs", "a", "--follow")
    assert printed(followed)[:30] == rows  # Ray then repeats the last ten
    assert "has failed (AppFailed)" in followed.stderr
    until(lambda: not own.pods("worker", ready=False), "the worker to go", 60)
    assert own.pods("head")
    until(lambda: own.kubectl.get("podgroup", "ray-a-pg")["spec"]["minMember"] == 1, "room", 30)

    assert "Node status" in run(own, "connect", "a", "--", "ray", "status").stdout
    assert "Ray runtime started" in run(own, "logs", "a", "--setup", "head").stdout
    assert "deleted with it" in run(own, "logs", "a", "--setup", "cpu", status=2).stderr
    submit = ["ray", "job", "submit", "--no-wait", "--submission-id=look", "--", "sh", "-c", COUNT]
    run(own, "connect", "a", "--", *submit)
    looked = run(own, "logs", "a", "look", "--follow").stdout.splitlines()
    assert [line for line in looked if line.startswith("line")] == ["line 1", "line 2", "line 3"]

    uid = own.uid("rayjob", "a")
    own.up({"jobs.a.keep_failed_head_minutes": 1})
    until(lambda: not own.kubectl.find("rayclusters"), "the cluster to go", 120)
    assert own.uid("rayjob", "a") == uid
    assert printed(run(own, "logs", "a"))[:30] == rows

    own.kubectl("delete", "pods", "--selector=job-name=a")
    assert printed(run(own, "logs", "a")) == rows[-10:]


@keeps_heads
def test_the_cluster_of_a_stopped_job_is_not_left_for_good(team):
    own = team("stopped")
    own.up({"jobs.a": unwaited("sleep 900", keep_failed_head_minutes=1)})

    def status():
        return own.kubectl.get("rayjob", "a").get("status", {})

    until(lambda: status().get("jobStatus") == "RUNNING", "the job to run")
    run(own, "connect", "a", "--", "ray", "job", "stop", status()["jobId"])
    until(lambda: not own.kubectl.find("rayclusters"), "the cluster to go", 180)


def test_the_logs_of_a_service_and_of_its_autoscaler(team):
    own = team("serve-logs")
    own.add_code()
    own.up({"services.a": service(workers={"cpu": {"max": 1}})})
    lines = run(own, "logs", "a").stdout.splitlines()
    assert any(line.startswith("[controller_") and "Greeter" in line for line in lines)
    assert run(own, "logs", "a", "--autoscaler").stdout
    assert "No node has a log of other" in run(own, "logs", "a", "other", status=2).stderr
