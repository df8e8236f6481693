"""Validates what a cluster renders, and traces each finding back to the setting behind it."""

from collections.abc import Iterator
from dataclasses import replace

from pulumi_ray import rules
from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.placeholders import DeferredText, as_preview
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.quantity import show
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.ec2.cluster.aws_limits import limit_problems
from pulumi_ray.ec2.cluster.cluster_yaml import cluster_config
from pulumi_ray.ec2.cluster.commands import ENV_FILE, setup_commands
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.image_rules import image_problems
from pulumi_ray.ec2.cluster.node_paths import path_problems
from pulumi_ray.ec2.cluster.packages import pip_problems, setup_problems
from pulumi_ray.ec2.cluster.settings import GROUP_NAME, HEAD, Ec2ClusterSpec, Ec2Node
from pulumi_ray.formats.located import Located
from pulumi_ray.ports.validate import flag_setting, port_problems
from pulumi_ray.settings import auth
from pulumi_ray.settings.load import drop_placeholder_problems
from pulumi_ray.settings.overrides import path_in_override
from pulumi_ray.settings.s3_access import s3_problems
from pulumi_ray.settings.shared import nodes_by_path
from pulumi_ray.upstream.aws import LAUNCH_KEYS
from pulumi_ray.upstream.env_vars import InstanceVariable
from pulumi_ray.upstream.instance_types import known_size
from pulumi_ray.upstream.names import Name
from pulumi_ray.upstream.ray_start_flags import RESOURCE_FLAGS

# An IAM role's name has 64 characters, of which Pulumi's suffix takes 8 and ours up to 10.
LONGEST_AWS_NAME = 46


def ec2_problems(name: str, spec: Ec2ClusterSpec, prefix: str = "") -> Iterator[Problem]:
    """`prefix` stands before `name` in the names of the cluster's resources."""
    longest = LONGEST_AWS_NAME - len(prefix)
    yield from rules.name_problems(
        Name(name, "an EC2 cluster", longest, "its AWS resources' names")
    )
    yield from rules.run_rules(map(_group_name, spec.workers))
    yield from port_problems(spec, nodes_by_path(spec.head, spec.workers))
    yield from rules.run_rules(_variables(spec))
    yield from pip_problems(spec)
    yield from setup_problems(spec)
    yield from path_problems(spec)
    yield from _memory_exceeded(spec)
    yield from image_problems(spec)
    if not (spec.iam.head_profile or spec.iam.worker_profile):
        yield from s3_problems(spec, spec.iam)
    if spec.uses_token():
        yield from auth.setting_problems(spec)
    config = cluster_config(spec, Deployed())
    yield from _cluster_yaml_problems(spec, config)
    yield from limit_problems(prefix + name, spec, config)


def _cluster_yaml_problems(spec: Ec2ClusterSpec, config: Json) -> list[Problem]:
    findings = rules.check_launcher(as_preview(config))
    # No override reaches a port here, so the rendered flags have no collision of their own.
    findings = [problem for problem in findings if problem.rule != "port-collision"]
    problems: list[Problem] = []
    for problem in drop_placeholder_problems(findings, config):
        traced = replace(problem, path=_setting_behind(problem.path, spec, config))
        problems += _downgrade(traced) if _is_never_launched(problem, spec) else [traced]
    # One setting, such as a setup command, is rendered for several kinds of node.
    return list(dict.fromkeys(problems))


def _is_never_launched(problem: Problem, spec: Ec2ClusterSpec) -> bool:
    match problem.path:
        case ("available_node_types", str(name), "node_config", *_) if name in spec.workers:
            return problem.rule == "node-config" and not spec.workers[name].max
    return False


@rule("node-config")
def _downgrade(problem: Problem) -> Iterator[Problem]:
    """In a group whose `max` is 0, a launch that EC2 would refuse is only a warning."""
    yield warning(problem.path, problem.message, problem.fix)


@rule("memory-fits")
def _memory_exceeded(spec: Ec2ClusterSpec) -> Iterator[Problem]:
    """`object-store-memory` is less than the memory of a common instance type."""
    for path, node in spec.nodes().items():
        size = Located(as_preview(node.start_params)).at("object-store-memory").number(0)
        if size >= (memory := known_size(node.instance_type).get("memory", size + 1)):
            yield warning(
                (*path, "start_params", "object-store-memory"),
                f"The object store would take {show('memory', size)}, and {node.instance_type} "
                f"has {show('memory', memory)} in all, so Ray would not start.",
                "Lower it to about 30% of the memory, or name a larger type.",
            )


def _variables(spec: Ec2ClusterSpec) -> Iterator[InstanceVariable]:
    for path, node in spec.nodes().items():
        for name, value in node.env.items():
            if not isinstance(value, DeferredText):
                yield InstanceVariable(name, value, (*path, "env", name), spec.ssh_user, ENV_FILE)


def _group_name(name: str) -> Name:
    advice = f"Use up to 63 letters, digits, dashes, dots and underscores, but not {HEAD}."
    pattern = f"(?!{HEAD}$){GROUP_NAME}"
    return Name(name, "a worker group", 63, "Ray", ("workers", name), pattern, advice)


def _setting_behind(path: KeyPath, spec: Ec2ClusterSpec, config: Json) -> KeyPath:
    """Returns the path of the setting that a path in the cluster YAML was rendered from."""
    flag = flag_setting(str(path[-1])[2:]) if str(path[-1]).startswith("--") else ()
    match path:
        case ("head_start_ray_commands", *_):
            return ("head", *flag)
        case ("worker_start_ray_commands", int(index), *_) if spec.workers:
            return ("workers", list(spec.workers)[index - 1], *flag)
        case ("head_setup_commands", int(index), *_):
            return _setup_setting(HEAD, index, spec)
        case ("worker_setup_commands", int(index), *_) if spec.workers:
            return _setup_setting(next(iter(spec.workers)), index, spec)
        case ("available_node_types", str(name), "worker_setup_commands", int(index), *_):
            return _setup_setting(name, index, spec)
        case ("available_node_types", str(name), *_):
            node_path, node = _node_by_name(name, spec)
            return (*node_path, *_node_setting(path[2:], node, dig(config, *path[:2])))
    return ("cluster_config", *path) if path[0] in spec.cluster_config else flag


def _node_by_name(name: str, spec: Ec2ClusterSpec) -> tuple[KeyPath, Ec2Node]:
    return (("workers", name), spec.workers[name]) if name in spec.workers else ((HEAD,), spec.head)


def _setup_setting(name: str, index: int, spec: Ec2ClusterSpec) -> KeyPath:
    """A node runs the generated commands, then the cluster's `setup_commands`, then its own."""
    node_path, node = _node_by_name(name, spec)
    shared = [("setup_commands", n) for n in range(len(spec.setup_commands))]
    own = [(*node_path, "setup_commands", n) for n in range(len(node.setup_commands))]
    paths: list[KeyPath] = [*shared, *own]
    generated = len(setup_commands(spec, node, "workers")) - len(paths)
    if index >= generated:
        return paths[index - generated]
    if index == generated - 1 and (spec.pip or node.pip):
        return (*node_path, "pip") if node.pip else ("pip",)
    return node_path


def _node_setting(path: KeyPath, node: Ec2Node, rendered: Json) -> KeyPath:
    match path:
        case ("node_config", "InstanceType"):
            return ("instance_type",)
        case ("node_config", *_):
            return path_in_override(path, rendered, {"node_config": node.node_config}, LAUNCH_KEYS)
        case ("min_workers" | "max_workers" as key,):
            return (key.removesuffix("_workers"),)
        case ("resources" | "labels", *_):
            flags = {resource: flag for flag, resource in RESOURCE_FLAGS.items()}
            if path[-1] not in node.resources and (flag := flags.get(str(path[-1]))):
                return ("start_params", flag)
            return path_in_override(
                path, rendered, {"resources": node.resources, "labels": node.labels}
            )
    return ()
