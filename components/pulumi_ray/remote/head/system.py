"""Controls systemd's units, and keeps a node's operating system from disturbing Ray."""

import getpass
import re
from importlib import resources
from pathlib import Path

from ..node import container
from .commands import output_of, run, run_and_tail
from .host import Host
from .metadata import ClusterConfig, metadata_of

NODE_UNIT, AUTOSCALER_UNIT = "ray-node.service", "ray-autoscaler.service"

# Ubuntu's unattended upgrades restart every service that has an upgraded library loaded.
_NO_RESTARTS = "$nrconf{override_rc}{qr(^(ray-|watchdog-ray))} = 0;\n"
# What a setup command leaves in the background outlives the agent.
_KEEP_PROCESSES = "[Service]\nKillMode=process\n"
# In a container, Ray's processes are Docker's, and would outlive their unit.
_STOP_IN_CONTAINER = (
    f'[Service]\nExecStopPost=-+docker exec {container.NAME} bash -ic "ray stop --force"\n'
)


def systemctl(verb: str, *arguments: str) -> None:
    run("sudo", "systemctl", verb, *arguments)


def is_active(unit: str) -> bool:
    return output_of("systemctl", "is-active", unit).strip() == "active"


def restart_count(unit: str) -> int:
    return int(output_of("systemctl", "show", "--value", "-p", "NRestarts", unit).strip() or 0)


def journal_tail(unit: str) -> str:
    return output_of("sudo", "journalctl", "-u", unit, "-n", "30", "-o", "cat")[-3000:]


def install_in_etc(host: Host, files: dict[str, str]) -> None:
    """Write files as root, by their paths under /etc, and reload systemd."""
    for name, text in files.items():
        run("sudo", "install", "-Dm644", "/dev/stdin", str(host.etc / name), stdin=text.encode())
    systemctl("daemon-reload")


def temp_dir(config: ClusterConfig) -> str:
    """Return where Ray keeps its sockets, logs and runtime environments, on every node."""
    flag = re.search(r"--temp-dir=([^\s']+)", config["head_start_ray_commands"][0])
    return flag[1] if flag else "/tmp/ray"


def log_folder(config: ClusterConfig) -> Path:
    return Path(temp_dir(config), "session_latest", "logs").resolve()


def files_in_etc(config: ClusterConfig) -> dict[str, str]:
    """Return the files that every node needs, by their paths under /etc."""
    return {
        "needrestart/conf.d/ray.conf": _NO_RESTARTS,
        "tmpfiles.d/ray.conf": f"x {temp_dir(config)}\n",  # or old files there are deleted
    }


def configure_head(host: Host, config: ClusterConfig) -> None:
    """Update the head's files in /etc. A running head never reads its user data again."""
    files = files_in_etc(config) | {"systemd/system/ray-head.service.d/kill.conf": _KEEP_PROCESSES}
    files["ray/boot.sh"] = resources.files(__package__).joinpath("boot.sh").read_text()
    if "container" in metadata_of(config).get("surroundings", {}).get(config["head_node_type"], {}):
        files["systemd/system/ray-node.service.d/container.conf"] = _STOP_IN_CONTAINER
    stale = {
        name: text
        for name, text in files.items()
        if not (host.etc / name).exists() or (host.etc / name).read_text() != text
    }
    if stale:
        install_in_etc(host, stale)
    # Or the end of the user's last session, such as `pulumi-ray shell`, would remove the shared
    # memory of jobs. This fails where there is no logind, which is what removes it.
    run_and_tail(["sudo", "loginctl", "enable-linger", getpass.getuser()])
