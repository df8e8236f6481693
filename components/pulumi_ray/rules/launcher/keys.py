"""Rules for the keys of a launcher file: those that Ray refuses, and those that it ignores."""

from collections.abc import Iterator

from pulumi_ray.core.problems import Problem, listed, suggestion
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.core.shapes import Violation
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.upstream.launcher_keys import AWS_PROVIDER_KEYS, LAUNCHER
from pulumi_ray.upstream.ray_start_flags import RESOURCE_FLAGS

DROPPED_KEYS = {
    "autoscaling_mode": "Use upscaling_speed.",
    "head_node": "Move it to a node type's node_config, and name that type as head_node_type.",
    "initial_workers": "Use min_workers on a node type.",
    "min_workers": "Set it on each node type.",
    "target_utilization_fraction": "Use upscaling_speed.",
    "worker_default_node_type": "Remove it: the autoscaler chooses by resources.",
    "worker_nodes": "Move it to the node_config of a type under available_node_types.",
}
_MAY_HOLD_SECRETS = ("credentials", "commands", "run_options")
_OVERWRITTEN = {
    "SubnetId": "Write SubnetIds, as a list. Without it Ray chooses the subnets.",
    "MinCount": "Use the node type's min_workers.",
    "MaxCount": "Use the node type's max_workers.",
}
# Keys that users put under `provider`, and the parameter of node_config that they mean.
_IN_NODE_CONFIG = {
    **dict.fromkeys(["subnet_id", "subnet_ids", "vpc_id", "SubnetIds"], "SubnetIds"),
    **dict.fromkeys(["security_group_ids", "SecurityGroupIds"], "SecurityGroupIds"),
    "tags": "TagSpecifications",
}


@rule("launcher-key-dropped", Launcher)
def dropped_keys(launcher: Launcher) -> Iterator[Problem]:
    """Keys from older examples that Ray no longer accepts, or accepts and ignores."""
    is_local = launcher.root.at("provider", "type").text == "local"
    for key, entry in launcher.root.entries.items():
        if key == "min_workers" and is_local:
            continue  # that provider has no node types, and still reads it
        # Ray's fillout_defaults takes these out before it validates the file.
        if key == "min_workers" or (key in ("head_node", "worker_nodes") and not entry.value):
            yield warning(entry.path, f"Ray has dropped {key}, and ignores it.", DROPPED_KEYS[key])
        elif key in DROPPED_KEYS:
            message = f"Ray has dropped {key}, and refuses a file that has it."
            yield error(entry.path, message, DROPPED_KEYS[key])


@rule("launcher-key", Launcher)
def invalid_keys(launcher: Launcher) -> Iterator[Problem]:
    """Every key is one of Ray's and has the right type, and the required ones are there. Ray takes
    no number or boolean in quotes."""
    for violation in filter(_ray_refuses_file, launcher.violations):
        message, fix = violation.message, violation.fix
        match violation.kind, violation.path:
            case "mistyped", (*_, str(key)) if key.endswith(_MAY_HOLD_SECRETS):
                message = f"{key} must be {violation.wanted}"
            case "mistyped", (*_, str(key), int()) if key.endswith("commands"):
                fix = "Put the command in quotes."
            case "mistyped", ("available_node_types", _, "resources") if (
                launcher.detects_resources and launcher.root.at(*violation.path).value == []
            ):
                yield warning(violation.path, f"{message}.", "Write {}.")
                continue
        yield error(violation.path, f"{message}, so Ray refuses the file.", fix)
    if "cluster_name" not in launcher.root.entries:
        yield warning(
            ("cluster_name",),
            "cluster_name is left out, so the cluster shares its nodes with any other cluster "
            "that has no name.",
            "Add it.",
        )
    yield from _missing_dependent_keys(launcher)
    if launcher.root.at("provider", "type").text == "local":
        yield from _local_provider_problems(launcher)
    else:
        yield from _node_type_problems(launcher)


def _ray_refuses_file(violation: Violation) -> bool:
    """False for what `launcher-key-dropped`, `node-config` or `no-effect` reports."""
    match violation.path:
        case (key,):
            return key not in DROPPED_KEYS
        case ("available_node_types", _, "node_config", _, *_):
            return False
        case ("provider", "security_group", "IpPermissions", _, *_):
            return False
        case ("provider", _) | ("provider", "cloudwatch" | "key_pair", *_):
            return violation.kind != "unknown"
    return True


def _missing_dependent_keys(launcher: Launcher) -> Iterator[Problem]:
    docker, auth, provider = map(launcher.root.at, ("docker", "auth", "provider"))
    by_role = docker.at("head_image").text and docker.at("worker_image").text
    uses_node_id = auth.at("ssh_proxy_use_node_id").is_true
    dependencies = [
        (docker.at("container_name"), "an image", by_role or docker.at("image").text),
        (docker.at("image"), "container_name", docker.at("container_name").text and not by_role),
        (auth.at("ssh_proxy_command"), "ssh_proxy_use_node_id", uses_node_id),
        (provider.at("module"), "type: external", provider.at("type").text == "external"),
    ]
    for field, beside, is_needed in dependencies:
        if is_needed and field.value in (None, ""):
            yield error(field.path, f"{field.path[-1]} is required beside {beside}.", "Add it.")


def _node_type_problems(launcher: Launcher) -> Iterator[Problem]:
    stated = launcher.root.at("available_node_types")
    names = [*launcher.node_types] if stated else [*filter(None, [launcher.default_head_name])]
    if (names or stated.value == {}) and launcher.head.path[-1] not in names:
        message = "head_node_type names none of the available_node_types."
        fix = f"Set it to {listed(names, 'or')}." if names else "Add a node type for the head."
        yield error(("head_node_type",), message, fix)
    is_detected = launcher.detects_resources
    for name, node in launcher.node_types.items():
        if isinstance(node.value, dict) and "resources" not in node.value:
            report = warning if is_detected else error
            unless = " unless it may ask EC2 for them" if is_detected else ""
            message = f"{name} has no resources, so Ray refuses the file{unless}."
            yield report((*node.path, "resources"), message, "Add `resources: {}`.")


def _local_provider_problems(launcher: Launcher) -> Iterator[Problem]:
    provider = launcher.root.at("provider")
    if launcher.node_types and "local.cluster.node" not in launcher.node_types:
        message = "The local provider has no node types, so Ray refuses the file."
        yield error(("available_node_types",), message, "Remove it.")
    required = [provider.at("head_ip"), provider.at("worker_ips")]
    if provider.at("coordinator_address"):
        required = [launcher.root.at("max_workers")]
    for field in required:
        if not field:
            yield error(field.path, f"The local provider needs {field.path[-1]}.", "Add it.")


@rule("no-effect", Launcher)
def ignored_keys(launcher: Launcher) -> Iterator[Problem]:
    """Ray reads every setting: there is no `SubnetId` or `MinCount` that it overwrites, no key of
    `provider` that nothing looks at, and no list of commands or Docker option that is skipped.
    A node type's `resources` win over the flags of `ray start`."""
    if launcher.on_aws:
        yield from _ignored_provider_keys(launcher)
    for config in launcher.node_configs.values():
        for key, fix in _OVERWRITTEN.items():
            if key in config.value and not (key == "SubnetId" and config.at("NetworkInterfaces")):
                yield warning((*config.path, key), f"Ray overwrites {key} at every launch.", fix)
    yield from _ignored_node_type_keys(launcher)
    yield from _overridden_flags(launcher)
    docker = launcher.root.at("docker")
    if not (launcher.in_docker or docker.at("image")):
        for section in (docker, *(node.at("docker") for node in launcher.workers.values())):
            if section.entries:
                message = "docker has no effect, since the cluster has no container_name."
                yield warning(section.path, message, "Set docker.container_name and docker.image.")


def _ignored_provider_keys(launcher: Launcher) -> Iterator[Problem]:
    provider = launcher.root.at("provider")
    for key, entry in provider.entries.items():
        if key in AWS_PROVIDER_KEYS:
            continue
        fix = suggestion(key, AWS_PROVIDER_KEYS, "Remove it.")
        if key in _IN_NODE_CONFIG:
            fix = f"Use {_IN_NODE_CONFIG[key]}, in each node_config."
        elif key in LAUNCHER.fields:
            fix = "Move it to the top level."
        elif key in ("profile", "aws_profile"):
            fix = "Set AWS_PROFILE where you run `ray up`."
        yield warning(entry.path, f"Nothing reads {key} on AWS, so it has no effect.", fix)
    for violation in launcher.violations:
        match violation.kind, violation.path:
            case "unknown", ("provider", "cloudwatch" | "key_pair", *_, inner):
                message = f"Nothing reads {inner} here, so it has no effect."
                yield warning(violation.path, message, violation.fix)
    if provider.at("key_pair").value and launcher.root.at("auth", "ssh_private_key"):
        message = "key_pair is not read when auth.ssh_private_key is set."
        yield warning((*provider.path, "key_pair"), message, "Remove it: KeyName names the pair.")
    if provider.at("security_group").value and not launcher.creates_security_group:
        message = "security_group is not read, since every node type names its own security groups."
        yield warning((*provider.path, "security_group"), message, "Put its rules in those groups.")


def _ignored_node_type_keys(launcher: Launcher) -> Iterator[Problem]:
    head = launcher.head
    if not head.at("max_workers").number(0):  # or else there are workers of the head's type
        for key, instead in (
            ("worker_setup_commands", "head_setup_commands"),
            ("initialization_commands", "the top-level initialization_commands"),
            ("docker", "docker.head_image and docker.head_run_options"),
        ):
            if head.at(key).value:
                message = f"A node type's {key} is for workers, so the head ignores it."
                yield warning((*head.path, key), message, f"Use {instead}.")
    shared = {command.text for command in launcher.root.at("setup_commands").items}
    for name, node in launcher.workers.items():
        own = node.at("worker_setup_commands")
        if own and not shared <= {command.text for command in own.items}:
            yield warning(
                own.path,
                f"This list takes the place of setup_commands too, so {name} does not run those.",
                "Repeat here the commands that it needs.",
            )


def _overridden_flags(launcher: Launcher) -> Iterator[Problem]:
    starts = [(launcher.head_start, [launcher.head])]
    starts += [(start, list(launcher.workers.values())) for start in launcher.worker_starts]
    for start, nodes in starts:
        if not (start and nodes):
            continue
        for name, resource in RESOURCE_FLAGS.items():
            if not (flag := start.flag(name)):
                continue
            is_detected = launcher.detects_resources and (
                resource == "CPU" or (resource == "memory" and not start.is_head)
            )
            amounts = [node.at("resources", resource) for node in nodes]
            if all(amount.integer != flag.integer if amount else is_detected for amount in amounts):
                source = "states" if all(amounts) else "gets from EC2"
                message = f"--{name} loses to the {resource} that the node type {source}."
                yield warning(flag.path, message, f"Set {resource} in its resources instead.")
