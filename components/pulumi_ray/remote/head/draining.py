"""Drains outdated workers, and then ends them."""

import time
from typing import Any

from ..shared import fleet
from .status import log

# As for a Spot notice: Serve moves its replicas, and tasks that are lost do not use up a retry.
_PREEMPTION = 2


class Drain:
    def __init__(self, ec2: Any, gcs: Any, seconds: int) -> None:
        self._ec2, self._gcs, self._seconds = ec2, gcs, seconds
        self._deadlines: dict[str, float] = {}

    def advance(self, outdated: list[fleet.Instance], nodes: dict[str, str]) -> None:
        """`nodes` has the id of each instance's live Ray node, which exits once it is drained."""
        done = []
        for worker in outdated:
            name = worker["InstanceId"]
            if name in nodes and name not in self._deadlines:
                log(f"drain {name} of group {fleet.group_of(worker)}")
                deadline = time.time() + self._seconds
                self._gcs.drain_node(
                    nodes[name], _PREEMPTION, "Its settings changed.", int(deadline * 1000)
                )
                self._deadlines[name] = deadline
            if name not in nodes or time.time() >= self._deadlines[name]:
                done.append(worker)
        fleet.end(self._ec2, done)
