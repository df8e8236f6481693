"""Validates a network's settings and a firewall's against AWS's limits."""

from collections import Counter
from collections.abc import Iterator, Mapping

from pulumi_ray.aws.tags import tag_count_problems, tag_spelling_problems
from pulumi_ray.core.placeholders import DeferredText
from pulumi_ray.core.problems import Problem
from pulumi_ray.ec2.network.firewall import ec2_openings
from pulumi_ray.ec2.network.settings import NetworkSpec, SecurityGroupsSpec
from pulumi_ray.ports.validate import port_problems
from pulumi_ray.rules import run_rules
from pulumi_ray.settings.allow import kind_of
from pulumi_ray.settings.shared import Firewall, Listening, nodes_by_path
from pulumi_ray.upstream.aws import RULES_PER_GROUP, Usage
from pulumi_ray.upstream.listeners import ROLES


def network_problems(spec: NetworkSpec) -> Iterator[Problem]:
    if not spec.existing:
        yield from tag_count_problems(spec.tags, "a subnet")
    if spec.flow_logs:  # all else in a network belongs to EC2, which takes any spelling
        yield from tag_spelling_problems(spec.tags, added_keys=["Name"])


def security_group_problems(spec: SecurityGroupsSpec) -> Iterator[Problem]:
    yield from port_problems(spec, nodes_by_path(spec.head, spec.workers))
    yield from tag_count_problems(spec.tags, "a security group")
    yield from run_rules(ingress_quota_usage(spec, spec.head, spec.workers))


def ingress_quota_usage(
    firewall: Firewall, head: Listening, workers: Mapping[str, Listening]
) -> Iterator[Usage]:
    """Yields how much of its quota of rules each security group uses.

    IPv4 and IPv6 have a quota each, and a rule that names a group counts in both.
    """
    worker_ports = {name: group.ports for name, group in workers.items()}
    openings = ec2_openings(firewall.ports, head.ports, worker_ports, firewall.allow)
    for role in ROLES:
        sources = [opening.source for opening in openings if opening.target == role]
        kinds = Counter(
            "security_group" if source in ROLES else kind_of(source)
            for source in sources
            if not isinstance(source, DeferredText)
        )
        count = kinds["security_group"] + max(kinds["ipv4"] + kinds["prefix_list"], kinds["ipv6"])
        advice = "Use fewer and wider sources."
        yield Usage(RULES_PER_GROUP, count, f"the group of the {role}", ("allow",), advice)
