"""Records the AWS calls of deploying, editing and destroying every kind of resource."""

import json
from typing import NamedTuple

from sandbox.aws.calls import Call
from tests.support import ROOT, changed, config

TRAIN = "ec2.clusters.train"
MANAGED = "arn:aws:iam::aws:policy/"
OWN_PROFILE = "mine"
BOUNDARY_ARN = "arn:aws:iam::123456789012:policy/pulumi-ray-boundary"
READ, WRITE, BOUNDARY = (
    json.loads((ROOT / f"docs/policies/{name}.json").read_text())
    for name in ("read", "write", "boundary")
)
PROGRAM = """
import pulumi

from pulumi_ray import Ec2RayCluster, RayEnvironment

RayEnvironment.from_config()
Ec2RayCluster("ray-guest", **pulumi.Config().require_object("guest"))
"""
FIRST = {
    "ray_version": "2.61.0",
    "roles": {"permissions_boundary": BOUNDARY_ARN},
    "tags": {"team": "ml"},
    "network": {"zones": 3, "nat": "single", "flow_logs": True},
    "allow": {"dashboard": ["10.8.0.0/16"]},
    "ec2": {
        "clusters": {
            "train": {
                "iam": {"policy_arns": [f"{MANAGED}AmazonS3ReadOnlyAccess"]},
                "logs": {"retention_days": 30},
                "files": {"/opt/app": str(ROOT / "stacks/app")},
                "workers": {"fabric": {"instance_type": "p4d.24xlarge", "max": 2, "efa": True}},
            }
        }
    },
}
EDITS = {
    "tags": {"team": "vision"},
    "allow.dashboard": ["10.8.0.0/16", "10.9.0.0/16"],
    "network.zones": 2,
    f"{TRAIN}.logs.retention_days": 7,
    f"{TRAIN}.files": {"/opt/app": str(ROOT / "stacks/app/train.py")},
    "network.nat": "per_zone",
    f"{TRAIN}.iam.policy_arns": [f"{MANAGED}CloudWatchAgentServerPolicy"],
}


class RecordedCalls(NamedTuple):
    reads: list[Call]  # of a preview with a refresh
    calls: list[Call]  # of up, an edit and destroy
    lambda_calls: list[Call]  # those that the clusters' functions made meanwhile


def record_calls(sandbox) -> RecordedCalls:
    def calls_of(command, *args):
        before = len(sandbox.calls("sandbox"))
        command(*args)
        return sandbox.calls("sandbox")[before:]

    guest, group = _guest(sandbox)
    default_tags = {"aws:defaultTags": {"tags": {"dropped": "soon"}}}
    stack = sandbox.stack("deployer", config(FIRST) | default_tags | {"guest": guest}, PROGRAM)
    calls = calls_of(stack.up)

    # The new port replaces this head, which has no network to wait for.
    guest |= {"security_group_ids": [group], "ports": {"dashboard": 8266}}
    stack.configure(config(changed(FIRST, EDITS)) | {"guest": guest})
    reads = calls_of(stack.preview, "--refresh")
    calls += calls_of(stack.up)

    s3 = sandbox.aws("s3")
    for bucket in s3.list_buckets()["Buckets"]:  # as a head would
        s3.put_object(Bucket=bucket["Name"], Key="left-by-the-head", Body=b"")
    functions = sandbox.aws("lambda").list_functions()["Functions"]
    calls += calls_of(stack.destroy)
    of_functions = [
        call for function in functions for call in sandbox.calls(function["FunctionName"])
    ]
    return RecordedCalls(reads, calls, of_functions)


def _guest(sandbox):
    """A cluster's settings with a subnet, an image and a profile that exist, and a spare group."""
    ec2, iam = sandbox.aws("ec2"), sandbox.aws("iam")
    vpc = ec2.create_vpc(CidrBlock="10.1.0.0/16")["Vpc"]["VpcId"]
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.1.0.0/24")["Subnet"]["SubnetId"]
    group = ec2.create_security_group(GroupName="vpn", Description="vpn", VpcId=vpc)["GroupId"]
    x86 = [{"Name": "architecture", "Values": ["x86_64"]}]
    iam.create_policy(PolicyName="pulumi-ray-boundary", PolicyDocument=json.dumps(BOUNDARY))
    iam.create_role(
        RoleName=OWN_PROFILE, AssumeRolePolicyDocument="{}", PermissionsBoundary=BOUNDARY_ARN
    )
    iam.create_instance_profile(InstanceProfileName=OWN_PROFILE)
    iam.add_role_to_instance_profile(InstanceProfileName=OWN_PROFILE, RoleName=OWN_PROFILE)
    settings = {
        "ray_version": "2.61.0",
        "roles": {"permissions_boundary": BOUNDARY_ARN},
        "network": {"existing": {"subnet_ids": [subnet]}},
        "image": ec2.describe_images(Filters=x86)["Images"][0]["ImageId"],
        "head": {"instance_type": "t3.xlarge"},  # the provider reads a burstable type's credits
        "iam": {"head_profile": OWN_PROFILE, "worker_profile": OWN_PROFILE},
    }
    return settings, group
