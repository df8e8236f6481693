"""Lists, tags and terminates a cluster's EC2 instances."""

from collections.abc import Iterator
from typing import Any

Instance = dict[str, Any]

CLUSTER_TAG, GROUP_TAG = "ray-cluster-name", "ray-user-node-type"
# Says which settings a worker was launched with, or that it must be terminated. Ray writes this tag
# at launch and its autoscaler v2 never reads it. A tag of our own would take one of the user's 50.
SETTINGS_TAG, _SETTINGS = "ray-launch-config", "settings-"
OUTDATED = {"Key": SETTINGS_TAG, "Value": "outdated"}
# In any of these states an instance still uses its subnet and its security groups.
ALIVE = ("pending", "running", "shutting-down", "stopping", "stopped")
_BATCH_SIZE, _MAX_FILTER_VALUES = 500, 190


def instances(ec2: Any, cluster: str, kind: str = "*") -> list[Instance]:
    """Return the cluster's instances that are not terminated. `kind` is `head` or `worker`."""
    filters = [
        {"Name": f"tag:{CLUSTER_TAG}", "Values": [cluster]},
        {"Name": "instance-state-name", "Values": ALIVE},
    ]
    alive = _describe(ec2, filters)
    return [instance for instance in alive if kind in ("*", _tag(instance, "ray-node-type"))]


def terminated(ec2: Any, ids: list[str]) -> list[Instance]:
    """Return the instances among `ids` that are terminated or shutting down."""
    filters = [
        {"Name": "instance-id", "Values": ids[:_MAX_FILTER_VALUES]},
        {"Name": "instance-state-name", "Values": ["shutting-down", "terminated"]},
    ]
    return _describe(ec2, filters) if ids else []


def group_of(worker: Instance) -> str:
    return _tag(worker, GROUP_TAG)


def state_of(instance: Instance) -> str:
    return str(instance["State"]["Name"])


def is_outdated(worker: Instance) -> bool:
    return OUTDATED in worker["Tags"]


def settings_of(worker: Instance) -> str | None:
    """Return the fingerprint of a worker's settings. Up to 0.2.0, workers were given none."""
    value = _tag(worker, SETTINGS_TAG)
    return value.removeprefix(_SETTINGS) if value.startswith(_SETTINGS) else None


def settings_tag(fingerprint: str) -> dict[str, str]:
    return {SETTINGS_TAG: _SETTINGS + fingerprint}


def mark_settings(ec2: Any, workers: list[Instance], fingerprint: str) -> None:
    for ids in _id_batches(workers):
        ec2.create_tags(
            Resources=ids, Tags=[{"Key": SETTINGS_TAG, "Value": _SETTINGS + fingerprint}]
        )


def is_set_up(worker: Instance) -> bool:
    return _tag(worker, "ray-node-status") == "up-to-date"


def mark_outdated(ec2: Any, workers: list[Instance]) -> None:
    """Tag workers for the autoscaler to drain and terminate. `pulumi up` waits for that."""
    for ids in _id_batches([worker for worker in workers if not is_outdated(worker)]):
        ec2.create_tags(Resources=ids, Tags=[OUTDATED])


def terminate(ec2: Any, nodes: list[Instance]) -> None:
    for ids in _id_batches([node for node in nodes if state_of(node) != "shutting-down"]):
        ec2.terminate_instances(InstanceIds=ids)


def _describe(ec2: Any, filters: list[Any]) -> list[Instance]:
    pages = ec2.get_paginator("describe_instances").paginate(Filters=filters)
    return list(pages.search("Reservations[].Instances[]"))


def _tag(instance: Instance, key: str) -> str:
    return next((tag["Value"] for tag in instance["Tags"] if tag["Key"] == key), "")


def _id_batches(nodes: list[Instance]) -> Iterator[list[str]]:
    for start in range(0, len(nodes), _BATCH_SIZE):
        yield [node["InstanceId"] for node in nodes[start : start + _BATCH_SIZE]]
