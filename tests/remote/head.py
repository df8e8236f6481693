"""A head, with moto for AWS, scripts for systemd, and a web server for Ray's health."""

import hashlib
import json
import time

import boto3
import yaml

from pulumi_ray.core.data import without_nulls
from pulumi_ray.remote.head import cluster_yaml, health
from pulumi_ray.remote.head.agent import Agent
from pulumi_ray.remote.head.host import Host
from sandbox.web import QuietHandler
from tests.support import KNOWN, changed, example, render

CLUSTER = KNOWN.cluster_name
RENDERED = yaml.safe_load(render(example({"kubernetes": None}), KNOWN)["ec2/train/cluster.yaml"])
TOKEN = "from-the-lambda"
VALIDATE = cluster_yaml.validate
PROGRAMS = {
    "sudo": '[ "$1" != -E ] || shift; exec "$@"',
    # An autoscaler that is started ends its first round as the file `next-round` says.
    "systemctl": """
        case $1 in
          show) echo 0; exit;;
          is-active) cat ~/ray-state; exit;;
          daemon-reload) exit;;
          *start) cp ~/next-round ~/.ray/rounds.json;;
        esac
        echo "$@" >>~/systemctl.log""",
    "loginctl": 'echo "$@" >>~/loginctl.log',
    "journalctl": "echo 'the end of its log'",
    "ssh-keygen": 'for key; do :; done; echo "ssh-ed25519 AAAA" >"$key.pub"',
}


class Ray(QuietHandler):
    def do_GET(self):
        self.send_response(self.server.statuses.get(self.path, 200))
        self.end_headers()
        if self.path.startswith("/nodes") and self.headers["Authorization"] == f"Bearer {TOKEN}":
            self.wfile.write(json.dumps({"data": {"summary": self.server.nodes}}).encode())


class Head:
    def __init__(self, home, ray):
        self.ray, self.s3 = ray, boto3.client("s3", "us-east-1")
        settings = RENDERED["metadata"]["boot_settings"]
        self.host = Host("i-1", CLUSTER, "us-east-1", "127.0.0.1", settings, "", home, home / "etc")
        self.s3.create_bucket(Bucket=CLUSTER)
        self.s3.put_object(Bucket=CLUSTER, Key="agent.py", Body=b"this agent")
        parameter = RENDERED["metadata"]["token"]["parameter"]
        self.host.client("ssm").put_parameter(Name=parameter, Value=TOKEN, Type="SecureString")
        self.host.agent.parent.mkdir(parents=True)
        self.host.agent.write_bytes(b"this agent")
        self.publish()
        self.end_round()
        self.agent = Agent(self.host)

    def publish(self, changes=(), checksum=None):
        own = {
            f"metadata.health.{process}.port": self.ray.server_port
            for process in RENDERED["metadata"]["health"]
        }
        own |= {
            "head_setup_commands": [],
            "metadata.checks": {"failure_threshold": 2, "startup_seconds": 0},
        }
        config = without_nulls(changed(RENDERED, own | dict(changes)))
        content = yaml.dump(config, Dumper=yaml.CSafeDumper).encode()
        self.sha256 = hashlib.sha256(content).hexdigest()
        metadata = {"sha256": checksum or self.sha256}
        self.s3.put_object(Bucket=CLUSTER, Key="cluster.yaml", Body=content, Metadata=metadata)

    def end_round(self, **outcome):
        health.write_last_round(
            self.host, health.Round(time.time(), worked=True)._replace(**outcome)
        )
        (self.host.home / "next-round").write_text(self.read(".ray/rounds.json"))

    @property
    def status(self):
        return json.load(self.s3.get_object(Bucket=CLUSTER, Key="status.json")["Body"])

    def read(self, name):
        file = self.host.home / name
        return file.read_text() if file.exists() else ""

    @property
    def systemctl(self):
        return self.read("systemctl.log").splitlines()
