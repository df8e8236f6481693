"""Brings edited files to the nodes that are running. A new worker fetches its own."""

import json
import shlex
import sys
from concurrent.futures import ThreadPoolExecutor

from ..node.basics import PLACED
from ..shared import fleet
from . import preparing
from .commands import in_shell, run, run_and_tail
from .host import Host
from .metadata import ClusterConfig
from .status import StepFailed

_AT_ONCE, _MOST_SECONDS = 16, 600
_SSH_OPTIONS = (
    # Addresses are used again, and Ray too takes a worker's host key on trust.
    *("StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=ERROR"),
    *("BatchMode=yes", "IdentitiesOnly=yes", "ConnectTimeout=10", "ServerAliveInterval=5"),
)


class Spreading:
    def __init__(self, host: Host) -> None:
        self._host, self._user, self._settings = host, "", ""
        self._served: set[str] = set()
        self.is_done = True

    def begin(self, config: ClusterConfig) -> None:
        node = preparing.files_of(self._host, config)
        has_had_files = (self._host.ray_home / PLACED).exists()
        if json.dumps(node) != self._settings and (node["files"] or has_had_files):
            self._user, self._settings = config["auth"]["ssh_user"], json.dumps(node)
            self._served, self.is_done = set(), False

    def go_on(self) -> None:
        """Fails if a node lacks the files. The autoscaler replaces a worker that is lost."""
        host = self._host
        run(sys.executable, str(host.agent), "place", self._settings)
        workers = [
            each
            for each in fleet.instances(host.client("ec2"), host.cluster, "worker")
            if fleet.state_of(each) == "running" and not fleet.is_outdated(each)
            if each["InstanceId"] not in self._served
        ]
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            if failures := list(filter(None, pool.map(self._serve, workers))):
                raise StepFailed(failures[0])
        self.is_done = True

    def _serve(self, worker: fleet.Instance) -> str | None:
        agent = preparing.WORKERS_AGENT  # it may have an older one, or none
        place = f"python3 {agent} place {shlex.quote(self._settings)}"
        script = f"cat >{agent}.new && mv {agent}.new {agent} && {shlex.join(in_shell(place))}"
        argv = [
            *("timeout", str(_MOST_SECONDS), "ssh", "-i", str(self._host.ray_home / "ssh_key")),
            *(f"-o{each}" for each in _SSH_OPTIONS),
            *(f"{self._user}@{worker['PrivateIpAddress']}", script),
        ]
        status, tail = run_and_tail(argv, self._host.agent.read_bytes())
        if not status:
            self._served.add(worker["InstanceId"])
        elif fleet.is_set_up(worker):  # any other starts its setup again, with the new files
            return f"On the worker {worker['InstanceId']}:\n{tail}exit status {status}"
        return None
