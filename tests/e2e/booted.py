"""An EC2 cluster that is deployed by `pulumi up`, and whose instances really boot."""

import base64
import json
import re
import shlex

from pulumi_ray.remote.shared import fleet
from pulumi_ray.remote.shared.bucket import STATUS
from sandbox.cluster import BootedCluster
from sandbox.processes import wait_until
from tests.e2e.editable import EditableStack
from tests.support import CUSTOM_PORTS

TRAIN = "ec2.clusters.train"
COMMAND = (
    r"""printf '%s|' "$USER" `echo "t'ick"` '$RAY_HEAD_IP' "${GREETING}" $((6*7))! > ~/proof # é"""
)
GREETING = 'it\'s `$HOME`\n"{{ x }}"'


class Deployment(EditableStack, BootedCluster):
    def __init__(self, sandbox, name, settings=None):
        stack, region = sandbox.stack(name, {}), {"aws:region": "eu-west-1"}
        EditableStack.__init__(self, stack, settings or _settings(sandbox), "", region)
        BootedCluster.__init__(self, sandbox, None)

    def up(self, changes=()):
        self.output = super().up(changes)
        self.outputs = self.stack.outputs()["ec2"]["clusters"]["train"]
        self.name = self.outputs["cluster_name"]
        return self

    def pid(self, pattern):
        return self.run(f"pgrep -of {shlex.quote(pattern)} || true")

    def nodes(self):
        # Ray would otherwise print the autoscaler's events among the script's own lines.
        script = (
            "import ray; ray.init(log_to_driver=False); "
            "print('alive:', sum(node['Alive'] for node in ray.nodes()))"
        )
        return int(re.search(r"alive: (\d+)", self.run(f"python3 -c {shlex.quote(script)}"))[1])

    def workers(self):
        """The ids of each group's instances."""
        groups = {}
        for instance in self.instances("worker", "pending running stopping stopped"):
            groups.setdefault(fleet.group_of(instance), set()).add(instance["InstanceId"])
        return groups

    def sizes(self):
        return {group: len(ids) for group, ids in self.workers().items()}

    def report(self):
        return json.load(self.sandbox.aws("s3").get_object(Bucket=self.name, Key=STATUS)["Body"])

    def start_job(self, name, script, *flags):
        command = ["ray", "job", "submit", "--no-wait", "--submission-id", name, *flags]
        self.run(shlex.join([*command, "--", "python3", "-c", script]))
        wait_until(lambda: self.is_running(name), f"the job {name} to start", 240)

    def is_running(self, job):
        return "RUNNING" in self.run(f"ray job status {job}")


GCS, AUTOSCALER = "/[g]cs_server ", "[a]gent.py autoscaler"


HEAD = {"instance_type": "m6i.large", "start_params": {"num-cpus": 0}}
FOR_EVER = "import time; time.sleep(10**6)"


def in_two_zones(**workers):
    """The settings of a cluster in a VPC of its own. Instances here need no NAT."""
    network = {"zones": ["eu-west-1a", "eu-west-1b"], "nat": "none"}
    cluster = {"head": HEAD, "workers": workers}
    return {"ray_version": "2.61.0", "network": network, "ec2": {"clusters": {"train": cluster}}}


def user_data(cluster, instance):
    response = cluster.sandbox.aws("ec2").describe_instance_attribute(
        InstanceId=instance, Attribute="userData"
    )
    return base64.b64decode(response["UserData"]["Value"]).decode()


def _settings(sandbox):
    ec2 = sandbox.aws("ec2")
    vpc = ec2.create_vpc(CidrBlock="10.40.0.0/16")["Vpc"]["VpcId"]
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.40.0.0/20")["Subnet"]["SubnetId"]
    cluster = {
        "head": HEAD,
        "workers": {"cpu": {"instance_type": "c6i.large", "min": 1, "max": 1}},
        "setup_commands": [COMMAND],
        "env": {"GREETING": GREETING},
    }
    return {
        "ports": CUSTOM_PORTS,
        "probes": {"period_seconds": 3, "failure_threshold": 4},
        "allow": {"dashboard": ["10.8.0.0/16"]},
        "tags": {"team": "ml"},
        "network": {"existing": {"vpc_id": vpc, "subnet_ids": [subnet]}},
        "ec2": {"clusters": {"train": cluster}},
    }


def assert_runs_work(cluster):
    worker = cluster.task()["InstanceId"]
    versions = "ray --version; python3 --version"
    assert cluster.settings["ray_version"] in cluster.run(versions)
    assert cluster.sandbox.hosts.run(worker, versions).stdout.strip() == cluster.run(versions)
    address = cluster.outputs["dashboard_url"]
    job = f"ray job submit --address {address} --entrypoint-num-cpus 1 -- echo hello"
    assert "succeeded" in cluster.run(job)
