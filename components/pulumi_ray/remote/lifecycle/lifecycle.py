"""The Lambda of an EC2 cluster. It generates the token, waits for the head, and ends workers.

A Lambda runs with the stack's own AWS provider and on a plain `pulumi destroy`, which neither a
dynamic provider nor a resource hook does.
"""

import time
from typing import Any

from . import auth_token
from .ending import empty_subnet, end_all, leave_subnets_open, open_subnet
from .waiting import wait_until_ready


def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    """Any other event, such as the daily one, only keeps the function active."""
    if parameter := event.get("generate_token"):
        auth_token.generate_if_missing(parameter, context)
    match event:
        case {"action": "edit"}:
            return {"time": time.time()}
        case {"action": "ready", "cluster": cluster, "head": head, "sha256": sha256}:
            wait_until_ready(cluster, head, sha256, event.get("with_workers", True), context)
        case {"action": "suspend", "cluster": cluster}:
            end_all(cluster, "up", context)
        case {"action": "subnet", "tf": {"action": "create"}}:
            open_subnet(event["cluster"], event["subnet"], context)
        case {"action": "subnet", "tf": {"action": "delete"}}:
            empty_subnet(event["cluster"], event["subnet"], context)
        case {"action": "workers", "tf": {"action": "update"}, "owns_subnets": False}:
            leave_subnets_open(event["cluster"], context)
        case {"action": "workers", "tf": {"action": "delete"}}:
            end_all(event["cluster"], "destroy", context)
            if event["token_parameter"] != event.get("named_token"):
                auth_token.delete(event["token_parameter"])
    return {}
