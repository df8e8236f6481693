"""Turns this process into Ray's node, or into its autoscaler."""

import json
import os
import re
import sys
import time
from pathlib import Path

import yaml

from .health import answers
from .host import Host
from .metadata import metadata_of


def become(host: Host, service: str) -> None:
    config = yaml.safe_load(host.cluster_yaml.read_bytes())
    (start,) = config["head_start_ray_commands"]
    node_type = config["available_node_types"][config["head_node_type"]]
    # What `ray up` would export. Without the id and the type, the autoscaler launches nothing.
    os.environ.update(
        RAY_enable_autoscaler_v2="1",
        RAY_CLOUD_INSTANCE_ID=host.instance,
        RAY_NODE_TYPE_NAME=config["head_node_type"],
        RAY_OVERRIDE_RESOURCES=json.dumps(node_type["resources"]),
        RAY_OVERRIDE_LABELS=json.dumps(node_type.get("labels", {})),
    )
    os.chdir(host.home)
    if service == "node":
        os.execvp("bash", ["bash", "-c", start])
    while not answers(host, metadata_of(config), "gcs"):
        time.sleep(0.5)
    temp = next(iter(re.findall(r"--temp-dir=([^\s']+)", start)), "/tmp/ray")
    flags = {
        "gcs-address": f"{host.address}:{metadata_of(config)['gcs_port']}",
        "monitor-ip": host.address,
        "autoscaling-config": host.bootstrap_config,
        "logs-dir": Path(temp, "session_latest", "logs").resolve(),
        "logging-rotate-bytes": 64 * 2**20,
        "logging-rotate-backup-count": 5,
    }
    monitor = [sys.executable, "-u", "-m", "ray.autoscaler.v2.monitor"]
    os.execv(sys.executable, [*monitor, *(f"--{flag}={value}" for flag, value in flags.items())])
