"""The head and the worker groups, from a launcher's node types."""

from typing import NamedTuple

from pulumi_ray.core.data import Json, drop_empty, without_nulls
from pulumi_ray.core.problems import dotted
from pulumi_ray.ec2.cluster.cluster_yaml import read_fallback
from pulumi_ray.ec2.cluster.commands import read_setup
from pulumi_ray.ec2.cluster.settings import GROUP_NAME, HEAD, Ec2Head, Ec2Node, Ec2Workers
from pulumi_ray.ec2.features.node_runtime import read_surroundings
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.ray_start import Start
from pulumi_ray.importer.launcher import commands, docker, flags, node_config
from pulumi_ray.importer.notes import Notes
from pulumi_ray.importer.settings import drop_invalid, non_default
from pulumi_ray.upstream.flags import RESOURCE_FLAGS
from pulumi_ray.upstream.listeners import LISTENERS

_READ_KEYS = (
    "docker initialization_commands labels max_workers min_workers node_config resources "
    "worker_setup_commands"
)
_READ_VARIABLES = ("RAY_AUTH_MODE", *(each.variable for each in LISTENERS.values()))
LEGACY_KEYS = {"head": "head_node", "workers": "worker_nodes"}
_RAYS_TYPE = {"InstanceType": "m5.large"}
_RAYS_DEFAULTS: Json = {
    "head": {"BlockDeviceMappings": [{"DeviceName": "/dev/sda1", "Ebs": {"VolumeSize": 256}}]},
    "workers": {"InstanceMarketOptions": {"MarketType": "spot"}},
}


class Node(NamedTuple):
    config: Located  # its RunInstances parameters
    start: Start
    settings: Json


def with_node_types(notes: Notes) -> Json:
    """A copy in today's form. Before node types, a file had one head and one kind of worker."""
    document: Json = without_nulls(notes.document)
    if Launcher(Located(document)).node_types:
        return document
    types: Json = {}
    for name, key in LEGACY_KEYS.items():
        if isinstance(given := document.pop(key, None), dict):
            notes.changed((key,), f"is now the node type {name}.")
        else:
            notes.assumed((), f"the node type {name} is Ray's default.")
            given = _RAYS_DEFAULTS[name]
        types[name] = {"node_config": _RAYS_TYPE | given}
    types["workers"]["min_workers"] = document.pop("min_workers", 0)
    return document | {"available_node_types": types, "head_node_type": "head"}


def nodes_of(launcher: Launcher, ray: str, notes: Notes) -> dict[str, Node]:
    """By their new names, the head first."""
    if not launcher.head:
        fix = "Name the head's, and import it again."
        notes.fault(("head_node_type",), "names none of the node types.", fix, "launcher-key")
    nodes = {HEAD: _node(launcher, launcher.head, None, ray, notes)}
    for given, spec in launcher.node_types.items():
        # Ray launches workers of the head's type too, if that is given a max_workers.
        if given in launcher.workers or spec.at("max_workers").integer:
            name = notes.name(spec.path, given, GROUP_NAME, nodes)
            nodes[name] = _node(launcher, spec, given, ray, notes)
    return nodes


def _node(
    launcher: Launcher, spec: Located, worker_type: str | None, ray: str, notes: Notes
) -> Node:
    is_head, config = worker_type is None, spec.at("node_config")
    for key in (key for key in spec.entries if key not in _READ_KEYS.split()):
        notes.dropped((*spec.path, key), "a node has no such setting.")
    start = flags.settled(commands.start_of(launcher, worker_type), notes)
    if launcher.is_rendered_by_us:
        setup = read_setup(launcher.setup_commands(spec))
    else:
        setup = commands.foreign_setup(launcher, spec, start, ray, notes)
        node_config.note_defaults(config, notes)
        docker.note_image(launcher, spec, is_head, notes)
    env = setup.get("env", {})
    start = commands.with_variables(start, env)

    mappings = {"env": dict(env), **_offered(spec, commands.flag_settings(start, notes))}
    for problem in drop_invalid(Ec2Node, mappings):
        if problem.path[-1] not in _READ_VARIABLES:
            notes.dropped(spec.path, f"{dotted(problem.path)} {problem.message}")
    sizes = {
        "min": spec.at("min_workers").number(0),
        "max": spec.at("max_workers").number(launcher.max_workers),
    }
    others = non_default(
        Ec2Head if is_head else Ec2Workers,
        **node_config.launch_settings(config, is_head, launcher.is_rendered_by_us),
        **mappings,
        pip=setup.get("pip"),
        setup_commands=setup["setup_commands"],
    )
    kind = drop_empty({"instance_type": config.at("InstanceType").value})
    metadata = launcher.root.at("metadata")
    if worker_type and launcher.is_rendered_by_us:
        others |= drop_empty({"fallback": read_fallback(metadata, worker_type)})
        others |= drop_empty(
            {"capacity_reservation": metadata.at("reservations", worker_type).value}
        )
    if launcher.is_rendered_by_us:
        others |= read_surroundings(metadata, worker_type or HEAD)
    elif image := docker.kept_image(launcher, spec, is_head):
        others["container"] = {"image": image.text}
    return Node(config, start, kind | ({} if is_head else sizes) | others)


def _offered(spec: Located, from_flags: Json) -> Json:
    """What a node offers Ray. The node type's word counts before that of the flags."""
    resources = {name: each.typed for name, each in spec.at("resources").entries.items()}
    built_in = {
        flag: resources.pop(name) for flag, name in RESOURCE_FLAGS.items() if name in resources
    }
    return {
        "start_params": from_flags["start_params"] | built_in,
        "resources": from_flags["resources"] | resources,
        "labels": from_flags["labels"] | spec.at("labels").texts,
    }
