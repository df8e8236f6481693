"""Drains outdated workers, and then ends them."""

# mypy: disable-error-code="attr-defined"

import time
from typing import Any

from ray.autoscaler.v2.sdk import get_cluster_resource_state
from ray.core.generated.autoscaler_pb2 import DrainNodeReason, NodeStatus

from ..shared import fleet
from .status import log

# As for a Spot notice: Serve moves its replicas, and tasks that are lost do not use up a retry.
_PREEMPTION = DrainNodeReason.DRAIN_NODE_REASON_PREEMPTION
_SECONDS_UNTIL_SHOWN = 10


def nodes_of(gcs: Any) -> list[Any]:
    return list(get_cluster_resource_state(gcs).node_states)


class Drain:
    def __init__(self, ec2: Any, gcs: Any, seconds: int) -> None:
        self._ec2, self._gcs, self._seconds = ec2, gcs, seconds
        self._deadlines: dict[str, float] = {}

    def advance(self, outdated: list[fleet.Instance], nodes: dict[str, str]) -> None:
        """`nodes` has the id of each instance's live Ray node, which exits once it is drained."""
        done, told = [], set()
        for worker in outdated:
            name = worker["InstanceId"]
            if name in nodes and name not in self._deadlines:
                log(f"drain {name} of group {fleet.group_of(worker)}")
                deadline = time.time() + self._seconds
                self._gcs.drain_node(
                    nodes[name], _PREEMPTION, "Its settings changed.", int(deadline * 1000)
                )
                self._deadlines[name] = deadline
                told.add(name)
            if name not in nodes or time.time() >= self._deadlines[name]:
                done.append(worker)
        fleet.terminate(self._ec2, done)
        self._wait_until_shown(told)

    def _wait_until_shown(self, told: set[str]) -> None:
        """Ray stops outright a node above its group's `max`, unless GCS shows it as draining."""
        deadline = time.monotonic() + _SECONDS_UNTIL_SHOWN
        working = (NodeStatus.RUNNING, NodeStatus.IDLE)
        while told and time.monotonic() < deadline:
            told &= {each.instance_id for each in nodes_of(self._gcs) if each.status in working}
            time.sleep(0.1)
