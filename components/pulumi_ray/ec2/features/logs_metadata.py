"""What a cluster's nodes are told of their log group, and what they may do with it."""

import re

from pulumi_ray.aws.policies import allow, document
from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import accepts_placeholders
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.formats.located import Located
from pulumi_ray.remote.head.metadata import OptionalMetadata

_PROXY = re.compile("(https?|no)_proxy", re.IGNORECASE)


def logs_metadata(spec: Ec2ClusterSpec, deployed: Deployed) -> OptionalMetadata:
    if not spec.logs:
        return {}
    proxy = {name: spec.env[name] for name in sorted(spec.env) if _PROXY.fullmatch(name)}
    days = spec.logs.retention_days
    return {"logs": {"group": deployed.log_group, "retention_days": days, "proxy": proxy}}


def read_logs(metadata: Located) -> Json | None:
    """The setting behind `logs_metadata`."""
    days = metadata.at("logs", "retention_days").integer
    return {"retention_days": days} if days else None


@accepts_placeholders
def logs_policy(group_arn: str, is_head: bool) -> str:
    """The head also lists streams, to see that its lines arrive. No node can read one."""
    actions = ["logs:CreateLogStream", "logs:PutLogEvents", *["logs:DescribeLogStreams"] * is_head]
    return document(allow(actions, [group_arn, f"{group_arn}:*"]))
