"""What is wrong with a cluster on EC2."""

from collections.abc import Iterator
from dataclasses import replace

from pulumi_ray import rules
from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.placeholders import DeferredText, as_preview
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.ec2.cluster import aws_limits
from pulumi_ray.ec2.cluster.cluster_yaml import cluster_config
from pulumi_ray.ec2.cluster.commands import ENV_FILE, setup
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.settings import GROUP_NAME, HEAD, Ec2ClusterSpec, Ec2Node
from pulumi_ray.ports.validate import flag_setting, port_problems
from pulumi_ray.settings import auth
from pulumi_ray.settings.load import drop_placeholder_problems
from pulumi_ray.settings.overrides import path_in_override
from pulumi_ray.settings.shared import nodes_by_path
from pulumi_ray.upstream import images
from pulumi_ray.upstream.aws import LAUNCH_KEYS
from pulumi_ray.upstream.flags import RESOURCE_FLAGS
from pulumi_ray.upstream.names import Name
from pulumi_ray.upstream.variables import InstanceVariable

# An IAM role's name has 64 characters, of which Pulumi's suffix takes 8 and ours up to 10.
LONGEST_AWS_NAME = 46
_FOR_INSTALLING_RAY = ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "HTTPS_PROXY", "https_proxy")


def ec2_problems(name: str, spec: Ec2ClusterSpec, prefix: str = "") -> Iterator[Problem]:
    """`prefix` stands before `name` in the names of the cluster's resources."""
    ignore, longest = spec.ignore_rules, LONGEST_AWS_NAME - len(prefix)
    yield from rules.name_problems(
        Name(name, "an EC2 cluster", longest, "its AWS resources' names")
    )
    yield from rules.run_rules(map(_group_name, spec.workers), ignore)
    yield from port_problems(spec, nodes_by_path(spec.head, spec.workers), ignore)
    yield from rules.run_rules(_variables(spec), ignore)
    yield from _image_problems(spec)
    yield from _installer_problems(spec)
    if spec.uses_token():
        yield from auth.setting_problems(spec)
    # No override reaches a port here, so the rendered flags have no collision of their own.
    config = cluster_config(spec, Deployed())
    found = rules.check_launcher(as_preview(config), [*ignore, "port-collision"])
    known = (
        _downgrade_if_max_is_zero(each, spec) for each in drop_placeholder_problems(found, config)
    )
    # One setting, such as a setup command, is rendered for several kinds of node.
    yield from dict.fromkeys(
        replace(each, path=_setting(each.path, spec, config)) for each in known
    )
    yield from aws_limits.cluster_problems(prefix + name, spec, config)


def _downgrade_if_max_is_zero(problem: Problem, spec: Ec2ClusterSpec) -> Problem:
    """The cluster works all the same if a launch that EC2 would refuse is never tried."""
    match problem.path:
        case ("available_node_types", str(name), "node_config", *_) if name in spec.workers:
            if not spec.workers[name].max and problem.rule == "node-config":
                return replace(problem, severity="warning")
    return problem


def _variables(spec: Ec2ClusterSpec) -> Iterator[InstanceVariable]:
    for path, node in spec.nodes().items():
        for name, value in node.env.items():
            if not isinstance(value, DeferredText):
                yield InstanceVariable(name, value, (*path, "env", name), spec.ssh_user, ENV_FILE)


def _installer_problems(spec: Ec2ClusterSpec) -> Iterator[Problem]:
    for path, node in spec.nodes().items():
        for name in node.secret_env:
            if name in _FOR_INSTALLING_RAY and not node.image:
                yield Problem(
                    (*path, "secret_env", name),
                    "reaches pip and setup_commands, but a node installs Ray before it can read "
                    "a secret, and so without this.",
                    "If the nodes cannot reach PyPI directly, name an image that has Ray.",
                    severity="warning",
                )


def _image_problems(spec: Ec2ClusterSpec) -> Iterator[Problem]:
    """A mirror's tag may mean something else, so only the node itself can be sure."""
    for path, node in spec.nodes().items():
        image = as_preview(node.container.image) if node.container else ""
        for key, product, found in (
            ("ray_version", "Ray", images.ray_version(image)),
            ("python_version", "Python", images.python_version(image)),
        ):
            wanted = getattr(spec, key)
            if found and not f"{wanted}.".startswith(f"{found}."):
                yield Problem(
                    (*path, "container", "image"),
                    f"has {product} {found} by its tag, but {key} is {wanted}. Boot would fail.",
                    "Make the two agree.",
                    severity="warning",
                )


def _group_name(name: str) -> Name:
    advice = f"Use up to 63 letters, digits, dashes, dots and underscores, but not {HEAD}."
    pattern = f"(?!{HEAD}$){GROUP_NAME}"
    return Name(name, "a worker group", 63, "Ray", ("workers", name), pattern, advice)


def _setting(path: KeyPath, spec: Ec2ClusterSpec, config: Json) -> KeyPath:
    """The setting behind a place in a rendered cluster YAML."""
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
            place, node = _node(name, spec)
            return (*place, *_node_setting(path[2:], node, dig(config, *path[:2])))
    return ("cluster_config", *path) if path[0] in spec.cluster_config else flag


def _node(name: str, spec: Ec2ClusterSpec) -> tuple[KeyPath, Ec2Node]:
    return (("workers", name), spec.workers[name]) if name in spec.workers else ((HEAD,), spec.head)


def _setup_setting(name: str, index: int, spec: Ec2ClusterSpec) -> KeyPath:
    """A node's commands end in the cluster's `setup_commands` and then its own."""
    place, node = _node(name, spec)
    shared = [("setup_commands", each) for each in range(len(spec.setup_commands))]
    own = [(*place, "setup_commands", each) for each in range(len(node.setup_commands))]
    places: list[KeyPath] = [*shared, *own]
    derived = len(setup(spec, node, "workers")) - len(places)
    if index >= derived:
        return places[index - derived]
    if index == derived - 1 and (spec.pip or node.pip):
        return (*place, "pip") if node.pip else ("pip",)
    return place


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
