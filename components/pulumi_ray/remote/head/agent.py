"""Sets the head up and starts Ray. From then on it checks Ray's health and applies edits."""

import collections
import contextlib
import sys
import time

import yaml

from . import cluster_yaml, credentials, health, services, systemd, workers
from .commands import in_shell, run
from .host import Host, write_privately
from .metadata import Metadata, metadata_of
from .status import Status, StepFailed, log

POLL_SECONDS = 10


class Agent:
    _metadata: Metadata  # once it is set up

    def __init__(self, host: Host) -> None:
        self._host, self._status, self._live = host, Status(host), cluster_yaml.LiveCopy(host)
        self._failures: collections.Counter[str] = collections.Counter()

    def serve(self) -> None:
        while True:
            with contextlib.suppress(StepFailed):
                self.set_up()
                break
            time.sleep(POLL_SECONDS)
        next_poll = next_check = 0.0
        while True:
            with contextlib.suppress(StepFailed):
                if time.monotonic() >= next_poll:
                    next_poll = time.monotonic() + POLL_SECONDS
                    self.follow_edits()
                if time.monotonic() >= next_check:
                    next_check = time.monotonic() + self._metadata["probes"]["period_seconds"]
                    self.check_health()
            time.sleep(max(0, min(next_poll, next_check) - time.monotonic()))

    def set_up(self) -> None:
        """Every step can be repeated: this runs after a failure and after a reboot too."""
        host, step = self._host, self._status.step
        with step("read the cluster YAML"):
            content = self._live.download() or host.cluster_yaml.read_bytes()
            self._status.sha256, config = cluster_yaml.sha256(content), yaml.safe_load(content)
        progress = host.ray_home / f"setup-{host.instance}"
        if not progress.exists():
            with step("end the previous head's workers"):
                workers.end_all(host)
                write_privately(progress, b"0")
        commands = config["head_setup_commands"]
        for index in range(int(progress.read_text()), len(commands)):
            with step(f"run {commands[index][:200]!r}"):
                run(*in_shell(commands[index]))
                write_privately(progress, b"%d" % (index + 1))
        with step("get the SSH key and the token"):
            credentials.make_ssh_key(host)
            if token := metadata_of(config).get("token"):
                credentials.fetch_token(host, token)
        self._adopt(content)
        self._bring_up("start", systemd.NODE, systemd.AUTOSCALER)

    def follow_edits(self) -> None:
        self._status.send_if_unsent()
        try:
            content = self._live.download()
        except (StepFailed, yaml.YAMLError, KeyError, TypeError) as error:
            log(f"ignoring the live cluster YAML: {error}")
            return
        if content and cluster_yaml.sha256(content) != self._status.sha256:
            self._status.sha256 = cluster_yaml.sha256(content)
            self._adopt(content)
            self._bring_up("restart", systemd.AUTOSCALER)  # it reloads only part of the file

    def check_health(self) -> None:
        """systemd restarts what dies. This restarts what hangs."""
        for unit in dict.fromkeys(health.UNIT_OF.values()):
            parts = (part for part, its_unit in health.UNIT_OF.items() if its_unit == unit)
            healthy = all(health.answers(self._host, self._metadata, part) for part in parts)
            self._failures[unit] = 0 if healthy else self._failures[unit] + 1
            if self._failures[unit] >= self._metadata["probes"]["failure_threshold"]:
                self._failures.clear()
                self._bring_up("restart", unit)

    def _adopt(self, content: bytes) -> None:
        with self._status.step("validate the cluster YAML"):
            self._metadata = metadata_of(cluster_yaml.install(self._host, content))

    def _bring_up(self, verb: str, *units: str) -> None:
        with self._status.step(f"{verb} {' and '.join(units)}"):
            systemd.control(verb, *units)
        deadline = time.monotonic() + self._metadata["probes"]["startup_seconds"]
        for part in health.UNIT_OF:
            with self._status.step(f"wait for the {part} health check"):
                health.wait_for(self._host, self._metadata, part, deadline)
        self._status.report("ready")


def main() -> None:
    """With the argument `node` or `autoscaler`, become that service."""
    if sys.argv[1:]:
        services.become(Host.this_one(), sys.argv[1])
    Agent(Host.this_one()).serve()
