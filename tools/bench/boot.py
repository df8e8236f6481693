"""The time to the first task on a worker, beside `ray up` on the same image and network."""

import shlex
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import yaml

from sandbox import Sandbox
from sandbox.cluster import BootedCluster
from sandbox.processes import wait_until
from tools.bench import Ratio

_RUNS = 3
_TYPE = "c6i.large"
_USER = {"user": {"name": "ubuntu"}}


def measure() -> Iterator[Ratio]:
    runs = [_time_both() for _ in range(_RUNS)]
    whole, from_launch, theirs = map(statistics.median, zip(*runs, strict=True))
    yield Ratio("First task, from the head's launch / `ray up`", from_launch, theirs, None)
    yield Ratio("First task, from the start of `pulumi up` / `ray up`", whole, theirs, 0.6)


def _time_both() -> tuple[float, float, float]:
    with Sandbox(kubernetes=False, boot=True) as sandbox:
        ec2 = sandbox.aws("ec2")
        vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.0.0/20")["Subnet"]["SubnetId"]
        return *_time_pulumi_up(sandbox, vpc, subnet), _time_ray_up(sandbox, vpc, subnet)


def _await_first_task(cluster: BootedCluster) -> float:
    """Returns the time at which a task ran. It waits for a worker first, to spare the CPU."""
    while not cluster.instances("worker"):
        time.sleep(0.5)
    cluster.task()
    return time.monotonic()


def _time_pulumi_up(sandbox: Sandbox, vpc: str, subnet: str) -> tuple[float, float]:
    cluster = {
        "head": {"instance_type": _TYPE, "start_params": {"num-cpus": 0}},
        "workers": {"cpu": {"instance_type": _TYPE, "min": 1}},
    }
    settings = {
        "ray_version": "2.61.0",
        "auth": "none",
        "network": {"existing": {"vpc_id": vpc, "subnet_ids": [subnet]}},
        "ec2": {"clusters": {"bench": cluster}},
    }
    stack = sandbox.stack("bench", {"aws:region": "eu-west-1", "ray:environment": settings})
    booted = BootedCluster(sandbox, "ray-bench-*")
    with ThreadPoolExecutor() as pool:
        started, up = time.monotonic(), pool.submit(stack.up)
        wait_until(lambda: booted.instances("head") or up.done(), "the head", 300)
        launched, done = time.monotonic(), _await_first_task(booted)
        up.result()
    stack.destroy()
    return done - started, done - launched


def _time_ray_up(sandbox: Sandbox, vpc: str, subnet: str) -> float:
    ec2 = sandbox.aws("ec2")
    group = ec2.create_security_group(GroupName="open", Description="open", VpcId=vpc)["GroupId"]
    everything = {"IpProtocol": "-1", "IpRanges": [{"CidrIp": "10.0.0.0/16"}]}
    ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=[everything])
    image = ec2.describe_images(Filters=[{"Name": "name", "Values": ["*amd64*"]}])["Images"][0]
    launch = {"ImageId": image["ImageId"], "InstanceType": _TYPE, "SecurityGroupIds": [group]}
    (laptop,) = ec2.run_instances(
        **launch, SubnetId=subnet, MinCount=1, MaxCount=1, UserData=_cloud_config(_USER)
    )["Instances"]

    def run(command: str) -> str:
        return sandbox.hosts.run(laptop["InstanceId"], command, timeout=600).stdout

    key = run("ssh-keygen -q -t ed25519 -N '' -f ~/key && cat ~/key.pub").strip()
    user_data = _cloud_config({**_USER, "ssh_authorized_keys": [key]})
    launch |= {"SubnetIds": [subnet], "UserData": user_data}
    run(f"printf %s {shlex.quote(yaml.safe_dump(_launcher_config(launch)))} > cluster.yaml")
    started = time.monotonic()
    run("ray up --yes cluster.yaml")
    return _await_first_task(BootedCluster(sandbox, "ray-up")) - started


def _cloud_config(settings: dict[str, Any]) -> str:
    return "#cloud-config\n" + yaml.safe_dump(settings)


def _launcher_config(launch: dict[str, Any]) -> dict[str, Any]:
    """Ray's defaults, but with nothing to install."""
    return {
        "cluster_name": "ray-up",
        "auth_mode": "disabled",
        "provider": {"type": "aws", "region": "eu-west-1", "use_internal_ips": True},
        "auth": {"ssh_user": "ubuntu", "ssh_private_key": "~/key"},
        "head_node_type": "head",
        "available_node_types": {
            "head": {"resources": {"CPU": 0}, "node_config": launch},
            "cpu": {"resources": {}, "node_config": dict(launch), "min_workers": 1},
        },
        "setup_commands": [],
        # `auth_mode` reaches Ray's start commands, but not the driver that asks for the task.
        "head_setup_commands": ["echo export RAY_AUTH_MODE=disabled >> ~/.profile"],
    }
