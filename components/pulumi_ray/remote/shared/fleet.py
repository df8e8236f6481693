"""A cluster's instances, as EC2 describes them."""

from collections.abc import Iterator
from typing import Any

Instance = dict[str, Any]

CLUSTER_TAG, GROUP_TAG = "ray-cluster-name", "ray-user-node-type"
# The mark of a worker that must end. Ray writes this tag at launch and its autoscaler v2 never
# reads it. A tag of our own would take one of the user's 50.
OUTDATED = {"Key": "ray-launch-config", "Value": "outdated"}
# In any of these states an instance holds on to its subnet and its groups.
ALIVE = ("pending", "running", "shutting-down", "stopping", "stopped")
_BATCH, _MOST_FILTER_VALUES = 500, 190


def instances(ec2: Any, cluster: str, kind: str = "*") -> list[Instance]:
    """Those that are alive. `kind` is `head` or `worker`."""
    filters = [
        {"Name": f"tag:{CLUSTER_TAG}", "Values": [cluster]},
        {"Name": "instance-state-name", "Values": ALIVE},
    ]
    return [each for each in _matching(ec2, filters) if kind in ("*", _tag(each, "ray-node-type"))]


def terminated(ec2: Any, ids: list[str]) -> list[Instance]:
    """Those among these that are terminated, or on their way there."""
    filters = [
        {"Name": "instance-id", "Values": ids[:_MOST_FILTER_VALUES]},
        {"Name": "instance-state-name", "Values": ["shutting-down", "terminated"]},
    ]
    return _matching(ec2, filters) if ids else []


def group_of(worker: Instance) -> str:
    return _tag(worker, GROUP_TAG)


def state_of(instance: Instance) -> str:
    return str(instance["State"]["Name"])


def is_outdated(worker: Instance) -> bool:
    return OUTDATED in worker["Tags"]


def is_set_up(worker: Instance) -> bool:
    return _tag(worker, "ray-node-status") == "up-to-date"


def mark_outdated(ec2: Any, workers: list[Instance]) -> None:
    """The autoscaler then drains and ends them, and `pulumi up` waits until they are gone."""
    for ids in _batches([each for each in workers if not is_outdated(each)]):
        ec2.create_tags(Resources=ids, Tags=[OUTDATED])


def terminate(ec2: Any, doomed: list[Instance]) -> None:
    for ids in _batches([each for each in doomed if state_of(each) != "shutting-down"]):
        ec2.terminate_instances(InstanceIds=ids)


def _matching(ec2: Any, filters: list[Any]) -> list[Instance]:
    pages = ec2.get_paginator("describe_instances").paginate(Filters=filters)
    return list(pages.search("Reservations[].Instances[]"))


def _tag(instance: Instance, key: str) -> str:
    return next((each["Value"] for each in instance["Tags"] if each["Key"] == key), "")


def _batches(some: list[Instance]) -> Iterator[list[str]]:
    for start in range(0, len(some), _BATCH):
        yield [each["InstanceId"] for each in some[start : start + _BATCH]]
