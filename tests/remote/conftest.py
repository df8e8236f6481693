"""moto in this process, made quick enough to start anew for each test, and a head on it."""

import functools
import os
from http.server import HTTPServer

import boto3
import pytest
import yaml
from moto import mock_aws

from pulumi_ray.remote.head import cluster_yaml
from sandbox.web import serving
from tests.remote.head import PROGRAMS, Head, Ray

# Creating clients took a quarter of these tests' time. moto resets its backends, not its clients.
shared_client = functools.cache(boto3.client)


@pytest.fixture
def aws(monkeypatch):
    monkeypatch.setattr(boto3, "client", lambda *args, config=None: shared_client(*args))
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
    with mock_aws(config={"core": {"reset_boto3_session": False}}):
        yield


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
    monkeypatch.setattr(yaml, "SafeLoader", yaml.CSafeLoader)  # ten times as fast
    # An interactive shell would take the terminal that the tests run in.
    monkeypatch.setattr("pulumi_ray.remote.head.agent.in_shell", lambda c: ["bash", "-c", c])
    with serving(HTTPServer(("127.0.0.1", 0), Ray)) as ray:
        ray.statuses, ray.nodes = {}, []
        yield Head(tmp_path, ray)


@pytest.fixture
def ready(head):
    head.agent.set_up()
    return head


@pytest.fixture
def launch(aws):
    """Launches an instance of a cluster, and returns its id."""

    def launch(cluster, kind="worker", group="cpu", **parameters):
        tags = {"ray-cluster-name": cluster, "ray-node-type": kind, "ray-user-node-type": group}
        listed = [{"Key": key, "Value": value} for key, value in tags.items()]
        launched = boto3.client("ec2").run_instances(
            ImageId="ami-12c6146b",
            MinCount=1,
            MaxCount=1,
            TagSpecifications=[{"ResourceType": "instance", "Tags": listed}],
            **parameters,
        )
        return launched["Instances"][0]["InstanceId"]

    return launch
