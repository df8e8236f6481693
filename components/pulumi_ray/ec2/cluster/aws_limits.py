"""Validates a cluster against AWS's limits in any account: names, tags, sizes and quotas."""

from collections.abc import Iterator

from pulumi_ray.aws.policies import policy_size
from pulumi_ray.aws.tags import tag_count_problems, tag_spelling_problems
from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import as_preview
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec, Ec2Workers
from pulumi_ray.ec2.cluster.user_data import user_data
from pulumi_ray.ec2.network.validate import ingress_quota_usage
from pulumi_ray.formats.located import Located
from pulumi_ray.rules import run_rules
from pulumi_ray.upstream import aws
from pulumi_ray.upstream.aws import MOST_INLINE_POLICY_CHARACTERS, Usage
from pulumi_ray.upstream.listeners import ROLES

# In characters. The head's own policies grow with the workers' subnets, groups and images.
_HEAD_POLICIES_MIN, _HEAD_POLICIES_TYPICAL = 2000, 3500
_SHRINK_POLICIES = "Name a folder that holds several locations, or one secret with several keys."


def limit_problems(name: str, spec: Ec2ClusterSpec, config: Json) -> Iterator[Problem]:
    yield from _reserved_prefix(name, spec)
    yield from tag_spelling_problems(spec.tags)
    too_many_tags = list(tag_count_problems(spec.tags, "a worker" if spec.workers else "the head"))
    yield from too_many_tags or _launch_tag_problems(spec, config)
    yield from _user_data_size(spec, config)
    size = _feature_policy_size(spec)
    yield from list(_policies_too_large(size)) or _policies_near_limit(size)
    yield from run_rules(ingress_quota_usage(spec, spec.head, spec.workers))
    yield from run_rules(_node_quota_usage(spec))


@rule("aws-name", mandatory=True)
def _reserved_prefix(name: str, spec: Ec2ClusterSpec) -> Iterator[Problem]:
    """A cluster's name starts with no prefix that S3, SSM or EC2 reserves."""
    # Each resource's name ends in Pulumi's random suffix, so only its start can be reserved.
    has_image_parameter = not all(node.image for node in spec.nodes().values())
    for resource, prefixes in aws.RESERVED_PREFIXES.items():
        if resource == aws.PARAMETER and not has_image_parameter:
            continue
        for prefix in prefixes:
            if f"{name}-".startswith(prefix):
                yield error(
                    (),
                    f"The name of {resource} cannot start with {prefix}, as {name}'s would.",
                    f"Choose a name that does not start with {prefix}.",
                )


def _launch_tag_problems(spec: Ec2ClusterSpec, config: Json) -> Iterator[Problem]:
    for name in spec.workers:
        launch = Located(as_preview(config["available_node_types"][name]["node_config"]))
        for tagging in launch.at("TagSpecifications").items:
            keys = {tag.at("Key").text for tag in tagging.at("Tags").items}
            resource = "a worker" if tagging.at("ResourceType").text == "instance" else "a volume"
            path = ("workers", name, "node_config", "TagSpecifications")
            yield from tag_count_problems(keys, resource, path)


@rule("user-data-size", mandatory=True)
def _user_data_size(spec: Ec2ClusterSpec, config: Json) -> Iterator[Problem]:
    """The head's user data, with the installer's variables, fits in EC2's 16 KB."""
    # The cluster YAML is left out, as it is whenever it does not fit.
    size = len(user_data(spec, Deployed(), config, "").encode())
    if size > aws.MOST_USER_DATA_BYTES:
        yield error(
            ("head", "env"),
            f"The PIP_*, UV_* and proxy variables make the head's user data {size} bytes long, "
            f"and EC2 takes at most {aws.MOST_USER_DATA_BYTES}.",
            "Shorten them. In no_proxy, one domain stands for all of its hosts.",
        )


def _feature_policy_size(spec: Ec2ClusterSpec) -> int:
    """Returns the size of the features' policies on the role that is nearest to IAM's limit."""
    role_arns = dict.fromkeys(ROLES, "arn:aws:iam::123456789012:role/head")
    contribution = spec.contribution(Deployed(region="us-east-1", role_arns=role_arns))
    head = sum(map(policy_size, contribution.policies("head").values()))
    workers = sum(map(policy_size, contribution.policies("workers").values()))
    if spec.iam.head_profile and spec.iam.head_profile == spec.iam.worker_profile:
        return head + workers
    return workers if workers > MOST_INLINE_POLICY_CHARACTERS else head


@rule("policy-too-large", mandatory=True)
def _policies_too_large(size: int) -> Iterator[Problem]:
    """A role's inline policies fit in IAM's 10,240 characters."""
    if size + _HEAD_POLICIES_MIN > MOST_INLINE_POLICY_CHARACTERS:
        yield error(("iam",), _describe_policy_size(size), _SHRINK_POLICIES)


@rule("policy-size")
def _policies_near_limit(size: int) -> Iterator[Problem]:
    """The policies for S3 and secrets leave the head's role room for the autoscaler's policy."""
    if size + _HEAD_POLICIES_TYPICAL > MOST_INLINE_POLICY_CHARACTERS:
        yield warning(("iam",), _describe_policy_size(size), _SHRINK_POLICIES)


def _describe_policy_size(size: int) -> str:
    return (
        f"Settings such as s3_read, s3_write and secret_env need policies of {size} characters. "
        f"IAM takes {MOST_INLINE_POLICY_CHARACTERS} for a role, of which the head needs "
        f"{_HEAD_POLICIES_MIN} to {_HEAD_POLICIES_TYPICAL} or more for itself."
    )


def _node_quota_usage(spec: Ec2ClusterSpec) -> Iterator[Usage]:
    policies, advice = len(set(spec.iam.policy_arns)), "Merge some of the policies."
    yield Usage(aws.POLICIES_PER_ROLE, policies, "each role", ("iam", "policy_arns"), advice)
    for path, node in spec.nodes().items():
        own_groups = 2 if isinstance(node, Ec2Workers) and node.efa else 1
        yield Usage(
            aws.GROUPS_PER_INTERFACE,
            own_groups + len({*spec.security_group_ids, *node.security_group_ids}),
            "a node, with the cluster's own,",
            (*(path if node.security_group_ids else ()), "security_group_ids"),
            "Name fewer security groups.",
        )
