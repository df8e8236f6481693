"""Fits a node's container, volumes, files and secrets in among its commands.

The cluster YAML has the commands as they were typed, and these settings under `metadata`.
"""

import json
import re
import shlex
from contextlib import suppress

from ..node.settings import Node
from . import system
from .host import Host
from .metadata import ClusterConfig, metadata_of

# The first setup commands write `env` and install the Python that the agent runs on.
ON_THE_HOST = 2
WORKERS_AGENT, _RUN = "~/.ray/agent.py", "~/.ray/run"
_PREPARE = f"python3 {WORKERS_AGENT} prepare"
PREPARE_STEP = "prepare the container, volumes and files"


def is_needed(config: ClusterConfig) -> bool:
    return not metadata_of(config).keys().isdisjoint(["surroundings", "volumes", "files"])


def is_surrounded(config: ClusterConfig, group: str) -> bool:
    return group in metadata_of(config).get("surroundings", {})


def files_of(host: Host, config: ClusterConfig) -> Node:
    files = metadata_of(config).get("files", {})
    return Node(region=host.region, bucket=host.cluster, files=files)


def settings_of(host: Host, config: ClusterConfig, group: str) -> str:
    metadata = metadata_of(config)
    node = Node(
        temp_dir=system.temp_dir(config),
        has_gpus=bool(config["available_node_types"][group]["resources"].get("GPU")),
        volumes=metadata.get("volumes", {}),
    )
    surroundings = metadata.get("surroundings", {}).get(group, {})
    return json.dumps({**node, **files_of(host, config), **surroundings})


def surrounded(command: str) -> str:
    return f"{_RUN} {shlex.quote(command)}"


def for_workers(host: Host, config: ClusterConfig) -> ClusterConfig:
    """What to change in the cluster YAML that Ray gets."""
    if not is_needed(config):
        return {}
    # All groups share their start commands, so if one needs the wrapper, all get it.
    wrap = surrounded if "surroundings" in metadata_of(config) else str
    node_types = dict(config["available_node_types"])
    for group in node_types.keys() - {config["head_node_type"]}:
        commands = node_types[group].get("worker_setup_commands", config["worker_setup_commands"])
        prepare = f"{_PREPARE} {shlex.quote(settings_of(host, config, group))}"
        commands = [*commands[:ON_THE_HOST], prepare, *map(wrap, commands[ON_THE_HOST:])]
        node_types[group] = node_types[group] | {"worker_setup_commands": commands}
    return {
        "available_node_types": node_types,
        "worker_start_ray_commands": list(map(wrap, config["worker_start_ray_commands"])),
        "file_mounts": config["file_mounts"] | {WORKERS_AGENT: str(host.agent)},
    }


def as_typed(command: str) -> str | None:
    """A worker's command without what Ray and `for_workers` have added, or None if it is ours."""
    command = re.sub(r"^(export RAY_\w+=\S*; )+", "", command)
    with suppress(ValueError):  # not ours after all
        if command.startswith(f"{_RUN} "):
            _, command = shlex.split(command)
    return None if command.startswith(_PREPARE) else command
