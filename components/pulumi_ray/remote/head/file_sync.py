"""Copies edited files to the nodes that are running. A new worker fetches its own."""

import json
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor

from ..node.system import PLACED
from ..shared import fleet
from ..shared.errors import StepError
from . import node_setup
from .commands import in_shell, run, run_and_tail
from .host import Host
from .metadata import ClusterConfig

_CONCURRENCY, _TIMEOUT_SECONDS = 16, 600
_SSH_OPTIONS = (
    # Addresses are reused, and Ray too takes a worker's host key on trust.
    *("StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=ERROR"),
    *("BatchMode=yes", "IdentitiesOnly=yes", "ConnectTimeout=10", "ServerAliveInterval=5"),
)


class FileSync:
    def __init__(self, host: Host) -> None:
        self._host, self._user, self._settings = host, "", ""
        self._synced: set[str] = set()
        self.is_done = True

    def schedule(self, config: ClusterConfig) -> None:
        """Mark every node as out of date, if the files have changed."""
        node = node_setup.file_settings(self._host, config)
        has_had_files = (self._host.ray_home / PLACED).exists()
        if json.dumps(node) != self._settings and (node["files"] or has_had_files):
            self._user, self._settings = config["auth"]["ssh_user"], json.dumps(node)
            self._synced, self.is_done = set(), False

    def run(self) -> None:
        """Update each node, and raise if one fails. The autoscaler replaces a lost worker."""
        host = self._host
        run(sys.executable, str(host.agent), "place", self._settings)
        workers = [
            worker
            for worker in fleet.instances(host.client("ec2"), host.cluster, "worker")
            if fleet.state_of(worker) == "running" and not fleet.is_outdated(worker)
            if worker["InstanceId"] not in self._synced
        ]
        with ThreadPoolExecutor(_CONCURRENCY) as pool:
            if failures := list(filter(None, pool.map(self._sync_worker, workers))):
                raise StepError(failures[0])
        self.is_done = True

    def _sync_worker(self, worker: fleet.Instance) -> str | None:
        """Update one worker, and describe the failure if there is one."""
        # The agent is sent too, since the worker's may be old or missing.
        agent = node_setup.WORKERS_AGENT
        place = f"python3 {agent} place {shlex.quote(self._settings)}"
        script = f"cat >{agent}.new && mv {agent}.new {agent} && {shlex.join(in_shell(place))}"
        argv = [
            *("timeout", str(_TIMEOUT_SECONDS), "ssh", "-i", str(self._host.ray_home / "ssh_key")),
            *(f"-o{option}" for option in _SSH_OPTIONS),
            *(f"{self._user}@{worker['PrivateIpAddress']}", script),
        ]
        status, tail = run_and_tail(argv, self._host.agent.read_bytes())
        if not status:
            self._synced.add(worker["InstanceId"])
        elif fleet.is_set_up(worker):  # any other worker starts its setup again, with the new files
            return f"On the worker {worker['InstanceId']}:\n{tail}exit status {status}"
        return None
