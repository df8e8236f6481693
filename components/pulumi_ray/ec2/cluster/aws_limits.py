"""What AWS would refuse in any account: tags, names, user data and counts."""

from collections.abc import Iterator

from pulumi_ray import rules
from pulumi_ray.aws.policies import s3_policy
from pulumi_ray.aws.tags import tag_count_problems, tag_spelling_problems
from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import as_preview
from pulumi_ray.core.problems import Problem
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.settings import HEAD, Ec2ClusterSpec, Ec2Workers
from pulumi_ray.ec2.cluster.user_data import user_data
from pulumi_ray.ec2.features.node_access import node_policy
from pulumi_ray.ec2.features.node_runtime import for_the_agent
from pulumi_ray.ec2.network.validate import ingress_quota_usage
from pulumi_ray.formats.located import Located
from pulumi_ray.upstream import aws
from pulumi_ray.upstream.aws import Usage

# In characters. They grow with the subnets, security groups and images of the workers.
_HEADS_OWN_POLICIES = 2000, 3500


def cluster_problems(name: str, spec: Ec2ClusterSpec, config: Json) -> Iterator[Problem]:
    yield from _name_problems(name, spec)
    yield from tag_spelling_problems(spec.tags)
    if too_many := list(tag_count_problems(spec.tags, "a worker" if spec.workers else "the head")):
        yield from too_many
    else:
        yield from _launch_tag_problems(spec, config)
    yield from _user_data_problems(spec, config)
    yield from _policy_size_problems(spec)
    yield from rules.run_rules(
        [*ingress_quota_usage(spec, spec.head, spec.workers), *_node_usage(spec)], spec.ignore_rules
    )


def _name_problems(name: str, spec: Ec2ClusterSpec) -> Iterator[Problem]:
    """Each resource's name ends in Pulumi's random suffix, so only its start can be reserved."""
    pins_an_image = not all(node.image for node in spec.nodes().values())
    for resource, prefixes in aws.RESERVED_PREFIXES.items():
        for prefix in prefixes if pins_an_image or resource != aws.PARAMETER else ():
            if f"{name}-".startswith(prefix):
                message = f"the name of {resource} cannot start with {prefix}, as {name}'s would."
                yield Problem((), message, f"Choose a name that does not start with {prefix}.")


def _launch_tag_problems(spec: Ec2ClusterSpec, config: Json) -> Iterator[Problem]:
    for name in spec.workers:
        launch = Located(as_preview(config["available_node_types"][name]["node_config"]))
        for each in launch.at("TagSpecifications").items:
            keys = {tag.at("Key").text for tag in each.at("Tags").items}
            carrier = "a worker" if each.at("ResourceType").text == "instance" else "a volume"
            path = ("workers", name, "node_config", "TagSpecifications")
            yield from tag_count_problems(keys, carrier, path)


def _user_data_problems(spec: Ec2ClusterSpec, config: Json) -> Iterator[Problem]:
    # The cluster YAML is left out, as it is whenever it does not fit.
    size = len(user_data(spec, Deployed(), config, "").encode())
    if size > aws.MOST_USER_DATA_BYTES:
        yield Problem(
            ("head", "env"),
            f"its PIP_*, UV_* and proxy variables make the head's user data {size} bytes long, and "
            f"EC2 takes {aws.MOST_USER_DATA_BYTES}.",
            "Shorten them. In no_proxy, one domain stands for all of its hosts.",
        )


def _policy_size_problems(spec: Ec2ClusterSpec) -> Iterator[Problem]:
    role = "arn:aws:iam::123456789012:role/head"

    def size_for(groups: list[str]) -> int:
        policies = [
            s3_policy(spec.iam.s3_read, spec.iam.s3_write, role),
            node_policy(for_the_agent(spec), groups, Deployed(region="us-east-1"), role) or "",
        ]
        return len("".join("".join(as_preview(policies)).split()))

    most, (least, usual) = aws.MOST_INLINE_POLICY_CHARACTERS, _HEADS_OWN_POLICIES
    size, of_workers = size_for([HEAD]), size_for([*spec.workers])
    if spec.iam.head_profile and spec.iam.head_profile == spec.iam.worker_profile:
        size += of_workers
    elif of_workers > most:
        size = of_workers
    if size + usual > most:
        yield Problem(
            ("iam",),
            f"s3_read, s3_write and secret_env make policies of {size} characters. IAM takes "
            f"{most} for a role, of which the head needs {least} to {usual} or more for itself.",
            "Name a folder that holds several places, or one secret that has several keys.",
            severity="error" if size + least > most else "warning",
        )


def _node_usage(spec: Ec2ClusterSpec) -> Iterator[Usage]:
    policies = len(set(spec.iam.policy_arns))
    yield Usage(aws.POLICIES_PER_ROLE, policies, "each role", ("iam", "policy_arns"), "Join some.")
    for path, node in spec.nodes().items():
        own = 2 if isinstance(node, Ec2Workers) and node.efa else 1
        count = own + len({*spec.security_group_ids, *node.security_group_ids})
        place = (*(path if node.security_group_ids else ()), "security_group_ids")
        by = "a node, with the cluster's own,"
        yield Usage(aws.GROUPS_PER_INTERFACE, count, by, place, "Name fewer security groups.")
