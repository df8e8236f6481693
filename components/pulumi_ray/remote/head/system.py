"""Keeps a node's operating system from undoing Ray."""

import re

from ..node import container
from .commands import run
from .host import Host
from .metadata import ClusterConfig, metadata_of

# Ubuntu's unattended upgrades restart every service that has an upgraded library loaded.
_NO_RESTARTS = "$nrconf{override_rc}{qr(^(ray-|watchdog-ray))} = 0;\n"
# What a setup command leaves in the background outlives the agent.
_KEEP_PROCESSES = "[Service]\nKillMode=process\n"
# In a container, Ray's processes are Docker's, and would outlive their unit.
_STOP_IN_CONTAINER = (
    f'[Service]\nExecStopPost=-+docker exec {container.NAME} bash -ic "ray stop --force"\n'
)


def temp_dir(config: ClusterConfig) -> str:
    """Where Ray keeps its sockets, logs and runtime environments, on the head and on workers."""
    found = re.search(r"--temp-dir=([^\s']+)", config["head_start_ray_commands"][0])
    return found[1] if found else "/tmp/ray"


def files_in_etc(config: ClusterConfig) -> dict[str, str]:
    return {
        "needrestart/conf.d/ray.conf": _NO_RESTARTS,
        "tmpfiles.d/ray.conf": f"x {temp_dir(config)}\n",  # or what is old there is deleted
    }


def protect_head(host: Host, config: ClusterConfig) -> None:
    """Not in the user data, which a running head never reads again."""
    files = files_in_etc(config) | {"systemd/system/ray-head.service.d/kill.conf": _KEEP_PROCESSES}
    if "container" in metadata_of(config).get("surroundings", {}).get(config["head_node_type"], {}):
        files["systemd/system/ray-node.service.d/container.conf"] = _STOP_IN_CONTAINER
    paths = {host.etc / name: text for name, text in files.items()}
    if stale := [path for path in paths if not path.exists() or path.read_text() != paths[path]]:
        for path in stale:
            run("sudo", "install", "-Dm644", "/dev/stdin", str(path), stdin=paths[path].encode())
        run("sudo", "systemctl", "daemon-reload")
