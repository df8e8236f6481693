"""What a cluster's settings name is held against the account, which moto stands in for."""

import asyncio
import json
from fnmatch import fnmatch

import boto3
import pulumi
import pulumi_aws as aws
import pytest
from moto import mock_aws
from moto.ecr.responses import ECRResponse

from pulumi_ray import Ec2RayCluster, EksCluster, RayCluster
from pulumi_ray.aws import named
from pulumi_ray.aws.account import Account, AwsError
from pulumi_ray.runtime.reporting import RefusedError
from sandbox.hosts.docker import list_in_ecr
from tests.e2e.deployer import READ
from tests.mocks import ACCOUNT, REGION, Declared, declare, unknown

pytestmark = pytest.mark.slow

ECR = f"{ACCOUNT}.dkr.ecr.{REGION}.amazonaws.com"
ABSENT = "0123456789abcdef0"
POLICY = f"arn:aws:iam::{ACCOUNT}:policy/mine"
TOKEN = {"secret_env": {"TOKEN": {"ssm": "/ml/absent"}}}


def client(service):
    return boto3.client(service, REGION)


@pytest.fixture(scope="module", autouse=True)
def account():
    """The settings that name what the account has."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MOTO_EC2_LOAD_DEFAULT_AMIS", "false")
        caches = json.dumps({"pullThroughCacheRules": [{"ecrRepositoryPrefix": "hub"}]})
        patch.setattr(ECRResponse, "describe_pull_through_cache_rules", lambda _: caches, False)
        with mock_aws():
            ec2 = client("ec2")
            vpc = ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
            subnet = ec2.create_subnet(
                VpcId=vpc, CidrBlock="10.0.0.0/24", AvailabilityZone=f"{REGION}a"
            )["Subnet"]["SubnetId"]
            group = ec2.create_security_group(GroupName="g", Description="g", VpcId=vpc)["GroupId"]
            ec2.create_key_pair(KeyName="mine")
            key = client("kms").create_key()["KeyMetadata"]["KeyId"]
            client("ssm").put_parameter(Name="/ml/hf", Value="hunter2", Type="String")
            client("secretsmanager").create_secret(Name="ml/wandb", SecretString="hunter2")
            client("iam").create_policy(PolicyName="mine", PolicyDocument=json.dumps(READ))
            region = {"LocationConstraint": REGION}
            client("s3").create_bucket(Bucket="data", CreateBucketConfiguration=region)
            volume = client("efs").create_file_system(CreationToken="1")["FileSystemId"]
            client("efs").create_mount_target(FileSystemId=volume, SubnetId=subnet)
            list_in_ecr(client("ecr"), "train:1")
            list_in_ecr(client("ecr"), "train:mac", "arm64")
            yield {
                "network": {"existing": {"vpc_id": vpc, "subnet_ids": [subnet]}},
                "security_group_ids": [group],
                "secret_env": {"A": {"ssm": "/ml/hf"}, "B": {"secrets_manager": "ml/wandb"}},
                "iam": {"policy_arns": [POLICY], "s3_read": ["s3://data/train"]},
                "container": {"image": f"{ECR}/train:1"},
                "volumes": {"v": {"efs": volume, "mount_path": "/mnt/v"}},
                "workers": {"w": launching(KeyName="mine", **encrypted(key))},
            }


@pytest.fixture
def calls(monkeypatch):
    sent, send = [], Account.send

    def record(self, action, region, parameters):
        sent.append(action)
        return send(self, action, region, parameters)

    monkeypatch.setattr(Account, "send", record)
    return sent


def launching(**node_config):
    return {"instance_type": "c6i.large", "max": 2, "node_config": node_config}


def encrypted(key):
    return {"BlockDeviceMappings": [{"DeviceName": "/dev/sda1", "Ebs": {"KmsKeyId": key}}]}


def previewed(sibling=lambda: None, **settings):
    def program():
        Ec2RayCluster("c", ray_version="2.61.0", **settings)
        sibling()

    return declare(program, preview=True, declared=Declared(checks_needs=True))


def refusal(**settings):
    with pytest.raises(RefusedError) as refused:
        previewed(**settings)
    return str(refused.value)


def test_what_is_there_passes_with_one_call_each_that_the_policy_allows(account, calls):
    assert not previewed(**account).warnings
    assert len(calls) == len(set(calls)) == 11
    allowed = {action for statement in READ["Statement"] for action in statement["Action"]}
    for call in {*calls} - {"s3:head_bucket"}:  # whose refusal is an answer too
        service, operation = call.replace("efs", "elasticfilesystem").split(":")
        assert f"{service}:{operation.title().replace('_', '')}" in allowed
    assert not [call for call in calls if fnmatch(call, "s[se]*:get_*")]  # no secret's value


def test_nothing_is_asked_for_what_is_not_set_or_not_known(calls):
    previewed()

    def program():
        Ec2RayCluster("c", ray_version="2.61.0", secret_env={"A": {"ssm": unknown()}})

    declare(program, preview=True, declared=Declared(checks_needs=True))
    assert calls == []


def test_all_that_is_absent_is_refused_at_once(account):
    said = refusal(
        network=account["network"],
        security_group_ids=[f"sg-{ABSENT}"],
        allow={"dashboard": [f"pl-{ABSENT}"]},
        roles={"permissions_boundary": f"{POLICY}-not"},
        token_parameter="/ray/token",
        secret_env={"B": {"secrets_manager": "ml/wand"}},
        container={"image": f"{ECR}/train:2"},
        volumes={"v": {"efs": f"fs-{ABSENT}", "mount_path": "/mnt/v"}},
        workers={
            "w": launching(KeyName="x", **encrypted("alias/x"))
            | {"subnet_ids": [f"subnet-{ABSENT}"]}
        },
    )
    for words in (
        "security_group_ids: AWS has no security group",
        "allow.dashboard: AWS has no prefix list",
        "roles.permissions_boundary: AWS has no policy",
        "token_parameter: AWS has no SSM parameter /ray/token",
        "secret_env.B.secrets_manager: AWS has no secret ml/wand,",
        "container.image: AWS has no ECR image",
        "volumes.v.efs: AWS has no file system",
        "workers.w.subnet_ids: AWS has no subnet",
        "workers.w.node_config.KeyName: AWS has no key pair x",
        "Ebs.KmsKeyId: AWS has no KMS key alias/x",
    ):
        assert said.count(words) == 1, words


def test_what_does_not_fit_is_refused(account):
    key = client("kms").create_key()["KeyMetadata"]["KeyId"]
    client("kms").disable_key(KeyId=key)
    client("secretsmanager").create_secret(Name="old", SecretString="x")
    client("secretsmanager").delete_secret(SecretId="old")
    subnets = account["network"]["existing"]["subnet_ids"]
    said = refusal(
        container={"image": f"{ECR}/train:mac"},
        secret_env={"B": {"secrets_manager": "old"}},
        workers={"w": launching(**encrypted(key)) | {"subnet_ids": subnets}},
        network={"existing": {"vpc_id": f"vpc-{ABSENT}", "subnet_ids": subnets}},
    )
    for words in ("built for arm64", "scheduled for deletion", "state Disabled", "the cluster in"):
        assert words in said


def test_a_bucket_a_mount_target_and_a_cached_image_may_come_later(account):
    volume = client("efs").create_file_system(CreationToken="2")["FileSystemId"]
    warnings = previewed(
        network=account["network"],
        iam={"s3_read": ["s3://absent"]},
        container={"image": f"{ECR}/hub/team/train:1"},
        volumes={"v": {"efs": volume, "mount_path": "/mnt/v"}},
    ).warnings
    assert [text.rpartition("[")[2].partition("]")[0] for text in warnings] == [
        "bucket-not-found",
        "no-mount-target",
    ]


def test_a_sibling_may_create_it_and_a_suspended_cluster_needs_nothing():
    def parameter(name):
        return lambda: aws.ssm.Parameter("p", name=name, type="String", value="x")

    assert not previewed(parameter("/ml/absent"), **TOKEN).warnings
    assert "/ml/absent" in refusal(sibling=parameter("/ml"), **TOKEN)
    (warning,) = previewed(suspended=True, **TOKEN).warnings
    assert "AWS has no SSM parameter /ml/absent" in warning


def test_a_denied_look_up_or_another_account_is_a_warning(monkeypatch):
    monkeypatch.setenv("MOTO_ACCOUNT_ID", "210987654321")
    (warning,) = previewed(**TOKEN).warnings
    assert "and this login in 210987654321" in warning

    def deny(*_):
        raise AwsError("denied", "AccessDeniedException")

    monkeypatch.setattr(Account, "send", deny)
    (warning,) = previewed(**TOKEN).warnings
    assert "allow ssm:DescribeParameters" in warning


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, None),
        ({"State": "scheduled"}, None),
        ({"State": "expired"}, "is expired"),
        ({"InstanceType": "p5.48xlarge"}, "Set instance_type: p5.48xlarge"),
        ({"AvailabilityZone": "c"}, "is in c"),
        ({"AvailabilityZone": "c", "OwnerId": "another"}, None),
    ],
)
def test_a_reservation_fits_its_group(monkeypatch, changes, words):
    """moto has no reservations."""
    fitting = {
        "InstanceType": "p4d",
        "AvailabilityZone": "a",
        "State": "active",
        "OwnerId": ACCOUNT,
    }
    monkeypatch.setattr(Account, "send", lambda *_: {"CapacityReservations": [fitting | changes]})
    check = named.RESERVATION.check(Account({}, ACCOUNT, REGION), "cr-1", "p4d", ["a", "b"])
    said = " ".join(map(str, asyncio.run(check)))
    assert words in said if words else not said


def test_a_workload_on_eks_is_held_against_the_account_too():
    def program():
        eks = EksCluster("e", version="1.34", api_access=[])
        policies = [pulumi.Output.from_input(f"{POLICY}-not")]
        settings = {"image": f"{ECR}/train:mac", "iam": {"policy_arns": policies}}
        RayCluster("c", ray_version="2.61.0", eks=eks, ignore_rules=["not-installed"], **settings)

    with pytest.raises(RefusedError) as refused:
        declare(program, preview=True, declared=Declared(checks_needs=True))
    assert "iam.policy_arns: AWS has no policy" in str(refused.value)
    assert "cannot run on an amd64 node" in str(refused.value)
