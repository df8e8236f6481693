"""What is wrong with a cluster on EC2."""

from collections.abc import Iterator
from dataclasses import replace

from pulumi_ray import check
from pulumi_ray.core.placeholders import Late, as_shown
from pulumi_ray.core.problems import Path, Problem
from pulumi_ray.render.ec2.cluster_yaml import cluster_config
from pulumi_ray.render.ec2.commands import ENV_FILE
from pulumi_ray.render.ec2.deployed import Deployed
from pulumi_ray.review import about_known_values, aws_limits
from pulumi_ray.review.ports import flag_setting, port_problems
from pulumi_ray.spec.ec2.cluster import GROUP_NAME, HEAD, Ec2ClusterSpec
from pulumi_ray.spec.ec2.network import SecurityGroupsSpec
from pulumi_ray.spec.shared import nodes_by_path
from pulumi_ray.upstream.names import Name
from pulumi_ray.upstream.variables import InstanceVariable

# An IAM role's name has 64 characters, of which Pulumi's suffix takes 8 and ours up to 10.
LONGEST_AWS_NAME = 46


def ec2_problems(name: str, spec: Ec2ClusterSpec, prefix: str = "") -> Iterator[Problem]:
    """`prefix` stands before `name` in the names of the cluster's resources."""
    ignore, longest = spec.ignore_rules, LONGEST_AWS_NAME - len(prefix)
    yield from check.unknown_rules(ignore)
    yield from check.judge([Name(name, "an EC2 cluster", longest, "its AWS resources' names")], ())
    yield from check.judge(map(_group_name, spec.workers), ignore)
    yield from port_problems(spec, nodes_by_path(spec.head, spec.workers), ignore)
    yield from check.judge(_variables(spec), ignore)
    # No override reaches a port here, so the rendered flags have no collision of their own.
    config = cluster_config(spec, Deployed())
    found = check.check_launcher(as_shown(config), [*ignore, "port-collision"])
    for problem in about_known_values(found, config):
        yield replace(problem, path=_setting(problem.path, spec))
    yield from aws_limits.cluster_problems(prefix + name, spec, config)


def security_group_problems(spec: SecurityGroupsSpec) -> list[Problem]:
    ports = port_problems(spec, nodes_by_path(spec.head, spec.workers))
    return [*ports, *aws_limits.firewall_problems(spec)]


def _variables(spec: Ec2ClusterSpec) -> Iterator[InstanceVariable]:
    for path, node in spec.nodes().items():
        for name, value in node.env.items():
            if not isinstance(value, Late):
                yield InstanceVariable(name, value, (*path, "env", name), spec.ssh_user, ENV_FILE)


def _group_name(name: str) -> Name:
    advice = f"Use up to 63 letters, digits, dashes, dots and underscores, but not {HEAD}."
    pattern = f"(?!{HEAD}$){GROUP_NAME}"
    return Name(name, "a worker group", 63, "Ray", ("workers", name), pattern, advice)


def _setting(path: Path, spec: Ec2ClusterSpec) -> Path:
    """The setting behind a place in a rendered cluster YAML."""
    flag = flag_setting(str(path[-1])[2:]) if str(path[-1]).startswith("--") else ()
    match path:
        case ("head_start_ray_commands", *_):
            return ("head", *flag)
        case ("worker_start_ray_commands", int(index), *_) if spec.workers:
            return ("workers", list(spec.workers)[index - 1], *flag)
        case ("available_node_types", name, "min_workers") if name in spec.workers:
            return ("workers", name, "min")
        case ("available_node_types", name, *_) if name in spec.workers:
            return ("workers", name)
    return ("cluster_config", *path) if path[0] in spec.cluster_config else flag
