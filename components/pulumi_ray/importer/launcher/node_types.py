"""Converts a launcher's node types to the head and the worker groups."""

from dataclasses import replace
from typing import NamedTuple

from pulumi_ray.core.data import Json, drop_empty, without_nulls
from pulumi_ray.core.problems import dotted
from pulumi_ray.ec2.cluster.settings import GROUP_NAME, HEAD, Ec2Head, Ec2Node, Ec2Workers
from pulumi_ray.formats.launcher import INITIALIZATION, Launcher
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.ray_start import Start
from pulumi_ray.importer.launcher import docker, mounts, node_config, ray_start
from pulumi_ray.importer.launcher.dependencies import report_missing_dependencies
from pulumi_ray.importer.launcher.setup_commands import copy_command
from pulumi_ray.importer.minimize import drop_invalid, non_default
from pulumi_ray.importer.notes import Notes, valid_name
from pulumi_ray.upstream.listeners import LISTENERS
from pulumi_ray.upstream.ray_start_flags import RESOURCE_FLAGS

_CONVERTED_KEYS = (
    *("docker", "initialization_commands", "labels", "max_workers", "min_workers"),
    *("node_config", "resources", "worker_setup_commands"),
)
# These become `auth` and `ports`.
_CONVERTED_VARIABLES = ("RAY_AUTH_MODE", *(listener.variable for listener in LISTENERS.values()))
_RAY_DEFAULT_NODES: Json = {
    "head": {"BlockDeviceMappings": [{"DeviceName": "/dev/sda1", "Ebs": {"VolumeSize": 256}}]},
    "workers": {"InstanceMarketOptions": {"MarketType": "spot"}},
}


class Node(NamedTuple):
    config: Located  # its RunInstances parameters
    start: Start
    settings: Json


def with_default_node_types(notes: Notes) -> Json:
    """Returns a copy of the launcher, with Ray's default node types if it has none."""
    document: Json = without_nulls(notes.document)
    if Launcher(Located(document)).node_types:
        return document
    notes.assumed((), "The file has no node types, so the head and the workers are Ray's defaults.")
    node_types = {
        name: {"node_config": {"InstanceType": "m5.large"} | config}
        for name, config in _RAY_DEFAULT_NODES.items()
    }
    return document | {"available_node_types": node_types, "head_node_type": "head"}


def convert_node_types(launcher: Launcher, ray_version: str, notes: Notes) -> dict[str, Node]:
    """Returns the nodes by their new names, the head first."""
    if not launcher.head:
        message = "head_node_type names none of the node types, so the stack file has no head."
        notes.error(("head_node_type",), message, "Name the head's type, and import again.")
    nodes = {HEAD: _convert_node(launcher, launcher.head, True, ray_version, notes)}
    for type_name, node_type in launcher.node_types.items():
        # Ray launches workers of the head's type too, if that type has a max_workers.
        if type_name in launcher.workers or node_type.at("max_workers").integer:
            name = valid_name(type_name, GROUP_NAME, node_type.path, notes, nodes)
            nodes[name] = _convert_node(launcher, node_type, False, ray_version, notes)
    return nodes


def _convert_node(
    launcher: Launcher, node_type: Located, is_head: bool, ray_version: str, notes: Notes
) -> Node:
    config = node_type.at("node_config")
    for key, entry in node_type.entries.items():
        if key not in _CONVERTED_KEYS:
            notes.dropped(entry.path, "A node has no such setting.")
    node_config.note_defaults(config, notes)
    start = ray_start.last_start(launcher, is_head, notes)
    env = ray_start.start_variables(start, launcher, notes)
    mounts.report_paths_on_lost_mounts(start, launcher, node_type, notes)

    mappings = {"env": dict(env), **_with_node_resources(start, node_type, notes)}
    for problem in drop_invalid(Ec2Node, mappings):
        if problem.path[0] in ("resources", "labels"):
            lack = "It is left out, so work that asks for it would wait for ever."
            message = f"{dotted(problem.path)}: {problem.message} {lack}"
            notes.error(node_type.path, message, problem.fix)
        elif problem.path[-1] not in _CONVERTED_VARIABLES:
            notes.dropped(node_type.path, f"{dotted(problem.path)}: {problem.message}")
    settings = drop_empty({"instance_type": config.at("InstanceType").value})
    if not is_head:
        settings["min"] = node_type.at("min_workers").number(0)
        settings["max"] = node_type.at("max_workers").number(launcher.max_workers)
    settings |= non_default(
        Ec2Head if is_head else Ec2Workers,
        **node_config.launch_settings(config, is_head),
        **mappings,
        setup_commands=_setup_commands(launcher, node_type, start, ray_version, notes),
    )
    settings |= docker.container_settings(launcher, node_type, is_head, notes)
    variables = {name: Located(value, start.path) for name, value in env.items()}
    return Node(config, replace(start, variables=variables), settings)


def _with_node_resources(start: Start, node_type: Located, notes: Notes) -> Json:
    """Merges the node type's resources and labels over those that the flags give."""
    settings = ray_start.flag_settings(start, notes)
    resources = {name: amount.typed for name, amount in node_type.at("resources").entries.items()}
    for flag, name in RESOURCE_FLAGS.items():
        if name in resources:
            settings["start_params"][flag] = resources.pop(name)
    settings["resources"] |= resources
    settings["labels"] |= node_type.at("labels").texts
    return settings


def _setup_commands(
    launcher: Launcher, node_type: Located, start: Start, ray_version: str, notes: Notes
) -> list[str]:
    """Everything that ran before `ray start` becomes a setup command."""
    initialization = (node_type.at(INITIALIZATION) or launcher.root.at(INITIALIZATION)).items
    if image := docker.kept_image(launcher, node_type, start.is_head):
        for command in initialization:
            docker.drop_host_command(command, image.text, notes)
        initialization = []
    before_start = ray_start.commands_before(start, launcher, notes)
    setup = []
    for command in [*initialization, *launcher.setup_commands(node_type), *before_start]:
        if not (text := copy_command(command, ray_version, notes)):
            continue
        setup.append(Located(text, command.path))
        if command in initialization:
            notes.changed(command.path, "This is now a setup command, run once Ray is installed.")
        elif command in before_start:
            notes.changed(command.path, "This is now a setup command, and so runs only once.")
    report_missing_dependencies(setup, launcher, node_type, start.is_head, notes)
    mounts.report_mount_commands(setup, launcher, notes)
    return [command.text for command in setup]
