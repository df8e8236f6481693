"""One `pulumi up --parallel 2` on an empty cluster."""

from tests.conformance.deployment import SMALL
from tests.support import DATA, settings_of


def test_the_job_has_succeeded_in_its_queue(platform):
    assert platform.kubectl.get("rayjob", "first")["status"]["jobStatus"] == "SUCCEEDED"
    lines = platform.kubectl("logs", "job/first").splitlines()
    assert {"ran on cpu", "as user 1000"} <= set(lines)
    assert platform.kubectl.get("podgroup", "ray-first-pg")["spec"]["queue"] == "first"
    (submitter,) = platform.kubectl.find("pods", "job-name=first")
    assert submitter["spec"]["schedulerName"] == "volcano"


def test_the_preview_is_clean_before_and_after_a_refresh(platform):
    platform.assert_clean()


def test_a_job_that_kuberay_respells_is_not_run_again(team):
    written = settings_of(DATA / "inputs/stack-job-runs-again.yaml")["kubernetes"]["jobs"]["etl"]
    raw = {"spec": {"hostNetwork": False, "tolerations": [], "nodeSelector": {}}}
    etl = team("respelt")
    etl.up({"jobs.etl": written, "jobs.etl.head.pod_template": SMALL, "jobs.etl.pod_template": raw})
    uid = etl.uid("rayjob", "etl")
    etl.assert_clean()
    etl.up()
    assert etl.uid("rayjob", "etl") == uid

    command = etl.stack.outputs()["kubernetes"]["jobs"]["etl"]["token_command"]
    token = etl.shell(command)
    (head,) = etl.pods("head")
    assert token == etl.kubectl.python(head, "import os; print(os.environ['RAY_AUTH_TOKEN'])")
