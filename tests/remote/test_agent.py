"""The head's agent, with moto for AWS, scripts for systemd, and a web server for Ray's health."""

import hashlib
import json
import os
import subprocess
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import patch

import boto3
import pytest
import yaml

from pulumi_ray import remote
from pulumi_ray.remote.head import cluster_yaml, services
from pulumi_ray.remote.head.agent import Agent
from pulumi_ray.remote.head.host import Host
from pulumi_ray.remote.head.status import StepFailed
from pulumi_ray.render.ec2.policies import AGENT
from tests.support import DATA, KNOWN, changed, example, render, written_files

CLUSTER = KNOWN.cluster_name
RENDERED = yaml.safe_load(render(example({"kubernetes": None}), KNOWN)["ec2/train/cluster.yaml"])
VALIDATE = cluster_yaml.validate
PROGRAMS = {
    "sudo": 'exec "$@"',
    "systemctl": 'if [ "$1" = show ]; then echo 0; else echo "$@" >>~/systemctl.log; fi',
    "journalctl": "echo 'the end of its log'",
    "ssh-keygen": 'for key; do :; done; echo "ssh-ed25519 AAAA" >"$key.pub"',
}


class Ray(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(self.server.statuses.get(self.path, 200))
        self.end_headers()

    def log_message(self, *_):
        pass


class Head:
    def __init__(self, home, ray):
        self.ray, self.s3 = ray, boto3.client("s3", "us-east-1")
        settings = RENDERED["metadata"]["boot_settings"]
        yaml_file = home / "cluster.yaml"
        self.host = Host("i-1", CLUSTER, "us-east-1", "127.0.0.1", settings, "", home, yaml_file)
        self.s3.create_bucket(Bucket=CLUSTER)
        self.publish()
        self.agent = Agent(self.host)

    def publish(self, changes=(), checksum=None):
        own = {
            f"metadata.health.{part}.port": self.ray.server_port
            for part in RENDERED["metadata"]["health"]
        }
        own |= {
            "head_setup_commands": [],
            "metadata.probes": {"failure_threshold": 2, "startup_seconds": 0},
        }
        content = yaml.safe_dump(changed(RENDERED, own | dict(changes))).encode()
        self.sha256 = hashlib.sha256(content).hexdigest()
        metadata = {"sha256": checksum or self.sha256}
        self.s3.put_object(Bucket=CLUSTER, Key="cluster.yaml", Body=content, Metadata=metadata)

    @property
    def status(self):
        return json.load(self.s3.get_object(Bucket=CLUSTER, Key="status.json")["Body"])

    def read(self, name):
        file = self.host.home / name
        return file.read_text() if file.exists() else ""

    @property
    def systemctl(self):
        return self.read("systemctl.log").splitlines()


@pytest.fixture
def head(aws, tmp_path, monkeypatch):
    (tmp_path / ".ray").mkdir()
    (tmp_path / ".bashrc").touch()
    for name, script in PROGRAMS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(cluster_yaml, "validate", lambda _: None)  # Ray takes seconds to import
    # An interactive shell would take the terminal that the tests run in.
    monkeypatch.setattr("pulumi_ray.remote.head.agent.in_shell", lambda c: ["bash", "-c", c])
    with HTTPServer(("127.0.0.1", 0), Ray) as ray:
        ray.statuses = {}
        threading.Thread(target=ray.serve_forever, args=[0.01]).start()
        try:
            yield Head(tmp_path, ray)
        finally:
            ray.shutdown()


@pytest.fixture
def ready(head):
    head.agent.set_up()
    return head


def test_a_first_boot_starts_ray_with_a_key_and_a_token_and_says_so(ready):
    assert ready.systemctl == ["start ray-node.service ray-autoscaler.service"]
    assert (ready.status["state"], ready.status["sha256"]) == ("ready", ready.sha256)
    for_ray = yaml.safe_load(ready.read("ray_bootstrap_config.yaml"))
    worker = yaml.safe_load(for_ray["available_node_types"]["cpu"]["node_config"]["UserData"])
    assert worker["ssh_authorized_keys"] == ["ssh-ed25519 AAAA"]
    assert "watchdog.sh 127.0.0.1 61379 1200" in worker["write_files"][1]["content"]
    name = RENDERED["metadata"]["token"]["parameter"]
    stored = ready.host.client("ssm").get_parameter(Name=name, WithDecryption=True)
    assert ready.read(".ray/auth_token") == stored["Parameter"]["Value"]
    assert (ready.host.ray_home / "auth_token").stat().st_mode & 0o777 == 0o600


def test_a_failed_command_is_reported_and_setup_goes_on_from_it(head):
    commands = ["echo ran >>~/first", "echo no luck; test -e ~/mended"]
    head.publish({"head_setup_commands": commands})
    with pytest.raises(StepFailed):
        head.agent.set_up()
    assert (head.status["state"], head.status["detail"]) == ("failed", "no luck\nexit status 1")
    assert not head.systemctl
    (head.host.home / "mended").touch()
    head.agent.set_up()
    assert (head.status["state"], head.read("first")) == ("ready", "ran\n")


def test_only_a_first_boot_ends_the_previous_heads_workers(head):
    ec2 = head.host.client("ec2")

    def launch(cluster):
        tags = {"ray-cluster-name": cluster, "ray-node-type": "worker"}
        listed = [{"Key": key, "Value": value} for key, value in tags.items()]
        specifications = [{"ResourceType": "instance", "Tags": listed}]
        ec2.run_instances(
            ImageId="ami-12c6146b", MinCount=1, MaxCount=1, TagSpecifications=specifications
        )

    launch(CLUSTER)
    launch("another")
    head.agent.set_up()
    token = head.read(".ray/auth_token")
    launch(CLUSTER)
    Agent(head.host).set_up()  # as after a reboot
    found = ec2.describe_instances()["Reservations"]
    assert [each["Instances"][0]["State"]["Name"] for each in found] == [
        "terminated",
        "running",
        "running",
    ]
    assert head.read(".ray/auth_token") == token


def test_an_edit_restarts_the_autoscaler_alone_and_once(ready):
    ready.publish({"max_workers": 99})
    ready.agent.follow_edits()
    ready.agent.follow_edits()
    assert ready.systemctl[1:] == ["restart ray-autoscaler.service"]
    assert "max_workers: 99" in ready.read("ray_bootstrap_config.yaml")
    assert (ready.status["state"], ready.status["sha256"]) == ("ready", ready.sha256)


@pytest.mark.parametrize(
    ("changes", "checksum"),
    [({"metadata.boot_settings": "the next head's"}, None), ({}, "wrong")],
    ids=["successor", "checksum"],
)
def test_a_yaml_that_is_not_this_heads_is_left_alone(ready, changes, checksum):
    ready.publish({"max_workers": 99, **changes}, checksum)
    ready.agent.follow_edits()
    assert ready.systemctl[1:] == []
    assert "max_workers: 99" not in ready.read("cluster.yaml")


def test_an_edit_that_ray_refuses_is_reported_and_not_applied(ready, monkeypatch):
    monkeypatch.setattr(cluster_yaml, "validate", VALIDATE)
    ready.publish({"no_such_key": 1})
    with pytest.raises(StepFailed):
        ready.agent.follow_edits()
    assert ready.status["state"] == "failed"
    assert "no_such_key" in ready.status["detail"]
    assert "no_such_key" not in ready.read("ray_bootstrap_config.yaml")


def test_a_reboot_with_the_bucket_out_of_reach_uses_the_last_yaml(ready):
    ready.s3.delete_object(Bucket=CLUSTER, Key="cluster.yaml")
    Agent(ready.host).set_up()
    assert len(ready.systemctl) == 2


@pytest.mark.parametrize(
    ("path", "unit"), [("/api/gcs_healthz", "ray-node"), ("/metrics", "ray-autoscaler")]
)
def test_what_hangs_is_restarted_at_the_threshold(ready, path, unit):
    for status in (503, 200, 503):
        ready.ray.statuses[path] = status
        ready.agent.check_health()
    assert ready.systemctl[1:] == []
    with pytest.raises(StepFailed):  # since it stays down
        ready.agent.check_health()
    assert ready.systemctl[1:] == [f"restart {unit}.service"]
    assert ready.status["detail"] == f"{unit}.service does not come up:\nthe end of its log\n"


def test_metrics_that_want_the_token_are_alive(ready):
    ready.ray.statuses["/metrics"] = 401
    for _ in range(3):
        ready.agent.check_health()
    assert ready.systemctl[1:] == []


def test_the_autoscaler_is_told_where_gcs_is_and_which_node_it_is_on(ready, monkeypatch):
    started = []
    monkeypatch.chdir(ready.host.home)
    monkeypatch.setattr(os, "execv", lambda _, argv: started.extend(argv))
    with patch.dict(os.environ):
        services.become(ready.host, "autoscaler")
        assert os.environ["RAY_CLOUD_INSTANCE_ID"] == "i-1"
    assert {"ray.autoscaler.v2.monitor", "--gcs-address=127.0.0.1:61379"} <= set(started)


def test_a_head_that_the_first_release_booted_can_run_the_archive(tmp_path):
    """At each boot it fetches the agent and runs it, by the scripts in its first user data."""
    state = json.loads((DATA / "state/0.1.0/state.json").read_text())
    head = next(each for each in state if each["type"] == "aws:ec2/instance:Instance")
    files = written_files(head["inputs"]["userData"])
    assert f'"$BOOT_BUCKET" {AGENT} /etc/ray/{AGENT}' in files["/etc/ray/boot.sh"]
    assert f'exec python3 /etc/ray/{AGENT} "$@"' in files["/etc/ray/boot.sh"]

    with zipfile.ZipFile(tmp_path / AGENT, "w") as archive:
        for name, text in remote.agent_archive().items():
            archive.writestr(name, text)
    start = "echo $RAY_CLOUD_INSTANCE_ID $RAY_NODE_TYPE_NAME"
    config = yaml.safe_dump(RENDERED | {"head_start_ray_commands": [start]})
    # Only the two files that lie outside the home folder are made up.
    runner = f"""
import pathlib, runpy, sys
pathlib.Path.read_text = lambda self: "i-1\\n"
pathlib.Path.read_bytes = lambda self: {config!r}.encode()
sys.argv, sys.modules["pulumi_ray"] = ["{AGENT}", "node"], None
runpy.run_path("{AGENT}", run_name="__main__")
"""
    command = ["bash", "-c", files["/etc/ray/boot.env"] + '"$0" -c "$1"', sys.executable, runner]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "i-1 head\n"
