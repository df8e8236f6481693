"""What the head gives its workers, and which of them it ends."""

import copy
import re

import yaml

from ..shared import fleet
from . import cloudwatch, edits, logs, system
from .host import Host
from .metadata import ClusterConfig, metadata_of

# Workers terminate when they power off.
WATCHDOG = """\
# Usage: watchdog.sh HEAD_ADDRESS GCS_PORT SECONDS. Ends this worker once its head is lost.
seen=$SECONDS
while ((SECONDS - seen < $3)); do
  timeout 5 bash -c ': <"/dev/tcp/$0/$1"' "$1" "$2" 2>/dev/null && seen=$SECONDS
  sleep 10
done
systemctl poweroff
"""
WATCHDOG_UNIT = """\
[Unit]
Description=Ends this Ray worker once its head is lost

[Service]
ExecStart=/bin/bash /etc/ray/watchdog.sh {address} {port} {seconds}
Restart=on-failure

[Install]
WantedBy=multi-user.target
"""


def with_key_and_watchdog(host: Host, config: ClusterConfig) -> ClusterConfig:
    """The cluster YAML with what only the head can add: its key, and its address to watch."""
    config, metadata = copy.deepcopy(config), metadata_of(config)
    unit = WATCHDOG_UNIT.format(
        address=host.address,
        port=metadata["gcs_port"],
        seconds=metadata["orphan_timeout_minutes"] * 60,
    )
    in_etc = system.files_in_etc(config) | cloudwatch.files_in_etc(config)
    additions = {
        "ssh_authorized_keys": [(host.ray_home / "ssh_key.pub").read_text().strip()],
        "write_files": [
            {"path": "/etc/ray/watchdog.sh", "content": WATCHDOG},
            {"path": "/etc/systemd/system/watchdog-ray.service", "content": unit},
            *({"path": f"/etc/{name}", "content": text} for name, text in in_etc.items()),
        ],
        "runcmd": [["systemctl", "enable", "--now", "--no-block", "watchdog-ray.service"]],
    }
    for holder in (config, *config["available_node_types"].values()):
        if "UserData" in holder.get("node_config", {}):
            holder["node_config"]["UserData"] += yaml.safe_dump(additions)
        # Ray wraps a command in parentheses. A comment or a here-document would swallow the second.
        for index, command in enumerate(holder.get("worker_setup_commands", [])):
            if re.search("[#\n]", command):
                holder["worker_setup_commands"][index] += "\n"
    logs.add_to_workers(host, config)
    return config


def end_all(host: Host) -> None:
    """They do not know the new key, and Ray would wait half an hour before replacing them."""
    ec2 = host.client("ec2")
    workers = fleet.instances(ec2, host.cluster, "worker")
    fleet.mark_outdated(ec2, workers)
    fleet.terminate(ec2, workers)


def outdate(host: Host, old: ClusterConfig, new: ClusterConfig) -> None:
    ec2 = host.client("ec2")
    workers = fleet.instances(ec2, host.cluster, "worker")
    fleet.mark_outdated(ec2, [each for each in workers if edits.must_end(each, old, new)])
