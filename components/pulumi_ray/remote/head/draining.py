"""Takes workers out of Ray: outdated ones by a deadline, and stale ones once they are idle."""

# mypy: disable-error-code="attr-defined"

import time
from typing import Any

from ray.autoscaler.v2.sdk import get_cluster_resource_state
from ray.core.generated.autoscaler_pb2 import DrainNodeReason, NodeStatus

from ..shared import fleet
from .reporter import log

RayNodes = dict[str, Any]  # the live ones, by instance. A node exits once it is drained

WORKING = (NodeStatus.RUNNING, NodeStatus.IDLE)
# As for a Spot notice: Serve moves its replicas, and tasks that are lost do not use up a retry.
_PREEMPTION = DrainNodeReason.DRAIN_NODE_REASON_PREEMPTION
# The raylet itself refuses this if it has a task, an actor, a placement group or an object.
_IF_IDLE = DrainNodeReason.DRAIN_NODE_REASON_IDLE_TERMINATION
_MESSAGE = "Its settings changed."
_MIN_IDLE_SECONDS = 10  # more than a pause between two tasks
_SECONDS_UNTIL_DRAIN_SHOWS = 10


def ray_nodes(gcs: Any) -> list[Any]:
    return list(get_cluster_resource_state(gcs).node_states)


class Drainer:
    def __init__(self, ec2: Any, gcs: Any, seconds: int) -> None:
        self._ec2, self._gcs, self._seconds = ec2, gcs, seconds
        self._deadlines: dict[str, float] = {}

    def advance(self, outdated: list[fleet.Instance], nodes: RayNodes) -> None:
        """Start to drain each worker, and terminate those that are drained or out of time."""
        finished, started = [], set()
        for worker in outdated:
            name = worker["InstanceId"]
            if name in nodes and name not in self._deadlines:
                log(f"drain {name} of group {fleet.group_of(worker)}")
                deadline = time.time() + self._seconds
                node_id = nodes[name].node_id.hex()
                self._gcs.drain_node(node_id, _PREEMPTION, _MESSAGE, int(deadline * 1000))
                self._deadlines[name] = deadline
                started.add(name)
            if name not in nodes or time.time() >= self._deadlines[name]:
                finished.append(worker)
        fleet.terminate(self._ec2, finished)
        self._wait_until_draining(started)

    def drain_idle(self, nodes: list[Any], limit: int) -> set[str]:
        """Drain at most `limit` of these nodes, if they hold no work. Return their instances."""
        drained: set[str] = set()
        for node in nodes:
            is_idle = node.status == NodeStatus.IDLE
            if (
                len(drained) < limit
                and is_idle
                and node.idle_duration_ms >= _MIN_IDLE_SECONDS * 1e3
            ):
                is_accepted, _ = self._gcs.drain_node(node.node_id.hex(), _IF_IDLE, _MESSAGE, 0)
                if is_accepted:
                    log(f"replace {node.instance_id}, which is idle and has earlier settings")
                    drained.add(node.instance_id)
        self._wait_until_draining(drained)
        return drained

    def _wait_until_draining(self, instances: set[str]) -> None:
        """Wait until GCS shows the drains, or Ray would stop a node above its `max` at once."""
        deadline = time.monotonic() + _SECONDS_UNTIL_DRAIN_SHOWS
        while instances and time.monotonic() < deadline:
            nodes = ray_nodes(self._gcs)
            instances = instances & {node.instance_id for node in nodes if node.status in WORKING}
            time.sleep(0.1)
