"""Runs Ray's autoscaler v2, with a supervisor around each of its rounds."""

# mypy: disable-error-code="assignment, attr-defined, method-assign, misc"

import collections
import contextlib
import functools
import logging
import runpy
import socket
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any

import yaml
from ray._raylet import GcsClient
from ray.autoscaler._private import updater
from ray.autoscaler._private.aws import node_provider
from ray.autoscaler.v2.autoscaler import Autoscaler
from ray.core.generated.autoscaler_pb2 import NodeStatus

from ..shared import fleet
from ..shared.report import Group
from . import health, outdated, system
from .draining import WORKING, Drainer, RayNodes, ray_nodes
from .dry_run import DryRuns
from .failures import FailureStreak, GroupAttempts
from .host import Host, write_privately
from .metadata import ClusterConfig, metadata_of
from .node_provider import extend_provider

# Ray leaves five seconds between rounds, and a worker needs two of them before its setup begins.
_EXTRA_ROUNDS, _EXTRA_ROUND_SECONDS = 4, 0.5
# A worker that is on its way out still uses a quota, and for a moment after it has gone.
_SECONDS_UNTIL_QUOTA_IS_FREE = 15


class Supervisor(logging.Handler):
    """Removes the workers that must go before each round, and records how the round went."""

    def __init__(self, host: Host, config: ClusterConfig, gcs: Any) -> None:
        super().__init__(logging.ERROR)
        self._host, self._config, self._gcs, self._ec2 = host, config, gcs, host.client("ec2")
        self._drainer = Drainer(self._ec2, gcs, metadata_of(config)["drain_seconds"])
        self._errors: FailureStreak[str] = FailureStreak()
        self._has_worked = False
        self._running: collections.Counter[str] = collections.Counter()
        self._stale: collections.Counter[str] = collections.Counter()
        self._quota_is_free_at = 0.0
        self.attempts = collections.defaultdict[str, GroupAttempts](GroupAttempts)
        self.dry_runs = DryRuns(config)

    def emit(self, record: logging.LogRecord) -> None:
        """Record a round's exception, which Ray only logs."""
        self._errors.add(self.format(record)[-3000:])

    def config_for_ray(self) -> ClusterConfig:
        """Return the cluster YAML, with an empty node type for each group that has been removed.

        Every round fails if Ray meets a worker of an unknown group, even a dead one.
        """
        seen = {
            *map(fleet.group_of, self._workers()),
            *(node.ray_node_type_name for node in ray_nodes(self._gcs)),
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
        """Remove the workers that must go, record the attempts that failed, and count the rest."""
        workers = self._workers()
        alive = (node for node in ray_nodes(self._gcs) if node.status != NodeStatus.DEAD)
        nodes = {node.instance_id: node for node in alive}
        # A stale worker that is not in Ray has no work, and would only finish the wrong setup.
        leaving = [
            worker
            for worker in workers
            if fleet.is_outdated(worker)
            or (outdated.is_stale(worker, self._config) and worker["InstanceId"] not in nodes)
        ]
        self._drainer.advance(leaving, nodes)
        for worker in leaving:  # it may hold a placement group that its successor needs
            self.attempts[fleet.group_of(worker)].launches.reset()
        self._check_attempts(workers, nodes)
        if self._count_and_replace(workers, nodes) or leaving:
            self._quota_is_free_at = time.monotonic() + _SECONDS_UNTIL_QUOTA_IS_FREE

    def _check_attempts(self, workers: list[fleet.Instance], nodes: RayNodes) -> None:
        """Record the boots that failed, and terminate the workers whose setup is overdue."""
        up = (worker for worker in workers if fleet.state_of(worker) in ("pending", "running"))
        starting = {worker["InstanceId"] for worker in up} - nodes.keys()
        overdue: set[str] = set()
        for group in list(self.attempts.values()):
            for worker in fleet.terminated(self._ec2, [*group.booting]):
                group.record_terminated_boot(worker)
            group.keep_setups(starting)
            overdue |= group.take_overdue(metadata_of(self._config)["setup_timeout_minutes"])
        fleet.terminate(self._ec2, [node for node in workers if node["InstanceId"] in overdue])

    def _count_and_replace(self, workers: list[fleet.Instance], nodes: RayNodes) -> bool:
        """Drain the stale workers that are idle, for Ray to replace. Return whether there were any.

        Until a worker with the new settings has joined, a group falls at most one below its `min`.
        So settings that cannot work, or a lack of capacity, cost it only one worker.
        """
        running: collections.Counter[str] = collections.Counter()
        stale = collections.defaultdict[str, list[Any]](list)
        for worker in workers:
            node, is_up = nodes.get(worker["InstanceId"]), fleet.state_of(worker) == "running"
            if node and node.status in WORKING and is_up and not fleet.is_outdated(worker):
                running[fleet.group_of(worker)] += 1
                if outdated.is_stale(worker, self._config):
                    stale[fleet.group_of(worker)].append(node)
        drained: collections.Counter[str] = collections.Counter()
        for name, candidates in stale.items():
            limit = running[name]
            if len(candidates) == running[name]:
                limit -= self._config["available_node_types"][name].get("min_workers", 0) - 1
            drained[name] = len(self._drainer.drain_idle(candidates, limit))
        self._running = running - drained
        self._stale = collections.Counter({name: len(stale[name]) for name in stale}) - drained
        return drained.total() > 0

    def _repeat_while_launching(self, ray_round: Callable[[], Any]) -> Any:
        """Run a round, and repeat it while a launch is pending, unless launches fail."""
        state = ray_round()
        for _ in range(_EXTRA_ROUNDS):
            groups = list(self.attempts.values())
            is_failing = any(group.launches.latest or group.is_backing_off for group in groups)
            if not state or not state.pending_instance_requests or is_failing:
                break
            time.sleep(_EXTRA_ROUND_SECONDS)
            state = ray_round()
        return state

    def _groups(self) -> dict[str, Group]:
        for group in list(self.attempts.values()):
            if group.is_at_quota and time.monotonic() < self._quota_is_free_at:
                group.launches.reset()
        return {
            name: Group(
                min=node_type.get("min_workers", 0),
                running=self._running[name],
                outdated=self._stale[name],
                step=self.attempts[name].step,
                failure=self.dry_runs.failure(name) or self.attempts[name].failure,
                unproven=self.dry_runs.is_unproven(name),
            )
            for name, node_type in self._config["available_node_types"].items()
            if name != self._config["head_node_type"]
        }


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
    extend = functools.partial(
        extend_provider,
        host=host,
        reservations=metadata.get("reservations", {}),
        fingerprints=metadata.get("worker_settings"),
        log_folder=system.log_folder(config),
    )
    supervisor.dry_runs.start(node_provider.AWSNodeProvider, extend)
    # With `provider.type: external` in place of this patch, Ray would drop AWS's defaults, ignore
    # `provider.cloudwatch`, and no longer tell workers their instance type.
    node_provider.AWSNodeProvider = extend(
        node_provider.AWSNodeProvider,
        attempts=supervisor.attempts,
        fallbacks=metadata.get("fallbacks", {}),
    )
    updater.READY_CHECK_INTERVAL = 1

    flags = {
        "gcs-address": f"{host.address}:{port}",
        "monitor-ip": host.address,
        "autoscaling-config": config_file,
        "logs-dir": system.log_folder(config),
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
    while not ray_nodes(gcs):
        time.sleep(0.2)
    return gcs
