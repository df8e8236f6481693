"""Turns this process into Ray's node, or into its autoscaler."""

import json
import os

from ..node import actions
from . import cluster_yaml, preparing
from .host import Host


def become(host: Host, service: str) -> None:
    config = cluster_yaml.installed(host)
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
        if preparing.is_surrounded(config, config["head_node_type"]):
            actions.run_head(start, host.bootstrap_config)
        os.execvp("bash", ["bash", "-c", start])
    # Only now, since Ray reads its variables when it is imported.
    from .autoscaler import run

    run(host)
