import pytest

from tests.e2e.named import add_rankers_objects, work_in
from tests.support import changed, complete_in, config

pytestmark = pytest.mark.slow


def test_the_complete_stack_goes_up_previews_clean_and_goes_down(sandbox):
    # Nobody else can have created a queue before this stack has installed Volcano.
    settings = changed(
        complete_in(sandbox), {"kubernetes.queues.legacy.ignore_rules": ["not-found"]}
    )
    stack = sandbox.stack("complete", config(settings))
    add_rankers_objects(sandbox.kubernetes)
    stack.up()
    outputs = stack.outputs()["kubernetes"]
    assert outputs["services"]["ranker"]["serve_url"] == "http://ranker-serve-svc.ray.invalid:9100"
    assert outputs["clusters"]["notebooks"]["dashboard_command"].startswith(
        "kubectl --context sandbox --namespace vision "
    )
    assert stack.changes() == []
    stack.destroy()
    assert stack.state() == []
    assert sandbox.kubernetes.list("ray.io/v1", "RayService") == []


def test_the_work_stack_goes_up_previews_clean_and_goes_down(sandbox):
    stack = sandbox.stack("work", config(work_in(sandbox)))
    stack.up()
    clusters = stack.outputs()["ec2"]["clusters"]
    assert clusters["train"]["head_instance_id"]
    assert clusters["dev"]["head_instance_id"] == ""
    (nightly,) = sandbox.kubernetes.list("ray.io/v1", "RayCronJob")
    assert nightly["spec"]["timeZone"] == "Europe/Dublin"
    assert stack.changes() == []
    stack.destroy()
    assert stack.state() == []
    (kept,) = sandbox.aws("logs").describe_log_groups(logGroupNamePrefix="ray-train-logs")[
        "logGroups"
    ]
    assert kept["retentionInDays"] == 30
