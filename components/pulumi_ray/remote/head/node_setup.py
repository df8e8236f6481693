"""What the head adds to the setup of nodes: the agent's subcommands, its SSH key and a watchdog.

The cluster YAML has the commands as the user wrote them. A node's container, volumes, files and
secrets are under `metadata`.
"""

import copy
import json
import re
import shlex
from contextlib import suppress

import yaml

from ..node.settings import Node
from . import cloudwatch, system
from .host import Host
from .metadata import ClusterConfig, metadata_of

# This many setup commands run on the host first. They write `env` and install the agent's Python.
HOST_COMMANDS = 2
WORKERS_AGENT, _RUN = "~/.ray/agent.py", "~/.ray/run"
_PREPARE = f"python3 {WORKERS_AGENT} prepare"
PREPARE_STEP = "prepare the container, volumes and files"

# Workers terminate when they power off.
_WATCHDOG = """\
# Usage: watchdog.sh HEAD_ADDRESS GCS_PORT SECONDS. Ends this worker once its head is lost.
seen=$SECONDS
while ((SECONDS - seen < $3)); do
  timeout 5 bash -c ': <"/dev/tcp/$0/$1"' "$1" "$2" 2>/dev/null && seen=$SECONDS
  sleep 10
done
systemctl poweroff
"""
_WATCHDOG_UNIT = """\
[Unit]
Description=Ends this Ray worker once its head is lost

[Service]
ExecStart=/bin/bash /etc/ray/watchdog.sh {address} {port} {seconds}
Restart=on-failure

[Install]
WantedBy=multi-user.target
"""


def needs_prepare(config: ClusterConfig) -> bool:
    return not metadata_of(config).keys().isdisjoint(["surroundings", "volumes", "files"])


def has_runtime(config: ClusterConfig, group: str) -> bool:
    """Return whether a group's commands need a container or secrets."""
    return group in metadata_of(config).get("surroundings", {})


def in_runtime(command: str) -> str:
    """Wrap a command so that it runs in its node's container and with its secrets."""
    return f"{_RUN} {shlex.quote(command)}"


def original_command(command: str) -> str | None:
    """Return a worker's command as the user wrote it, or None if it is our own `prepare`."""
    command = re.sub(r"^(export RAY_\w+=\S*; )+", "", command)
    with suppress(ValueError):  # the user's own call of the wrapper
        if command.startswith(f"{_RUN} "):
            _, command = shlex.split(command)
    return None if command.startswith(_PREPARE) else command


def file_settings(host: Host, config: ClusterConfig) -> Node:
    files = metadata_of(config).get("files", {})
    return Node(region=host.region, bucket=host.cluster, files=files)


def prepare_settings(host: Host, config: ClusterConfig, group: str) -> str:
    """Return the argument of `prepare` for a node of this group."""
    metadata = metadata_of(config)
    node = Node(
        temp_dir=system.temp_dir(config),
        has_gpus=bool(config["available_node_types"][group]["resources"].get("GPU")),
        volumes=metadata.get("volumes", {}),
    )
    runtime = metadata.get("surroundings", {}).get(group, {})
    return json.dumps({**node, **file_settings(host, config), **runtime})


def with_worker_setup(host: Host, config: ClusterConfig) -> ClusterConfig:
    """Return the cluster YAML with everything that the head adds for its workers."""
    if needs_prepare(config):
        config = config | _prepare_overrides(host, config)
    config = copy.deepcopy(config)
    user_data = yaml.safe_dump(_cloud_config(host, config))
    for section in (config, *config["available_node_types"].values()):
        if "UserData" in section.get("node_config", {}):
            section["node_config"]["UserData"] += user_data
        # Ray wraps a command in parentheses. A comment or a here-document would swallow the second.
        for index, command in enumerate(section.get("worker_setup_commands", [])):
            if re.search("[#\n]", command):
                section["worker_setup_commands"][index] += "\n"
        # Ray runs these commands on the host, and a failure fails the worker's setup.
        if "logs" in metadata_of(config) and "initialization_commands" in section:
            start_logs = shlex.join(cloudwatch.start_command(host))
            section["initialization_commands"] = [*section["initialization_commands"], start_logs]
    return config


def _prepare_overrides(host: Host, config: ClusterConfig) -> ClusterConfig:
    """Return the keys that give workers the agent, run `prepare`, and wrap the later commands."""
    # All groups share their start commands, so if one needs the wrapper, all get it.
    wrap = in_runtime if "surroundings" in metadata_of(config) else str
    node_types = dict(config["available_node_types"])
    for group in node_types.keys() - {config["head_node_type"]}:
        commands = node_types[group].get("worker_setup_commands", config["worker_setup_commands"])
        prepare = f"{_PREPARE} {shlex.quote(prepare_settings(host, config, group))}"
        commands = [*commands[:HOST_COMMANDS], prepare, *map(wrap, commands[HOST_COMMANDS:])]
        node_types[group] = node_types[group] | {"worker_setup_commands": commands}
    return {
        "available_node_types": node_types,
        "worker_start_ray_commands": list(map(wrap, config["worker_start_ray_commands"])),
        "file_mounts": config["file_mounts"] | {WORKERS_AGENT: str(host.agent)},
    }


def _cloud_config(host: Host, config: ClusterConfig) -> dict[str, object]:
    """Return the part of a worker's user data that needs the head's key and address."""
    metadata = metadata_of(config)
    unit = _WATCHDOG_UNIT.format(
        address=host.address,
        port=metadata["gcs_port"],
        seconds=metadata["orphan_timeout_minutes"] * 60,
    )
    in_etc = system.files_in_etc(config) | cloudwatch.files_in_etc(config)
    return {
        "ssh_authorized_keys": [(host.ray_home / "ssh_key.pub").read_text().strip()],
        "write_files": [
            {"path": "/etc/ray/watchdog.sh", "content": _WATCHDOG},
            {"path": "/etc/systemd/system/watchdog-ray.service", "content": unit},
            *({"path": f"/etc/{name}", "content": text} for name, text in in_etc.items()),
        ],
        "runcmd": [["systemctl", "enable", "--now", "--no-block", "watchdog-ray.service"]],
    }
