"""Rules for the keys of a cluster launcher's YAML. Ray refuses the whole file for one of them."""

from collections.abc import Iterator

from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.core.shapes import Misfit
from pulumi_ray.formats.launcher import Launcher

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


@rule("launcher-key-dropped", Launcher)
def launcher_key_dropped(launcher: Launcher) -> Iterator[Problem]:
    """Keys from older examples that Ray no longer accepts, or accepts and ignores."""
    is_local = launcher.root.at("provider", "type").text == "local"
    for key, part in launcher.root.entries.items():
        if key == "min_workers" and is_local:
            continue  # that provider has no node types, and still reads it
        # Ray's fillout_defaults takes these out before it validates the file.
        if key == "min_workers" or (key in ("head_node", "worker_nodes") and not part.value):
            yield warning(part.path, f"Ray has dropped {key}, and ignores it.", DROPPED_KEYS[key])
        elif key in DROPPED_KEYS:
            message = f"Ray has dropped {key}, and refuses a file that has it."
            yield error(part.path, message, DROPPED_KEYS[key])


@rule("launcher-key", Launcher)
def launcher_key(launcher: Launcher) -> Iterator[Problem]:
    """Every key is one of Ray's and has the right type, and the required ones are there. Ray takes
    no number or boolean in quotes."""
    for misfit in filter(_fails_the_file, launcher.misfits):
        message, fix = misfit.message, misfit.fix
        match misfit.kind, misfit.path:
            case "mistyped", (*_, str(key)) if key.endswith(_MAY_HOLD_SECRETS):
                message = f"must be {message.rpartition('must be ')[2]}"
            case "mistyped", (*_, str(key), int()) if key.endswith("commands"):
                fix = "Put the command in quotes."
            case "mistyped", ("available_node_types", _, "resources") if (
                launcher.detects_resources and launcher.root.at(*misfit.path).value == []
            ):
                yield warning(misfit.path, f"{message}.", "Write {}.")
                continue
        yield error(misfit.path, f"{message}, so Ray refuses the file.", fix)
    if "cluster_name" not in launcher.root.entries:
        message = "is left out, so the cluster shares its nodes with any other that has no name."
        yield warning(("cluster_name",), message, "Add it.")
    yield from _companion_problems(launcher)
    if launcher.root.at("provider", "type").text == "local":
        yield from _local_problems(launcher)
    else:
        yield from _node_type_problems(launcher)


def _fails_the_file(misfit: Misfit) -> bool:
    """The others are for the rules on dropped keys, on EC2's parameters and on idle settings."""
    match misfit.path:
        case (key,):
            return key not in DROPPED_KEYS
        case ("available_node_types", _, "node_config", _, *_):
            return False
        case ("provider", "security_group", "IpPermissions", _, *_):
            return False
        case ("provider", _) | ("provider", "cloudwatch" | "key_pair", *_):
            return misfit.kind != "unknown"
    return True


def _companion_problems(launcher: Launcher) -> Iterator[Problem]:
    docker, auth, provider = map(launcher.root.at, ("docker", "auth", "provider"))
    by_role = docker.at("head_image").text and docker.at("worker_image").text
    needs = [
        (docker.at("container_name"), "an image", by_role or docker.at("image").text),
        (docker.at("image"), "container_name", docker.at("container_name").text and not by_role),
        (
            auth.at("ssh_proxy_command"),
            "ssh_proxy_use_node_id",
            auth.at("ssh_proxy_use_node_id").is_true,
        ),
        (provider.at("module"), "type: external", provider.at("type").text == "external"),
    ]
    for part, beside, is_needed in needs:
        if is_needed and part.value in (None, ""):
            yield error(part.path, f"{part.path[-1]} is required beside {beside}.", "Add it.")


def _node_type_problems(launcher: Launcher) -> Iterator[Problem]:
    stated = launcher.root.at("available_node_types")
    names = [*launcher.node_types] if stated else [*filter(None, [launcher.default_head_name])]
    if (names or stated.value == {}) and launcher.head.path[-1] not in names:
        fix = f"Set it to {listed(names, 'or')}." if names else "Add a node type for the head."
        yield error(("head_node_type",), "names none of the available_node_types.", fix)
    is_detected = launcher.detects_resources
    for name, node in launcher.node_types.items():
        if isinstance(node.value, dict) and "resources" not in node.value:
            report = warning if is_detected else error
            unless = " unless it may ask EC2 for them" if is_detected else ""
            message = f"{name} has no resources, so Ray refuses the file{unless}."
            yield report((*node.path, "resources"), message, "Add `resources: {}`.")


def _local_problems(launcher: Launcher) -> Iterator[Problem]:
    root, provider = launcher.root, launcher.root.at("provider")
    if launcher.node_types and "local.cluster.node" not in launcher.node_types:
        message = "the local provider has no node types, so Ray refuses the file."
        yield error(("available_node_types",), message, "Remove it.")
    needed = [provider.at("head_ip"), provider.at("worker_ips")]
    for part in [root.at("max_workers")] if provider.at("coordinator_address") else needed:
        if not part:
            yield error(part.path, f"the local provider needs {part.path[-1]}.", "Add it.")
