"""AWS's names and limits."""

import re
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

from pulumi_ray.core.problems import KeyPath

REGION = r"[a-z]+(-[a-z]+)+-\d+"
MOST_USER_DATA_BYTES = 16384
MOST_TAGS = 50
TAG_PUNCTUATION = "_.:/=+-@"
BUCKET, PARAMETER, SECURITY_GROUP = "an S3 bucket", "an SSM parameter", "a security group"
RESERVED_PREFIXES = {
    BUCKET: ("xn--", "sthree-", "amzn-s3-demo-"),
    PARAMETER: ("aws", "ssm"),
    SECURITY_GROUP: ("sg-",),
}
# The account that publishes Ubuntu, by partition.
CANONICAL = {"aws": "099720109477", "aws-us-gov": "513442679011", "aws-cn": "837727238323"}
# What tells the items of RunInstances' lists apart.
LAUNCH_KEYS = ("DeviceName", "ResourceType", "Key")
# The tags by which Ray finds its nodes.
RAY_TAGS = ("ray-cluster-name", "ray-node-type", "ray-user-node-type", "ray-node-status")
TAGGED_AT_LAUNCH = (
    *("instance", "volume", "network-interface", "spot-instances-request"),
    *("secondary-interface", "elastic-gpu"),
)
LEAST_VOLUME_GIB = {"io1": 4, "io2": 4, "io2a": 4, "sc1": 125, "st1": 125}
# Where Ray's launcher has an image for a node type that names none. All are for x86_64.
DEFAULT_AMI_REGIONS = (
    *("us-east-1", "us-east-2", "us-west-1", "us-west-2", "ca-central-1", "sa-east-1"),
    *("eu-central-1", "eu-west-1", "eu-west-2", "eu-west-3", "ap-southeast-1", "ap-southeast-2"),
    *("ap-northeast-1", "ap-northeast-2", "ap-northeast-3"),
)


def is_tag_character(character: str) -> bool:
    """Whether IAM, S3, SSM, Lambda and CloudWatch Logs allow it in a tag. EC2 allows any."""
    return unicodedata.category(character)[0] in "LZN" or character in TAG_PUNCTUATION


def architecture(instance_type: str) -> str | None:
    """Returns arm64 or x86_64, or None if the type's name does not tell."""
    match = re.match(r"(?!mac)([a-z]+\d+)([a-z]*)(-flex)?\.", instance_type)
    return match and ("arm64" if match[1] == "a1" or match[2].startswith("g") else "x86_64")


def lacks_gpu(instance_type: str) -> bool:
    return bool(re.match(r"([acdhimrtxz]|hpc|inf)\d[\w-]*\.", instance_type))


def first_efa_card(instance_type: str) -> int:
    """EC2 tells which cards take an EFA, but the provider does not pass that on."""
    return 1 if instance_type.startswith("p6-b300.") else 0


class Quota(NamedTuple):
    name: str  # as in Service Quotas
    default: int
    most: int | None = None  # to which it can be raised


RULES_PER_GROUP = Quota("Inbound or outbound rules per security group", 60)
GROUPS_PER_INTERFACE = Quota("Security groups per network interface", 5, 16)
POLICIES_PER_ROLE = Quota("Managed policies per role", 20)


@dataclass(frozen=True)
class Usage:
    """How much of a quota something takes."""

    quota: Quota
    count: int
    by: str
    path: KeyPath
    advice: str


# Of all inline policies of one role together, not counting white space.
MOST_INLINE_POLICY_CHARACTERS = 10_240

LOG_RETENTION_DAYS = (
    *(1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731),
    *(1096, 1827, 2192, 2557, 2922, 3288, 3653),
)


def docker_architecture(aws_name: str) -> str:
    """Returns the name that images and Kubernetes have for one of AWS's architectures."""
    return "amd64" if aws_name == "x86_64" else aws_name
