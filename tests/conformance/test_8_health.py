"""`status` and an unchanged `up` say why work cannot run, and stop saying so once it can."""

import shlex

import pytest

from pulumi_ray.upstream import versions
from tests.conformance.deployment import NO_CPU, SMALL, job, until, workload
from tests.conformance.target import KUBERAY
from tests.e2e.commands import status
from tests.e2e.incidents import assert_names_impossible_work
from tests.support import changed

NOWHERE = changed(SMALL, {"spec.nodeSelector.rack": "none"})
UNAWAITED = {"wait": False, "ready_timeout_minutes": 0}


def fault(deployment, name, words, seconds=60):
    def found():
        return next(
            (text for text in status(deployment.stack, name)["faults"] if words in text), None
        )

    return until(found, f"{name} to report {words}", seconds)


@pytest.fixture(scope="class")
def own(lasting_team):
    """Its first update fails, with its job."""
    deployment = lasting_team("health")
    cpu = {"cpu": 2, "min": 0, "max": 2}
    big = {"min": 1, "pod_template": NOWHERE}
    output = deployment.failing_up(
        {
            "clusters.train": workload(head=NO_CPU, workers={"cpu": cpu}),
            "clusters.gang": workload(workers={"big": big}, ready_timeout_minutes=0),
            "jobs.failing": job("echo no $((6*7)); exit 3", keep_failed_head_minutes=0),
            "clusters.gang.ignore_rules": ["no-node-fits"],
        }
    )
    assert "the job failed" in output
    return deployment


class TestHealth:
    def test_status_works_after_a_failed_first_up(self, own):
        assert own.stack.outputs() == {}
        assert "no 42" in fault(own, "failing", "The job has failed")

    def test_a_gang_is_held_up_by_the_pod_that_fits_nowhere(self, own):
        sentence = fault(own, "gang", "has no node")
        assert sentence.startswith("Pod gang-big-worker-")
        assert "nodes are unavailable" in sentence

    def test_work_that_can_never_run(self, own):
        until(lambda: own.pods("head", "cluster.train"), "the head")
        (head,) = own.pods("head", "cluster.train")

        def run(*argv):
            own.kubectl("exec", head, "-c", "ray", "--", "bash", "-c", shlex.join(argv))

        assert_names_impossible_work(run, lambda: status(own.stack, "train"))

    def test_a_job_that_a_scheduler_has_suspended(self, own):
        held = job(keep_failed_head_minutes=0, image="none.invalid/ray:1") | UNAWAITED
        output = own.up({"clusters.gang": None, "jobs.failing.wait": False, "jobs.held": held})
        assert "[job-failed]" in output
        patch = ("--type=merge", '--patch={"spec":{"suspend":true}}', "--field-manager=kueue")
        own.kubectl("patch", "rayjob", "held", *patch)
        assert "make room in its queue" in fault(own, "held", "is suspended by kueue")

    def test_an_unchanged_up_fails_once_the_cluster_is_deleted(self, own):
        own.kubectl("delete", "raycluster", "train")
        assert "`pulumi up --refresh`" in own.summary(own.failing_up())
        own.up({"jobs.held": None}, "--refresh")
        assert status(own.stack, "train")["healthy"]


@pytest.mark.skipif(not versions.CRON_TIME_ZONE.holds(kuberay=KUBERAY), reason="KubeRay lacks it")
def test_a_schedule_whose_runs_fail(platform):
    """Each run lasts until the next has begun, so the newest is never a failed one."""
    stuck = {"schedule": "* * * * *", "deadline_seconds": 65, "image": "none.invalid/ray:1"}
    platform.up({"jobs.often": workload(entrypoint="true", **stuck)})
    try:
        assert "DeadlineExceeded" in fault(platform, "often", "finished runs, 1 failed", 200)
    finally:
        platform.up({"jobs.often": None, "operator.scheduled_jobs": True})
