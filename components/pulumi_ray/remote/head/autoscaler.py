"""Runs Ray's autoscaler v2, with a supervisor around each of its rounds."""

# mypy: disable-error-code="assignment, attr-defined, method-assign, misc"

import collections
import contextlib
import logging
import runpy
import socket
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml
from ray._raylet import GcsClient
from ray.autoscaler._private import updater
from ray.autoscaler._private.aws import node_provider
from ray.autoscaler.v2.autoscaler import Autoscaler
from ray.autoscaler.v2.sdk import get_cluster_resource_state
from ray.core.generated.autoscaler_pb2 import DrainNodeReason, NodeStatus

from ..shared import fleet
from ..shared.report import Group
from . import health, system
from .failures import FailureStreak, GroupAttempts
from .host import Host, write_privately
from .metadata import ClusterConfig, metadata_of
from .node_provider import extend_provider
from .reporter import log

# Ray leaves five seconds between rounds, and a worker needs two of them before its setup begins.
_EXTRA_ROUNDS, _EXTRA_ROUND_SECONDS = 4, 0.5
# As for a Spot notice: Serve moves its replicas, and tasks that are lost do not use up a retry.
_PREEMPTION = DrainNodeReason.DRAIN_NODE_REASON_PREEMPTION
_SECONDS_UNTIL_DRAIN_SHOWS = 10


class Supervisor(logging.Handler):
    """Drains outdated workers before each round, and records how the round went."""

    def __init__(self, host: Host, config: ClusterConfig, gcs: Any) -> None:
        super().__init__(logging.ERROR)
        self._host, self._config, self._gcs, self._ec2 = host, config, gcs, host.client("ec2")
        self._drainer = _Drainer(self._ec2, gcs, metadata_of(config)["drain_seconds"])
        self._errors: FailureStreak[str] = FailureStreak()
        self._has_worked = False
        self._running: collections.Counter[str] = collections.Counter()
        self.attempts = collections.defaultdict[str, GroupAttempts](GroupAttempts)

    def emit(self, record: logging.LogRecord) -> None:
        """Record a round's exception, which Ray only logs."""
        self._errors.add(self.format(record)[-3000:])

    def config_for_ray(self) -> ClusterConfig:
        """Return the cluster YAML, with an empty node type for each group that has been removed.

        Every round fails if Ray meets a worker of an unknown group, even a dead one.
        """
        seen = {
            *map(fleet.group_of, self._workers()),
            *(node.ray_node_type_name for node in _ray_nodes(self._gcs)),
        }
        empty = {
            name: {"max_workers": 0, "resources": {}, "node_config": {}} for name in seen if name
        }
        return self._config | {"available_node_types": empty | self._config["available_node_types"]}

    def run_round(self, ray_round: Callable[[], Any]) -> Any:
        try:
            self._update_workers()
        except Exception:
            self._errors.add(traceback.format_exc()[-3000:])
            traceback.print_exc()
            state = ray_round()
        else:
            if state := self._repeat_while_launching(ray_round):
                self._errors.reset()
                self._has_worked = True
        if state:
            # GCS drops a report that is older than its last, and Ray counts from 0 at each start.
            state.autoscaler_state_version = time.time_ns()
        outcome = health.Round(
            time.time(), self._has_worked, self._errors.persistent, self._groups()
        )
        health.write_last_round(self._host, outcome)
        return state

    def _workers(self) -> list[fleet.Instance]:
        return fleet.instances(self._ec2, self._host.cluster, "worker")

    def _update_workers(self) -> None:
        """Drain the outdated workers, record the boots that failed, and count the rest."""
        workers = self._workers()
        alive = (node for node in _ray_nodes(self._gcs) if node.status != NodeStatus.DEAD)
        node_ids = {node.instance_id: node.node_id.hex() for node in alive}
        outdated = list(filter(fleet.is_outdated, workers))
        self._drainer.advance(outdated, node_ids)
        for worker in outdated:  # it may hold a quota or placement group that its successor needs
            self.attempts[fleet.group_of(worker)].launches.reset()
        for group in list(self.attempts.values()):
            for worker in fleet.terminated(self._ec2, [*group.booting]):
                group.record_terminated_boot(worker)
        self._running = collections.Counter(
            fleet.group_of(worker)
            for worker in workers
            if worker["InstanceId"] in node_ids
            and fleet.state_of(worker) == "running"
            and not fleet.is_outdated(worker)
        )

    def _repeat_while_launching(self, ray_round: Callable[[], Any]) -> Any:
        """Run a round, and repeat it while a launch is pending, unless launches fail."""
        state = ray_round()
        for _ in range(_EXTRA_ROUNDS):
            is_failing = any(group.launches.latest for group in list(self.attempts.values()))
            if not state or not state.pending_instance_requests or is_failing:
                break
            time.sleep(_EXTRA_ROUND_SECONDS)
            state = ray_round()
        return state

    def _groups(self) -> dict[str, Group]:
        return {
            name: Group(
                min=node_type.get("min_workers", 0),
                running=self._running[name],
                step=self.attempts[name].step,
                failure=self.attempts[name].failure,
            )
            for name, node_type in self._config["available_node_types"].items()
            if name != self._config["head_node_type"]
        }


class _Drainer:
    def __init__(self, ec2: Any, gcs: Any, seconds: int) -> None:
        self._ec2, self._gcs, self._seconds = ec2, gcs, seconds
        self._deadlines: dict[str, float] = {}

    def advance(self, outdated: list[fleet.Instance], node_ids: dict[str, str]) -> None:
        """Start to drain each worker, and terminate those that are drained or out of time.

        `node_ids` has the id of each instance's live Ray node, which exits once it is drained.
        """
        finished, started = [], set()
        for worker in outdated:
            name = worker["InstanceId"]
            if name in node_ids and name not in self._deadlines:
                log(f"drain {name} of group {fleet.group_of(worker)}")
                deadline = time.time() + self._seconds
                self._gcs.drain_node(
                    node_ids[name], _PREEMPTION, "Its settings changed.", int(deadline * 1000)
                )
                self._deadlines[name] = deadline
                started.add(name)
            if name not in node_ids or time.time() >= self._deadlines[name]:
                finished.append(worker)
        fleet.terminate(self._ec2, finished)
        self._wait_until_draining(started)

    def _wait_until_draining(self, instances: set[str]) -> None:
        """Wait until GCS shows the drains, or Ray would stop a node above its `max` at once."""
        deadline = time.monotonic() + _SECONDS_UNTIL_DRAIN_SHOWS
        working = (NodeStatus.RUNNING, NodeStatus.IDLE)
        while instances and time.monotonic() < deadline:
            nodes = _ray_nodes(self._gcs)
            instances &= {node.instance_id for node in nodes if node.status in working}
            time.sleep(0.1)


def _ray_nodes(gcs: Any) -> list[Any]:
    return list(get_cluster_resource_state(gcs).node_states)


def run(host: Host) -> None:
    config = yaml.safe_load(host.bootstrap_config.read_bytes())
    metadata = metadata_of(config)
    port = metadata["gcs_port"]
    supervisor = Supervisor(host, config, _connect_to_gcs(host.address, port))
    config_file = host.ray_home / "autoscaler.yaml"
    content = yaml.safe_dump(supervisor.config_for_ray(), sort_keys=False)
    write_privately(config_file, content.encode())

    # Ray has no hook around a round.
    ray_round = Autoscaler.update_autoscaling_state
    Autoscaler.update_autoscaling_state = lambda self: supervisor.run_round(lambda: ray_round(self))
    logging.getLogger(Autoscaler.__module__).addHandler(supervisor)
    # With `provider.type: external` in place of this patch, Ray would drop AWS's defaults, ignore
    # `provider.cloudwatch`, and no longer tell workers their instance type.
    node_provider.AWSNodeProvider = extend_provider(
        node_provider.AWSNodeProvider,
        host,
        supervisor.attempts,
        metadata.get("fallbacks", {}),
        metadata.get("reservations", {}),
    )
    updater.READY_CHECK_INTERVAL = 1

    flags = {
        "gcs-address": f"{host.address}:{port}",
        "monitor-ip": host.address,
        "autoscaling-config": config_file,
        "logs-dir": Path(system.temp_dir(config), "session_latest", "logs").resolve(),
        "logging-rotate-bytes": 64 * 2**20,
        "logging-rotate-backup-count": 5,
    }
    sys.argv[1:] = [f"--{flag}={value}" for flag, value in flags.items()]
    runpy.run_module("ray.autoscaler.v2.monitor", run_name="__main__")


def _connect_to_gcs(address: str, port: int) -> Any:
    """Return a client once the head's raylet has joined. Until then a round launches nothing."""
    while True:
        with contextlib.suppress(OSError), socket.create_connection((address, port), 5):
            break
        time.sleep(0.2)
    gcs = GcsClient(f"{address}:{port}")
    while not _ray_nodes(gcs):
        time.sleep(0.2)
    return gcs
