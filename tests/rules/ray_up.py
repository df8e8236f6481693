"""Ray's own path from a launcher file to RunInstances, with boto3's validation and no network."""

import contextlib
import copy
import io
from types import SimpleNamespace
from unittest import mock

import boto3
from ray.autoscaler._private import commands
from ray.autoscaler._private.aws import config, utils
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider

TYPES = ("m5.large", "m6i.xlarge", "m7g.xlarge", "c6i.large", "c6i.2xlarge", "p4d.24xlarge")
SIZE = {"VCpuInfo": {"DefaultVCpus": 4}, "MemoryInfo": {"SizeInMiB": 16384}}
SUBNET = {"SubnetId": "subnet-0a1b2c3d", "VpcId": "vpc-1", "State": "available"}
TEMPLATE = {
    "InstanceType": "c6i.large",
    "ImageId": "ami-0cccccccccccccccc",
    "KeyName": "workers",
    "SecurityGroupIds": ["sg-0a1b2c3d"],
}


def _answers(region):
    """An account that has whatever the files name."""
    group = {"GroupId": "sg-0a1b2c3d", "VpcId": "vpc-1", "IpPermissions": []}
    names = ("plover", "ray-autoscaler-default", "ray-autoscaler-plover", "ray-autoscaler-dunlin")
    return {
        "DescribeInstanceTypes": {"InstanceTypes": [{"InstanceType": t, **SIZE} for t in TYPES]},
        "DescribeLaunchTemplateVersions": {
            "LaunchTemplateVersions": [{"LaunchTemplateData": copy.deepcopy(TEMPLATE)}]
        },
        "DescribeSubnets": {
            "Subnets": [{**SUBNET, "AvailabilityZone": f"{region}a", "MapPublicIpOnLaunch": True}]
        },
        "DescribeSecurityGroups": {"SecurityGroups": [{**group, "GroupName": n} for n in names]},
        "DescribeKeyPairs": {"KeyPairs": [{"KeyName": f"ray-autoscaler_{region}"}]},
        "DescribeInstances": {"Reservations": []},
        "GetInstanceProfile": {"InstanceProfile": {"Arn": "arn", "Roles": [{"RoleName": "ray"}]}},
        "RunInstances": {"Instances": []},
    }


def _answer(model, context, **_):
    found = _answers(context["client_region"]).get(model.name, {})
    return SimpleNamespace(status_code=200), found


def _forget_clients():
    for cached in (utils.resource_cache, utils.client_cache, config._get_subnets_or_die):
        cached.cache_clear()


@contextlib.contextmanager
def offline(home):
    """boto3 checks a call's parameters, and is then answered before it would send anything."""
    session = boto3.Session("fake", "fake")
    session.events.register("before-call", _answer)
    (home / ".ssh").mkdir()
    for region in ("eu-west-1", "eu-north-1", "us-west-2"):
        (home / f".ssh/ray-autoscaler_{region}.pem").touch()
    variables = {"HOME": str(home), "AWS_EC2_METADATA_DISABLED": "true"}
    with (
        mock.patch.object(boto3, "DEFAULT_SESSION", session),
        mock.patch.dict("os.environ", variables),
    ):
        _forget_clients()
        try:
            yield
        finally:
            _forget_clients()


def refusal(document):
    """What stops `ray up`, or a launch of any node type. None if nothing does."""
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            ready = commands._bootstrap_config(copy.deepcopy(document), no_config_cache=True)
            provider = AWSNodeProvider(ready["provider"], ready["cluster_name"])
            for node in ready["available_node_types"].values():
                provider._create_node(node["node_config"], {}, 1)
    except Exception as error:
        return error
    return None
