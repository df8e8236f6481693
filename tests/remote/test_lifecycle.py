"""The Lambda's handler, against moto in this process."""

import json

import boto3
import pytest

from pulumi_ray.remote.lifecycle import lifecycle


class Context:
    """Time runs out after a few polls."""

    polls = 3

    def get_remaining_time_in_millis(self):
        self.polls -= 1
        return 60_000 if self.polls >= 0 else 0


@pytest.fixture(autouse=True)
def ec2(aws, monkeypatch):
    monkeypatch.setattr(lifecycle, "POLL_SECONDS", 0)
    boto3.client("s3").create_bucket(Bucket="ours")
    return boto3.client("ec2")


def launch(ec2, cluster):
    tags = [{"ResourceType": "instance", "Tags": [{"Key": "ray-cluster-name", "Value": cluster}]}]
    launched = ec2.run_instances(
        ImageId="ami-12c6146b", MinCount=1, MaxCount=1, TagSpecifications=tags
    )
    return launched["Instances"][0]["InstanceId"]


def wait(head, **status):
    body = json.dumps({"instance": head, "sha256": "new", "step": "", "detail": "", **status})
    boto3.client("s3").put_object(Bucket="ours", Key="status.json", Body=body)
    return lifecycle.handler(
        {"action": "ready", "cluster": "ours", "head": head, "sha256": "new"}, Context()
    )


def test_ready(ec2):
    assert wait(launch(ec2, "ours"), state="ready") == {}


@pytest.mark.parametrize(
    ("status", "words"),
    [
        ({"state": "ready", "instance": "i-previous"}, "has not reported yet"),
        ({"state": "ready", "sha256": "old"}, "not picked up the current cluster YAML"),
        ({"state": "failed", "sha256": "old"}, "not picked up the current cluster YAML"),
        ({"state": "working", "step": "run 'make'"}, "at the step: run 'make'"),
        ({"state": "failed", "step": "run 'make'", "detail": "no rule"}, "run 'make'\nno rule"),
    ],
)
def test_not_ready(ec2, status, words):
    with pytest.raises(lifecycle.HeadNotReady, match=words):
        wait(launch(ec2, "ours"), **status)


def test_a_stopped_head_is_not_ready_whatever_it_last_said(ec2):
    head = launch(ec2, "ours")
    ec2.stop_instances(InstanceIds=[head])
    with pytest.raises(lifecycle.HeadNotReady, match="is stopped"):
        wait(head, state="ready")


@pytest.mark.parametrize("action", ["create", "update", "delete"])
def test_only_deletion_ends_workers_and_only_this_clusters(ec2, action):
    running, stopped, strangers = launch(ec2, "ours"), launch(ec2, "ours"), launch(ec2, "ours-2")
    ec2.stop_instances(InstanceIds=[stopped])
    event = {
        "action": "workers",
        "cluster": "ours",
        "token_parameter": "/absent",
        "tf": {"action": action},
    }
    lifecycle.handler(event, Context())
    alive = ec2.describe_instances(
        Filters=[{"Name": "instance-state-name", "Values": lifecycle.ALIVE}]
    )
    left = {each["Instances"][0]["InstanceId"] for each in alive["Reservations"]}
    assert left == ({strangers} if action == "delete" else {running, stopped, strangers})
