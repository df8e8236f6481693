"""A launcher's file is imported, deployed by `pulumi up`, and really boots."""

import shlex

import pytest

from tests.e2e.booted import Deployment
from tests.e2e.conftest import sandbox_or_skip
from tests.support import imported

pytestmark = [pytest.mark.boots, pytest.mark.slow]

# As it stands, the first start command stops the head's Ray.
LAUNCHER = """
cluster_name: train
max_workers: 1
provider: {type: aws, region: eu-west-1}
head_node_type: control
available_node_types:
  control:
    resources: {CPU: 0}
    node_config: {InstanceType: m6i.large, SubnetIds: &subnets [SUBNET]}
  compute:
    min_workers: 1
    resources: {}
    node_config: {InstanceType: c6i.large, SubnetIds: *subnets}
initialization_commands: [echo first > ~/proof]
setup_commands:
- python3 -m pip install --no-index "ray[default]==2.61.0" boto3
- echo "$USER" '$USER' >> ~/proof
- echo third >> ~/proof
worker_setup_commands: [echo worker >> ~/proof]
head_start_ray_commands:
- nohup sh -c 'sleep 15; ray stop' > stop.log 2>&1 &
- ray start --head --port=7000 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
- ray stop
- GREETING='good day' ray start --address=$RAY_HEAD_IP:7000
"""
TASK = """
import os, pathlib, ray
read = lambda: (os.environ["GREETING"], pathlib.Path("~/proof").expanduser().read_text().split())
ray.init(log_to_driver=False)
print(ray.get(ray.remote(num_cpus=1)(read).remote(), timeout=100))
"""


def test_an_imported_launcher_file_runs_its_setup_and_a_task():
    with sandbox_or_skip(kubernetes=False, boot=True) as sandbox:
        ec2 = sandbox.aws("ec2")
        vpc = ec2.create_vpc(CidrBlock="10.40.0.0/16")["Vpc"]["VpcId"]
        subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.40.0.0/20")["Subnet"]["SubnetId"]
        result = imported(LAUNCHER.replace("SUBNET", subnet))
        assert result.status == 0, result.err
        cluster = Deployment(sandbox, "imported", result.settings).up()
        seen = cluster.run(f"python3 -c {shlex.quote(TASK)}")
        assert "('good day', ['first', 'ubuntu', '$USER', 'third', 'worker'])" in seen
