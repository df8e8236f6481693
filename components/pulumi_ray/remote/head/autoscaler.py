"""Ray's autoscaler v2, with a supervisor around each of its rounds."""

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
from ray.core.generated.autoscaler_pb2 import NodeStatus

from ..shared import fleet
from ..shared.report import Group
from . import rounds, system
from .draining import Drain, nodes_of
from .host import Host, write_privately
from .launches import watched
from .metadata import ClusterConfig, metadata_of
from .starts import Starts
from .streak import Streak

# Ray leaves five seconds between rounds, and a worker needs two of them before its setup begins.
_EXTRA_ROUNDS, _EXTRA_ROUND_SECONDS = 4, 0.5


class Supervisor(logging.Handler):
    def __init__(self, host: Host, config: ClusterConfig, gcs: Any) -> None:
        super().__init__(logging.ERROR)
        self._host, self._config, self._gcs, self._ec2 = host, config, gcs, host.client("ec2")
        self._drain = Drain(self._ec2, gcs, metadata_of(config)["drain_seconds"])
        self._errors: Streak[str] = Streak()
        self._has_worked = False
        self._running: collections.Counter[str] = collections.Counter()
        self.starts: collections.defaultdict[str, Starts] = collections.defaultdict(Starts)

    def emit(self, record: logging.LogRecord) -> None:
        """Ray logs a round's exception, and carries on."""
        self._errors.add(self.format(record)[-3000:])

    def for_ray(self) -> ClusterConfig:
        """Each round fails if it meets a worker of an unknown group, even a dead one."""
        seen = {
            *map(fleet.group_of, self._workers()),
            *(each.ray_node_type_name for each in nodes_of(self._gcs)),
        }
        empty = {
            name: {"max_workers": 0, "resources": {}, "node_config": {}} for name in seen if name
        }
        return self._config | {"available_node_types": empty | self._config["available_node_types"]}

    def round(self, rays_round: Callable[[], Any]) -> Any:
        try:
            self._look_after_workers()
        except Exception:
            self._errors.add(traceback.format_exc()[-3000:])
            traceback.print_exc()
            state = rays_round()
        else:
            if state := self._hurried(rays_round):
                self._errors.end()
                self._has_worked = True
        if state:
            # GCS drops a report that is older than its last, and Ray counts from 0 at each start.
            state.autoscaler_state_version = time.time_ns()
        latest = rounds.Rounds(time.time(), self._has_worked, self._errors.standing, self._groups())
        rounds.write(self._host, latest)
        return state

    def _workers(self) -> list[fleet.Instance]:
        return fleet.instances(self._ec2, self._host.cluster, "worker")

    def _look_after_workers(self) -> None:
        workers = self._workers()
        alive = (each for each in nodes_of(self._gcs) if each.status != NodeStatus.DEAD)
        nodes = {each.instance_id: each.node_id.hex() for each in alive}
        outdated = list(filter(fleet.is_outdated, workers))
        self._drain.advance(outdated, nodes)
        for each in outdated:  # it may hold the quota or the placement group that its heir needs
            self.starts[fleet.group_of(each)].launches.end()
        for group in list(self.starts.values()):
            for each in fleet.terminated(self._ec2, [*group.booting]):
                group.boot_ended(each)
        self._running = collections.Counter(
            fleet.group_of(each)
            for each in workers
            if each["InstanceId"] in nodes
            and fleet.state_of(each) == "running"
            and not fleet.is_outdated(each)
        )

    def _hurried(self, rays_round: Callable[[], Any]) -> Any:
        """Repeats the round while a launch is under way, unless launches fail."""
        state = rays_round()
        for _ in range(_EXTRA_ROUNDS):
            is_failing = any(each.launches.latest for each in list(self.starts.values()))
            if not state or not state.pending_instance_requests or is_failing:
                break
            time.sleep(_EXTRA_ROUND_SECONDS)
            state = rays_round()
        return state

    def _groups(self) -> dict[str, Group]:
        return {
            name: Group(
                min=node_type.get("min_workers", 0),
                running=self._running[name],
                step=self.starts[name].step,
                failure=self.starts[name].failure,
            )
            for name, node_type in self._config["available_node_types"].items()
            if name != self._config["head_node_type"]
        }


def run(host: Host) -> None:
    config = yaml.safe_load(host.bootstrap_config.read_bytes())
    port = metadata_of(config)["gcs_port"]
    supervisor = Supervisor(host, config, _once_the_head_is_up(host.address, port))
    config_file = host.ray_home / "autoscaler.yaml"
    write_privately(config_file, yaml.safe_dump(supervisor.for_ray(), sort_keys=False).encode())

    # Ray has no hooks for any of this.
    rays_round = Autoscaler.update_autoscaling_state
    Autoscaler.update_autoscaling_state = lambda self: supervisor.round(lambda: rays_round(self))
    logging.getLogger(Autoscaler.__module__).addHandler(supervisor)
    node_provider.AWSNodeProvider = watched(
        node_provider.AWSNodeProvider,
        host,
        supervisor.starts,
        metadata_of(config).get("fallbacks", {}),
        metadata_of(config).get("reservations", {}),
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


def _once_the_head_is_up(address: str, port: int) -> Any:
    """A client of GCS. Until the head's raylet is there, a round launches nothing."""
    while True:
        with contextlib.suppress(OSError), socket.create_connection((address, port), 5):
            break
        time.sleep(0.2)
    gcs = GcsClient(f"{address}:{port}")
    while not nodes_of(gcs):
        time.sleep(0.2)
    return gcs
