"""Rules for the keys of a cluster launcher's YAML. Ray refuses the whole file for one of them."""

import re
from collections.abc import Iterator, Mapping

from pulumi_ray.check.registry import error, rule, warning
from pulumi_ray.check.rules.shared import impossible_limits
from pulumi_ray.core.problems import Problem, listed, suggestion
from pulumi_ray.documents.launcher import Launcher
from pulumi_ray.documents.part import Part
from pulumi_ray.upstream.launcher_keys import (
    AUTH_KEYS,
    AUTH_MODES,
    DOCKER_KEYS,
    NODE_DOCKER_KEYS,
    NODE_TYPE_KEYS,
    NOT_NEGATIVE,
    TOP_KEYS,
)

DROPPED_KEYS = {
    "autoscaling_mode": "Use upscaling_speed.",
    "head_node": "Move it to a node type's node_config, and name that type as head_node_type.",
    "initial_workers": "Use min_workers on a node type.",
    "min_workers": "Set it on each node type.",
    "target_utilization_fraction": "Use upscaling_speed.",
    "worker_default_node_type": "Remove it: the autoscaler chooses by resources.",
    "worker_nodes": "Move it to the node_config of a type under available_node_types.",
}
_IN_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "object": "a mapping",
    "array": "a list",
}


def _has_type(part: Part, kind: str) -> bool:
    if kind == "anything":
        return True
    if kind == "integer":
        return part.whole is not None
    if kind == "number":
        return bool(re.fullmatch(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf", part.text))
    if kind == "boolean":
        return part.text.lower() in ("true", "false", "yes", "no", "on", "off")
    return isinstance(part.value, {"string": str, "object": dict, "array": list}[kind])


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
    """Every key is one of Ray's and has the right type, and the required ones are there."""
    root = launcher.root
    yield from _key_problems(root, TOP_KEYS)
    yield from _key_problems(root.at("auth"), AUTH_KEYS)
    yield from _key_problems(root.at("docker"), DOCKER_KEYS)
    if not root.at("cluster_name"):
        message = "is left out, so the cluster shares its nodes with any other that has no name."
        yield warning(("cluster_name",), message, "Add it.")
    required = [root.at("provider", "type")]
    for node in launcher.node_types.values():
        yield from _key_problems(node, NODE_TYPE_KEYS)
        yield from _key_problems(node.at("docker"), NODE_DOCKER_KEYS)
        required.append(node.at("node_config"))
    docker = root.at("docker")
    by_role = docker.at("head_image").text and docker.at("worker_image").text
    if by_role or docker.at("image").text:
        required.append(docker.at("container_name"))
    elif docker.at("container_name").text:
        required.append(docker.at("image"))
    if root.at("auth", "ssh_proxy_use_node_id").true:
        required.append(root.at("auth", "ssh_proxy_command"))
    yield from _value_problems(launcher)
    yield from (error(part.path, "is required.", "Add it.") for part in required if not part)
    if launcher.node_types and not launcher.head:
        fix = f"Set it to {listed(launcher.node_types, 'or')}."
        yield error(("head_node_type",), "names none of the available_node_types.", fix)


def _value_problems(launcher: Launcher) -> Iterator[Problem]:
    for part in map(launcher.root.at, NOT_NEGATIVE):
        if re.match(r"-[0.]*[1-9]", part.text):
            yield error(part.path, "is below zero, so Ray refuses the file.", "Use 0 or more.")
    if (mode := launcher.root.at("auth_mode")).text not in ("", *AUTH_MODES):
        yield error(mode.path, f"{mode.text} is no mode.", f"Use {listed(AUTH_MODES, 'or')}.")
    for node in launcher.node_types.values():
        for part in node.at("resources").entries.values():
            if part.number(-1) < 0:
                message = "must be a whole number of zero or more, or Ray refuses the file."
                yield error(part.path, message, "Round it; memory is in bytes.")
        for part in node.at("labels").entries.values():
            if not isinstance(part.value, str):
                yield error(part.path, "must be text.", "Put it in quotes.")


def _key_problems(section: Part, known: Mapping[str, str]) -> Iterator[Problem]:
    for key, part in section.entries.items():
        if key in known and not _has_type(part, known[key]):
            yield error(part.path, f"must be {_IN_WORDS[known[key]]}.", "Make it so, or remove it.")
        elif key not in known and (section.path or key not in DROPPED_KEYS):
            message = f"Ray has no key {key} here, and refuses the file."
            yield error(part.path, message, suggestion(key, known, "Remove it."))
        for item in part.items if key.endswith("commands") else ():
            if not isinstance(item.value, str):
                yield error(item.path, "was not read as a command's text.", "Put it in quotes.")


@rule("worker-limits", Launcher)
def worker_limits(launcher: Launcher) -> Iterator[Problem]:
    """A node type's `min_workers` fits its `max_workers`, and all of them fit the cluster's, which
    is 2 when it is left out."""
    whole, stated = launcher.max_workers, launcher.root.at("max_workers")
    cap = f"the cluster's max_workers of {whole}" + ("" if stated else ", Ray's default")
    fewest_in_all = launcher.head.at("min_workers").number(0)
    for name, node in launcher.workers.items():
        fewest, most = node.at("min_workers"), node.at("max_workers")
        fewest_in_all += min(fewest.number(0), most.number(2**31))
        if not 0 <= fewest.number(0) <= most.number(2**31):
            yield impossible_limits(fewest.path, fewest.number(0), most.number(whole))
        elif most.number(0) > whole:
            message = f"{name} can never have {most.text} workers, given {cap}."
            yield warning(most.path, message, "Raise the cluster's max_workers.")
    if fewest_in_all > whole:
        message = f"min_workers add up to {fewest_in_all}, above {cap}, so Ray refuses the file."
        yield error(stated.path, message, f"Set max_workers to {fewest_in_all} or more.")
