"""The Lambda's handler, against moto in this process."""

import json
import subprocess
import sys
import time
import zipfile
from unittest.mock import Mock

import boto3
import pytest
from botocore.exceptions import ClientError

from pulumi_ray import remote
from pulumi_ray.remote import lifecycle
from pulumi_ray.remote.shared import fleet
from pulumi_ray.remote.shared.errors import NotReadyError

SETUP = {"step": "run make", "detail": "no rule", "lacks_capacity": False}
CAPACITY = {"step": "launch an instance", "detail": "none left", "lacks_capacity": True}


class Context:
    """Time runs out after a few polls."""

    def __init__(self, seconds=600):
        self.left = [seconds * 1000] * 3

    def get_remaining_time_in_millis(self):
        return self.left.pop() if self.left else 0


@pytest.fixture(autouse=True)
def ec2(aws, monkeypatch):
    monkeypatch.setattr(lifecycle, "POLL_SECONDS", 0)
    monkeypatch.setattr(lifecycle, "_POLLS_UNTIL_LISTED", 2)
    boto3.client("s3").create_bucket(Bucket="ours")
    return boto3.client("ec2")


@pytest.fixture
def head(launch):
    return launch("ours", "head")


def wait(head, with_workers=True, **status):
    report = {"instance": head, "sha256": "new", "state": "ready", "time": time.time()}
    body = json.dumps(report | {"steps": ["run make"], "detail": "", "groups": {}} | status)
    boto3.client("s3").put_object(Bucket="ours", Key="status.json", Body=body)
    event = {"action": "ready", "cluster": "ours", "head": head, "sha256": "new"}
    return lifecycle.handler(event | {"with_workers": with_workers}, Context())


def cpu(running, failure=None):
    return {
        "groups": {
            "cpu": {"min": 2, "running": running, "step": "wait for SSH", "failure": failure}
        }
    }


@pytest.mark.parametrize(
    "status",
    [cpu(2), cpu(2, SETUP), cpu(0, CAPACITY), cpu(0, SETUP) | {"with_workers": False}],
    ids=["whole", "fails above min", "no capacity", "no wait"],
)
def test_ready(head, status):
    assert wait(head, **status) == {}


@pytest.mark.parametrize(
    ("status", "words"),
    [
        ({"instance": "i-previous"}, "has not reported yet"),
        ({"sha256": "old"}, "not picked up the current cluster YAML"),
        ({"state": "failed", "sha256": "old"}, "not picked up the current cluster YAML"),
        ({"state": "working"}, "at the step: run make"),
        ({"state": "failed", "detail": "no rule"}, "head failed at the step: run make\nno rule"),
        ({"time": 0}, "has stopped reporting"),
        (cpu(1), "group cpu has 1 of 2 workers, and the next is at the step: wait for SSH"),
        (cpu(1, SETUP), "group cpu keep failing at the step: run make\nno rule"),
    ],
)
def test_not_ready(head, status, words):
    with pytest.raises(NotReadyError, match=words):
        wait(head, **status)


def test_an_outdated_worker_delays_the_update_even_with_no_wait(ec2, head, launch):
    worker = launch("ours")
    fleet.mark_outdated(ec2, fleet.instances(ec2, "ours", "worker"))
    with pytest.raises(NotReadyError, match=f"not terminated yet: {worker}"):
        wait(head, with_workers=False)


@pytest.mark.parametrize(
    ("verb", "words"),
    [
        ("stop", "aws ec2 start-instances --region us-east-1 --instance-ids i-"),
        ("terminate", "up --refresh"),
    ],
)
def test_a_lost_head_is_not_ready_whatever_it_last_said(ec2, head, verb, words):
    getattr(ec2, f"{verb}_instances")(InstanceIds=[head])
    with pytest.raises(NotReadyError, match=words):
        wait(head)


def test_a_head_that_ec2_does_not_list_at_first_is_waited_for(head, monkeypatch):
    answers = [[], fleet.instances(boto3.client("ec2"), "ours")]
    monkeypatch.setattr(fleet, "instances", lambda *_: answers.pop(0))
    assert wait(head) == {}


def test_a_call_is_tried_again_while_a_new_policy_is_not_known():
    call = Mock(side_effect=[ClientError({}, "DeleteObject"), None, None])
    lifecycle.retry_until_allowed(Context(), call)
    assert call.call_count == 2


def send(action, verb, context=None, **more):
    event = {"action": action, "cluster": "ours", "tf": {"action": verb}, **more}
    lifecycle.handler(event, context or Context())


def alive(ec2, cluster="ours"):
    return {node["InstanceId"]: fleet.is_outdated(node) for node in fleet.instances(ec2, cluster)}


@pytest.mark.parametrize("verb", ["create", "update", "delete"])
def test_only_deletion_terminates_workers_and_only_this_clusters(ec2, launch, verb):
    running, stopped, strangers = launch("ours"), launch("ours"), launch("ours-2")
    ec2.stop_instances(InstanceIds=[stopped])
    send("workers", verb, token_parameter="/absent")
    assert set(alive(ec2)) == (set() if verb == "delete" else {running, stopped})
    assert set(alive(ec2, "ours-2")) == {strangers}


def test_suspending_terminates_the_head_and_its_workers_and_keeps_the_token(ec2, head, launch):
    ssm = boto3.client("ssm")
    ssm.put_parameter(Name="/pulumi-ray/ours/token", Value="same", Type="SecureString")
    _worker, stranger = launch("ours"), launch("ours-2")
    send("suspend", "create")
    assert (alive(ec2), set(alive(ec2, "ours-2"))) == ({}, {stranger})
    assert ssm.get_parameter(Name="/pulumi-ray/ours/token")


def stored_token(name="/pulumi-ray/ours/token"):
    found = boto3.client("ssm").get_parameter(Name=name, WithDecryption=True)["Parameter"]
    assert found["Type"] == "SecureString"
    return found["Value"]


def test_each_cluster_gets_a_token_of_its_own_which_the_answer_does_not_hold():
    answers = [
        lifecycle.handler({"action": "edit", "generate_token": name}, Context())
        for name in ("/a", "/b")
    ]
    tokens = {stored_token("/a"), stored_token("/b")}
    assert [len(token) for token in tokens] == [64, 64]
    assert not any(token in json.dumps(answers) for token in tokens)


def test_a_token_that_a_running_head_has_is_kept_until_destroy():
    ssm, name = boto3.client("ssm"), "/pulumi-ray/ours/token"
    ssm.put_parameter(Name=name, Value="from an earlier release", Type="SecureString")
    send("edit", "create", generate_token=name)
    assert stored_token() == "from an earlier release"
    send("workers", "delete", token_parameter=name)
    assert ssm.describe_parameters()["Parameters"] == []


def test_a_generated_token_that_the_settings_name_outlives_destroy():
    name = "/pulumi-ray/ours/token"
    send("edit", "create", generate_token=name)
    send("workers", "delete", token_parameter=name, named_token=name)
    assert stored_token()


class TestSubnet:
    @pytest.fixture(autouse=True)
    def _workers(self, ec2, launch):
        self.subnet, other, *_ = (
            subnet["SubnetId"] for subnet in ec2.describe_subnets()["Subnets"]
        )
        self.inside, self.outside = (
            launch("ours", SubnetId=subnet) for subnet in (self.subnet, other)
        )

    def closed(self):
        return [
            entry["Key"]
            for entry in boto3.client("s3").list_objects(Bucket="ours").get("Contents", [])
        ]

    def test_a_head_is_left_to_drain_it(self, ec2, head):
        with pytest.raises(TimeoutError):
            send("subnet", "delete", subnet=self.subnet)
        assert alive(ec2) == {head: False, self.inside: True, self.outside: False}
        assert self.closed() == [f"closed/{self.subnet}"]
        send("subnet", "create", subnet=self.subnet)
        assert self.closed() == []

    def test_a_cluster_that_goes_on_to_name_it_as_existing_keeps_its_workers(self, ec2):
        send("workers", "update", owns_subnets=False)
        send("subnet", "delete", subnet=self.subnet)
        assert alive(ec2) == {self.inside: False, self.outside: False}
        send("subnet", "create", subnet=self.subnet)
        assert self.closed() == []

    def test_a_head_that_does_not_drain_it_is_overruled(self, ec2, head):
        send("subnet", "delete", Context(seconds=200), subnet=self.subnet)
        assert set(alive(ec2)) == {head, self.outside}

    def test_with_no_head_its_workers_are_terminated_at_once(self, ec2):
        send("subnet", "delete", subnet=self.subnet)
        assert set(alive(ec2)) == {self.outside}


def test_the_archive_has_all_that_the_handler_needs_and_takes_the_daily_event(tmp_path):
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        for name, text in remote.lifecycle_archive().items():
            archive.writestr(name, text)
    script = "import sys; sys.path.insert(0, 'code.zip'); sys.modules['pulumi_ray'] = None\n"
    script += "import lifecycle; print(lifecycle.handler({}, None))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path) == b"{}\n"
