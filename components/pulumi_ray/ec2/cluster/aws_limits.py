"""What AWS would refuse in any account: tags, names, user data and counts."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping

from pulumi_ray import rules
from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import DeferredText, as_preview
from pulumi_ray.core.problems import KeyPath, Problem, listed
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.settings import HEAD, Ec2ClusterSpec, Ec2Workers
from pulumi_ray.ec2.cluster.user_data import user_data
from pulumi_ray.ec2.features.data import s3_policy
from pulumi_ray.ec2.features.node_access import node_policy
from pulumi_ray.ec2.features.node_runtime import for_the_agent
from pulumi_ray.ec2.network.firewall import ec2_openings
from pulumi_ray.ec2.network.settings import NetworkSpec, SecurityGroupsSpec
from pulumi_ray.formats.located import Located
from pulumi_ray.settings.allow import kind_of
from pulumi_ray.upstream import aws
from pulumi_ray.upstream.aws import Usage
from pulumi_ray.upstream.listeners import ROLES

# In characters. They grow with the subnets, security groups and images of the workers.
_HEADS_OWN_POLICIES = 2000, 3500
_NODE_TAGS = ("Name", *aws.RAY_TAGS)
# The keys that are added to a user's tags, by what carries them.
ADDED_TAGS = {
    "a security group": ("Name",),
    "a subnet": ("Name", "kubernetes.io/role/elb"),
    "the head": (*_NODE_TAGS, "pulumi-ray-boot-settings"),
    "a worker": (
        *_NODE_TAGS,
        "ray-launch-config",
        "ray-launch-request",
        "ray-runtime-config",
        "ray-file-mounts-contents",
    ),
    "a volume": (),
    "a role": (),
    "an EKS node": (
        *("eks:eks-cluster-name", "eks:kubernetes-node-class-name"),
        *("eks:kubernetes-node-pool-name", "kubernetes.io/cluster/NAME"),
    ),
}


def cluster_problems(name: str, spec: Ec2ClusterSpec, config: Json) -> Iterator[Problem]:
    yield from _name_problems(name, spec)
    yield from _tag_spelling_problems(spec.tags)
    if too_many := list(_tag_count_problems(spec.tags, "a worker" if spec.workers else "the head")):
        yield from too_many
    else:
        yield from _launch_tag_problems(spec, config)
    yield from _user_data_problems(spec, config)
    yield from _policy_size_problems(spec)
    yield from rules.run_rules([*_rule_usage(spec), *_node_usage(spec)], spec.ignore_rules)


def tag_problems(tags: Mapping[str, str], carrier: str) -> Iterator[Problem]:
    yield from _tag_spelling_problems(tags)
    yield from _tag_count_problems(tags, carrier)


def network_problems(spec: NetworkSpec) -> Iterator[Problem]:
    if not spec.existing:
        yield from _tag_count_problems(spec.tags, "a subnet")
    if spec.flow_logs:  # all else in a network is EC2's, which takes any spelling
        yield from _tag_spelling_problems(spec.tags, added=["Name"])


def firewall_problems(spec: SecurityGroupsSpec) -> Iterator[Problem]:
    yield from _tag_count_problems(spec.tags, "a security group")
    yield from rules.run_rules(_rule_usage(spec), ())


def _name_problems(name: str, spec: Ec2ClusterSpec) -> Iterator[Problem]:
    """Each resource's name ends in Pulumi's random suffix, so only its start can be reserved."""
    pins_an_image = not all(node.image for node in spec.nodes().values())
    for resource, prefixes in aws.RESERVED_PREFIXES.items():
        for prefix in prefixes if pins_an_image or resource != aws.PARAMETER else ():
            if f"{name}-".startswith(prefix):
                message = f"the name of {resource} cannot start with {prefix}, as {name}'s would."
                yield Problem((), message, f"Choose a name that does not start with {prefix}.")


def _tag_spelling_problems(
    tags: Mapping[str, str], added: Collection[str] = ()
) -> Iterator[Problem]:
    seen = {key.lower(): key for key in added}
    for key, value in tags.items():
        text = key + ("" if isinstance(value, DeferredText) else value)
        if refused := [repr(c) for c in dict.fromkeys(text) if not aws.is_tag_character(c)]:
            message = f"holds {listed(refused)}, which IAM and most other services refuse in a tag."
            fix = f"Use only letters, digits, spaces and {' '.join(aws.TAG_PUNCTUATION)}"
            yield Problem(("tags", key), message, fix)
        if not key:
            yield Problem(("tags",), "has an empty key.", "Name the tag, or remove it.")
        if (other := seen.setdefault(key.lower(), key)) != key:
            message = f"differs from the tag {other} only in case, so IAM refuses the two."
            yield Problem(("tags", key), message, "Rename it, or remove it.")


def _tag_count_problems(
    keys: Collection[str], carrier: str, path: KeyPath = ("tags",)
) -> Iterator[Problem]:
    count = len({*keys, *ADDED_TAGS[carrier]})
    if count > aws.MOST_TAGS:
        yield Problem(
            path,
            f"{carrier} would have {count} tags, {count - len(keys)} of them added for it, and "
            f"AWS allows {aws.MOST_TAGS}.",
            f"Remove {count - aws.MOST_TAGS}.",
        )


def _launch_tag_problems(spec: Ec2ClusterSpec, config: Json) -> Iterator[Problem]:
    for name in spec.workers:
        launch = Located(as_preview(config["available_node_types"][name]["node_config"]))
        for each in launch.at("TagSpecifications").items:
            keys = {tag.at("Key").text for tag in each.at("Tags").items}
            carrier = "a worker" if each.at("ResourceType").text == "instance" else "a volume"
            path = ("workers", name, "node_config", "TagSpecifications")
            yield from _tag_count_problems(keys, carrier, path)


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


def _rule_usage(spec: Ec2ClusterSpec | SecurityGroupsSpec) -> Iterator[Usage]:
    """IPv4 and IPv6 have a quota each, and a rule that names a group counts in both."""
    workers = {name: group.ports for name, group in spec.workers.items()}
    openings = ec2_openings(spec.ports, spec.head.ports, workers, spec.allow)
    for role in ROLES:
        sources = [e.source for e in openings if e.target == role]
        kinds = Counter(
            "security_group" if source in ROLES else kind_of(source)
            for source in sources
            if not isinstance(source, DeferredText)
        )
        count = kinds["security_group"] + max(kinds["ipv4"] + kinds["prefix_list"], kinds["ipv6"])
        advice = "Use fewer and wider sources."
        yield Usage(aws.RULES_PER_GROUP, count, f"the group of the {role}", ("allow",), advice)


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
