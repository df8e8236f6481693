"""The sandbox itself behaves as the other tests assume."""

import json
from functools import partial

import pytest
from botocore.exceptions import ClientError

from sandbox import Sandbox

pytestmark = [pytest.mark.slow, pytest.mark.sandbox(kubernetes=False)]

PROGRAM = """
import pulumi
import pulumi_aws as aws

config = pulumi.Config()
bucket = aws.s3.Bucket("files", tags={"own": "1"})
aws.s3.BucketObjectv2("note", bucket=bucket.id, source=pulumi.StringAsset(config.require("text")))
aws.ssm.Parameter("token", type="SecureString", value=pulumi.Output.secret("hunter2"))
aws.cloudwatch.LogGroup("logs", name=config.require("text"))
pulumi.export("bucket", bucket.bucket)
pulumi.export("region", aws.get_region().region)
"""
CONFIG = {
    "aws:region": "eu-west-1",
    "aws:defaultTags": {"tags": {"team": "ml"}},
    "ray:text": "first",
}


def test_a_stack_goes_up_changes_and_comes_down(sandbox: Sandbox) -> None:
    s3 = sandbox.aws("s3")
    stack = sandbox.stack("lifecycle", CONFIG, PROGRAM)
    stack.up()
    outputs = stack.outputs()
    bucket = outputs["bucket"]
    assert outputs["region"] == "eu-west-1"
    assert s3.get_object(Bucket=bucket, Key="note")["Body"].read() == b"first"
    assert {tag["Key"] for tag in s3.get_bucket_tagging(Bucket=bucket)["TagSet"]} == {"own", "team"}
    assert "hunter2" not in json.dumps(stack.state())
    assert stack.changes("--refresh") == []

    stack.configure(CONFIG | {"ray:text": "second"})
    changes = {(step["urn"].rpartition("::")[2], step["op"]) for step in stack.changes()}
    assert changes == {("note", "update"), ("logs", "replace")}

    start = len(sandbox.journal())
    stack.destroy()
    deleted = [entry["urn"].rpartition("::")[2] for entry in sandbox.journal()[start:]]
    assert deleted.index("note") < deleted.index("files")
    assert bucket not in {entry["Name"] for entry in s3.list_buckets()["Buckets"]}


def test_moto_refuses_what_aws_refuses(sandbox: Sandbox) -> None:
    ec2 = sandbox.aws("ec2", "eu-north-1")
    group = ec2.create_security_group(GroupName="busy", Description="busy")["GroupId"]
    image = ec2.describe_images(Owners=["099720109477"])["Images"][0]["ImageId"]
    launch = {"ImageId": image, "MinCount": 1, "MaxCount": 1, "SecurityGroupIds": [group]}
    with pytest.raises(ClientError, match="limited to 16384 bytes"):
        ec2.run_instances(**launch, UserData="x" * 16385)
    instance = ec2.run_instances(**launch, UserData="x" * 16384)["Instances"][0]["InstanceId"]
    with pytest.raises(ClientError, match="DependencyViolation"):
        ec2.delete_security_group(GroupId=group)
    ec2.terminate_instances(InstanceIds=[instance])
    ec2.delete_security_group(GroupId=group)


def test_moto_deletes_nothing_that_an_instance_is_in(sandbox: Sandbox) -> None:
    ec2 = sandbox.aws("ec2", "eu-north-1")
    vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.0.0.0/24")["Subnet"]["SubnetId"]
    ec2.create_placement_group(GroupName="near", Strategy="cluster")
    image = ec2.describe_images(Owners=["099720109477"])["Images"][0]["ImageId"]
    launch = {"ImageId": image, "SubnetId": subnet, "Placement": {"GroupName": "near"}}
    instance = ec2.run_instances(**launch, MinCount=1, MaxCount=1)["Instances"][0]["InstanceId"]
    deletions = [
        partial(ec2.delete_placement_group, GroupName="near"),
        partial(ec2.delete_subnet, SubnetId=subnet),
        partial(ec2.delete_vpc, VpcId=vpc),
    ]
    for delete in deletions:
        with pytest.raises(ClientError, match=r"InUse|DependencyViolation"):
            delete()
    ec2.terminate_instances(InstanceIds=[instance])
    for delete in deletions:
        delete()


@pytest.mark.parametrize(
    ("service", "operation", "params"),
    [
        ("ec2", "create_security_group", {"GroupName": "once", "Description": "once"}),
        ("iam", "create_instance_profile", {"InstanceProfileName": "once"}),
        ("ssm", "put_parameter", {"Name": "once", "Value": "once", "Type": "String"}),
        ("s3", "delete_bucket", {"Bucket": "once"}),
    ],
)
def test_a_call_that_is_sent_again_is_served_once(sandbox, service, operation, params):
    def as_one_call(request, **_):
        request.headers["amz-sdk-invocation-id"] = operation

    client = sandbox.aws(service, "us-east-1")
    if service == "s3":
        client.create_bucket(**params)
    call = partial(getattr(client, operation), **params)

    client.meta.events.register("before-send", as_one_call)
    first, again = (call() | {"ResponseMetadata": None} for _ in range(2))
    assert first == again

    client.meta.events.unregister("before-send", as_one_call)
    with pytest.raises(ClientError, match=r"Duplicate|AlreadyExists|NoSuchBucket"):
        call()
