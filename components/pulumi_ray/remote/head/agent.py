"""Sets the head up and starts Ray. From then on it checks Ray's health and applies edits."""

import collections
import contextlib
import shlex
import sys
import time
from collections.abc import Callable
from pathlib import Path

import yaml
from botocore.exceptions import BotoCoreError, ClientError

from ..node import actions
from ..shared.report import AUTOSCALE
from . import (
    cluster_yaml,
    credentials,
    health,
    logs,
    preparing,
    rounds,
    services,
    system,
    systemd,
    upkeep,
    workers,
)
from .commands import in_shell, run, step_for
from .file_sync import Spreading
from .host import Host, write_privately
from .metadata import ClusterConfig, Metadata, metadata_of
from .status import Status, StepFailed, log

POLL_SECONDS = 5


class Agent:
    _metadata: Metadata  # once it is set up

    def __init__(self, host: Host) -> None:
        self._host, self._status, self._live = host, Status(host), cluster_yaml.LiveCopy(host)
        self._failures: collections.Counter[str] = collections.Counter()
        # The last cluster YAML that was meant for this head, and the one that Ray has.
        self._wanted = self._installed = b""
        self._is_refused = False  # the wanted one, by Ray
        self._files = Spreading(host)

    def serve(self) -> None:
        while True:
            with contextlib.suppress(StepFailed):
                self.set_up()
                break
            time.sleep(POLL_SECONDS)
        due: dict[Callable[[], None], float] = collections.defaultdict(float)
        while True:
            for duty, seconds in (
                (self.follow_edits, POLL_SECONDS),
                (self.spread_files, POLL_SECONDS),
                (self.check_health, self._metadata["checks"]["period_seconds"]),
                (self.report, 0),
            ):
                if time.monotonic() >= due[duty]:
                    due[duty] = time.monotonic() + seconds
                    with contextlib.suppress(StepFailed):
                        duty()
            time.sleep(1)

    def set_up(self) -> None:
        """Every step can be repeated: this runs after a failure, a reboot and a new agent too.

        It returns once Ray is started. Whether that works is a matter of health from then on.
        """
        host, step = self._host, self._status.step
        with step("read the cluster YAML"):
            if live := self._live.download():
                upkeep.become_newest_agent(host)
            config = self._begin(live or host.cluster_yaml.read_bytes())
        with step("protect Ray from the operating system"):
            system.protect_head(host, config)
        logs.follow_settings(host, config, self._status)
        progress = host.ray_home / f"setup-{host.instance}"
        if not progress.exists():
            with step("end the previous head's workers"):
                workers.end_all(host)
                write_privately(progress, b"0")
        commands = config["head_setup_commands"]
        self._run_setup(commands[: preparing.ON_THE_HOST], progress)
        if preparing.is_needed(config):
            with step(preparing.PREPARE_STEP):
                settings = preparing.settings_of(host, config, config["head_node_type"])
                run(*in_shell(shlex.join([sys.executable, str(host.agent), "prepare", settings])))
        is_surrounded = preparing.is_surrounded(config, config["head_node_type"])
        self._run_setup(commands, progress, preparing.surrounded if is_surrounded else str)
        with step("get the SSH key and the token"):
            credentials.make_ssh_key(host)
            # A running Ray keeps its token, and would turn away an autoscaler that has a newer one.
            if (token := metadata_of(config).get("token")) and not systemd.is_active(systemd.NODE):
                credentials.fetch_token(host, token)
        self._install(config)
        with contextlib.suppress(StepFailed):
            self._bring_up("start", systemd.NODE, systemd.AUTOSCALER)

    def follow_edits(self) -> None:
        try:
            content = self._live.download()
            is_settled = self._is_refused or self._wanted == self._installed
            if not content or (content == self._wanted and is_settled):
                return
            upkeep.become_newest_agent(self._host)
        except (
            StepFailed,
            BotoCoreError,
            ClientError,
            yaml.YAMLError,
            KeyError,
            TypeError,
        ) as error:
            log(f"ignoring the live cluster YAML: {error}")
            return
        self._install(self._begin(content))
        self._bring_up("start", systemd.AUTOSCALER)

    def spread_files(self) -> None:
        if not self._files.is_done:
            with self._status.step("bring the files to the running nodes"):
                self._files.go_on()

    def check_health(self) -> None:
        """systemd restarts what dies. This restarts what hangs, or keeps failing."""
        for unit in dict.fromkeys(health.UNIT_OF.values()):
            parts = (part for part, its_unit in health.UNIT_OF.items() if its_unit == unit)
            healthy = all(health.is_healthy(self._host, self._metadata, part) for part in parts)
            self._failures[unit] = 0 if healthy else self._failures[unit] + 1
            if self._failures[unit] >= self._metadata["checks"]["failure_threshold"]:
                self._failures.clear()
                rounds.forget(self._host)
                self._bring_up("restart", unit)

    def report(self) -> None:
        latest = rounds.read(self._host)
        if self._wanted != self._installed or not self._files.is_done:
            self._status.send()  # the edit's failure stands, however well the old settings work
        elif latest.error:
            self._status.fail(AUTOSCALE, latest.error)
        elif latest.are_working and not self._failures.total():
            self._status.succeed(latest.groups)
        else:
            self._status.send()

    def _begin(self, content: bytes) -> ClusterConfig:
        self._wanted = content
        self._status.begin(cluster_yaml.sha256(content))
        return dict(yaml.safe_load(content))

    def _run_setup(
        self, commands: list[str], progress: Path, wrap: Callable[[str], str] = str
    ) -> None:
        for index in range(int(progress.read_text()), len(commands)):
            with self._status.step(step_for(commands[index])):
                run(*in_shell(wrap(commands[index])), log=self._host.ray_home / "setup.log")
                write_privately(progress, b"%d" % (index + 1))

    def _install(self, config: ClusterConfig) -> None:
        """Leaves the autoscaler stopped, since it reloads only a part of the file."""
        host, step = self._host, self._status.step
        if host.bootstrap_config.exists():
            self._validate()
            logs.follow_settings(host, config, self._status)
            with step("find the workers that must end"):
                systemd.control("stop", systemd.AUTOSCALER)  # it would launch more of them
                rounds.forget(host)
                workers.outdate(host, cluster_yaml.installed(host), config)
        with step("hand the cluster YAML to Ray"):
            cluster_yaml.install(host, self._wanted)
        self._files.begin(config)
        self._metadata, self._installed = metadata_of(config), self._wanted

    def _validate(self) -> None:
        self._is_refused = True
        with self._status.step("validate the cluster YAML"):
            cluster_yaml.validate(self._wanted)
        self._is_refused = False

    def _bring_up(self, verb: str, *units: str) -> None:
        with self._status.step(f"{verb} {' and '.join(units)}"):
            systemd.control(verb, *units)
        deadline = time.monotonic() + self._metadata["checks"]["startup_seconds"]
        for part in health.UNIT_OF:
            with self._status.step(f"wait for the {part} health check"):
                health.wait_for(self._host, self._metadata, part, deadline)
        self._failures.clear()
        self.report()


def main() -> None:
    with actions.with_no_traceback():
        match sys.argv[1:]:
            case []:
                Agent(Host.this_one()).serve()
            case ["node" | "autoscaler" as service]:
                services.become(Host.this_one(), service)
            case [action, *arguments]:
                actions.ACTIONS[action](*arguments)
