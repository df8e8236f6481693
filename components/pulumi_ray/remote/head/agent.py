"""Sets the head up and starts Ray. From then on it checks Ray's health and applies edits."""

import collections
import contextlib
import json
import os
import shlex
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import yaml
from botocore.exceptions import BotoCoreError, ClientError

from ..node import subcommands
from ..shared import bucket, fleet
from ..shared.errors import RemoteError, StepError
from ..shared.report import AUTOSCALE
from . import cloudwatch, cluster_yaml, disks, health, node_setup, outdated, system
from .commands import in_shell, run, step_name
from .file_sync import FileSync
from .host import Host, write_privately
from .metadata import ClusterConfig, Metadata, metadata_of
from .reporter import Reporter, log
from .system import AUTOSCALER_UNIT, NODE_UNIT

POLL_SECONDS = 5
_DISK_SECONDS = 10
# The supervisor gives a setup up first, and says why. Ray's limit includes the wait for a thread.
_RAYS_EXTRA_SETUP_MINUTES = 10
_UNUSABLE_EDIT = (StepError, BotoCoreError, ClientError, yaml.YAMLError, KeyError, TypeError)


class Agent:
    _metadata: Metadata  # set by `set_up`

    def __init__(self, host: Host) -> None:
        self._host = host
        self._reporter = Reporter(host)
        self._live = cluster_yaml.LiveCopy(host)
        self._file_sync = FileSync(host)
        self._failed_checks: collections.Counter[str] = collections.Counter()  # by unit
        # The last cluster YAML that was meant for this head, and the one that Ray has.
        self._wanted = self._installed = b""
        self._is_wanted_invalid = False
        self._folders = [Path("/"), host.ray_home]  # those that Ray must be able to write to

    def serve(self) -> None:
        threading.Thread(target=self._watch_disks, daemon=True).start()
        while True:
            with contextlib.suppress(StepError):
                self.set_up()
                break
            time.sleep(POLL_SECONDS)
        due: dict[Callable[[], None], float] = collections.defaultdict(float)
        while True:
            for task, seconds in (
                (self.apply_edits, POLL_SECONDS),
                (self.sync_files, POLL_SECONDS),
                (self.check_health, self._metadata["checks"]["period_seconds"]),
                (self.report, 0),
            ):
                if time.monotonic() >= due[task]:
                    due[task] = time.monotonic() + seconds
                    with contextlib.suppress(StepError):
                        task()
            time.sleep(1)

    def set_up(self) -> None:
        """Run the head's setup and start Ray. From then on, the health checks watch over Ray.

        Every step can be repeated: this also runs after a failure, a reboot and an agent update.
        """
        host, step = self._host, self._reporter.step
        with step("read the cluster YAML"):
            if (live := self._live.download()) and not _update_agent(host, live):
                live = None
            config = self._begin(live or host.cluster_yaml.read_bytes())
        self._folders = [Path("/"), host.ray_home, Path(system.temp_dir(config))]
        with step("configure the operating system for Ray"):
            system.configure_head(host, config)
        cloudwatch.apply_settings(host, config, self._reporter)
        progress = host.ray_home / f"setup-{host.instance}"
        if not progress.exists():
            with step("terminate the previous head's workers"):
                _terminate_workers(host)
                write_privately(progress, b"0")
        commands, group = config["head_setup_commands"], config["head_node_type"]
        self._run_setup(commands[: node_setup.HOST_COMMANDS], progress)
        if node_setup.needs_prepare(config):
            with step(node_setup.PREPARE_STEP):
                settings = node_setup.prepare_settings(host, config, group)
                run(*in_shell(shlex.join([sys.executable, str(host.agent), "prepare", settings])))
        if node_setup.has_runtime(config, group):
            self._run_setup(commands, progress, node_setup.in_runtime)
        else:
            self._run_setup(commands, progress)
        with step("get the SSH key and the token"):
            _set_up_credentials(host, metadata_of(config))
        self._install(config)
        with contextlib.suppress(StepError):
            self._bring_up("start", NODE_UNIT, AUTOSCALER_UNIT)

    def apply_edits(self) -> None:
        try:
            content = self._live.download()
            is_settled = self._is_wanted_invalid or self._wanted == self._installed
            if not content or (content == self._wanted and is_settled):
                return
            if not _update_agent(self._host, content):
                return
        except _UNUSABLE_EDIT as error:
            log(f"ignoring the live cluster YAML: {error}")
            return
        self._install(self._begin(content))
        self._bring_up("start", AUTOSCALER_UNIT)

    def sync_files(self) -> None:
        if not self._file_sync.is_done:
            with self._reporter.step("copy the files to the running nodes"):
                self._file_sync.run()

    def check_health(self) -> None:
        """Restart a unit that hangs or keeps failing. systemd restarts one that dies."""
        for unit in dict.fromkeys(health.UNIT_OF.values()):
            processes = (name for name, owner in health.UNIT_OF.items() if owner == unit)
            healthy = all(health.is_healthy(self._host, self._metadata, name) for name in processes)
            self._failed_checks[unit] = 0 if healthy else self._failed_checks[unit] + 1
            if self._failed_checks[unit] >= self._metadata["checks"]["failure_threshold"]:
                self._failed_checks.clear()
                health.clear_last_round(self._host)
                self._bring_up("restart", unit)

    def check_disks(self) -> None:
        self._reporter.set_head_disk(disks.describe_full_head(self._folders))
        if self._installed:
            dashboard_port = self._metadata["health"]["gcs"]["port"]
            self._reporter.set_worker_disks(disks.full_workers(self._host, dashboard_port))

    def _watch_disks(self) -> None:
        while True:
            try:
                self.check_disks()
            except Exception:
                traceback.print_exc()
            time.sleep(_DISK_SECONDS)

    def report(self) -> None:
        last_round = health.read_last_round(self._host)
        if self._wanted != self._installed or not self._file_sync.is_done:
            self._reporter.send()  # an edit's failure stays, however well the old settings work
        elif last_round.error:
            self._reporter.fail(AUTOSCALE, last_round.error)
        elif last_round.is_healthy and not self._failed_checks.total():
            self._reporter.succeed(last_round.groups)
        else:
            self._reporter.send()

    def _begin(self, content: bytes) -> ClusterConfig:
        """Make this the cluster YAML that the agent works on and reports about."""
        self._wanted = content
        self._reporter.begin(cluster_yaml.sha256(content))
        return dict(yaml.safe_load(content))

    def _run_setup(
        self, commands: list[str], progress: Path, wrap: Callable[[str], str] = str
    ) -> None:
        """Run the commands that have not succeeded yet. The file `progress` holds their count."""
        for index in range(int(progress.read_text()), len(commands)):
            with self._reporter.step(step_name(commands[index])):
                run(*in_shell(wrap(commands[index])), log=self._host.ray_home / "setup.log")
                write_privately(progress, b"%d" % (index + 1))

    def _install(self, config: ClusterConfig) -> None:
        """Give Ray the cluster YAML. The autoscaler is left stopped: it reloads only some keys."""
        host, step = self._host, self._reporter.step
        if host.bootstrap_config.exists():
            self._validate()
            cloudwatch.apply_settings(host, config, self._reporter)
            with step("mark the workers that must be replaced"):
                system.systemctl("stop", AUTOSCALER_UNIT)  # it would launch more of them
                health.clear_last_round(host)
                _mark_outdated_workers(host, cluster_yaml.installed(host), config)
        with step("install the cluster YAML"):
            cluster_yaml.install(host, self._wanted)
        self._file_sync.schedule(config)
        self._metadata, self._installed = metadata_of(config), self._wanted

    def _validate(self) -> None:
        self._is_wanted_invalid = True
        with self._reporter.step("validate the cluster YAML"):
            cluster_yaml.validate(self._wanted)
        self._is_wanted_invalid = False

    def _bring_up(self, verb: str, *units: str) -> None:
        """Start or restart the units, and wait until every health check passes."""
        with self._reporter.step(f"{verb} {' and '.join(units)}"):
            system.systemctl(verb, *units)
        deadline = time.monotonic() + self._metadata["checks"]["startup_seconds"]
        for process in health.UNIT_OF:
            with self._reporter.step(f"wait for the {process} health check"):
                health.wait_until_healthy(self._host, self._metadata, process, deadline)
        self._failed_checks.clear()
        self.report()


def _update_agent(host: Host, live: bytes) -> bool:
    """Exec the agent in the bucket, if it differs. Ray has its own units, and keeps running.

    Return False if the live cluster YAML is for another agent, and that cannot be fetched.
    """
    try:
        newest = host.client("s3").get_object(Bucket=host.cluster, Key=bucket.AGENT)["Body"].read()
    except (BotoCoreError, ClientError) as error:
        log(f"cannot fetch the agent: {error}")
        if not host.cluster_yaml.exists():  # at a first boot, boot.sh has just fetched it
            return True
        configs = yaml.safe_load(live), cluster_yaml.installed(host)
        return len({config["metadata"].get("agent") for config in configs}) == 1
    if newest != host.agent.read_bytes():
        log("switch to the new agent")
        write_privately(host.agent, newest)
        os.execv(sys.executable, [sys.executable, str(host.agent)])
    return True


def _set_up_credentials(host: Host, metadata: Metadata) -> None:
    """Generate the head's SSH key, and fetch Ray's token."""
    if not (host.ray_home / "ssh_key.pub").exists():
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", str(host.ray_home / "ssh_key"))
    # A running Ray keeps its token, and would reject an autoscaler that has a newer one.
    if (token := metadata.get("token")) and not system.is_active(NODE_UNIT):
        stored = host.client("ssm").get_parameter(Name=token["parameter"], WithDecryption=True)
        write_privately(host.ray_home / "auth_token", stored["Parameter"]["Value"].encode())


def _terminate_workers(host: Host) -> None:
    """Terminate workers that lack the new head's key. Ray would wait half an hour to do so."""
    ec2 = host.client("ec2")
    workers = fleet.instances(ec2, host.cluster, "worker")
    fleet.mark_outdated(ec2, workers)
    fleet.terminate(ec2, workers)


def _mark_outdated_workers(host: Host, old: ClusterConfig, new: ClusterConfig) -> None:
    ec2 = host.client("ec2")
    workers = fleet.instances(ec2, host.cluster, "worker")
    affected = [worker for worker in workers if outdated.must_terminate(worker, old, new)]
    fleet.mark_outdated(ec2, affected)
    # The workers of an earlier release do not say which settings they have.
    kept = [
        worker for worker in workers if worker not in affected and not fleet.is_outdated(worker)
    ]
    unmarked = [worker for worker in kept if not fleet.settings_of(worker)]
    for group, fingerprint in metadata_of(new).get("worker_settings", {}).items():
        members = [worker for worker in unmarked if fleet.group_of(worker) == group]
        is_edited = outdated.has_new_settings(old, new, group)
        fleet.mark_settings(ec2, members, "earlier" if is_edited else fingerprint)


def _run_service(host: Host, service: str) -> None:
    """Turn this process into Ray's node, or into its autoscaler."""
    config = cluster_yaml.installed(host)
    (start,) = config["head_start_ray_commands"]
    node_type = config["available_node_types"][config["head_node_type"]]
    # What `ray up` would export. Without the id and the type, the autoscaler launches nothing.
    os.environ.update(
        RAY_enable_autoscaler_v2="1",
        RAY_CLOUD_INSTANCE_ID=host.instance,
        RAY_NODE_TYPE_NAME=config["head_node_type"],
        RAY_OVERRIDE_RESOURCES=json.dumps(node_type["resources"]),
        RAY_OVERRIDE_LABELS=json.dumps(node_type.get("labels", {})),
    )
    os.chdir(host.home)
    if service == "node":
        if node_setup.has_runtime(config, config["head_node_type"]):
            subcommands.run_head(start, host.bootstrap_config)
        os.execvp("bash", ["bash", "-c", start])
    minutes = metadata_of(config)["setup_timeout_minutes"] + _RAYS_EXTRA_SETUP_MINUTES
    os.environ["RAY_AUTOSCALER_RECONCILE_RAY_INSTALL_STATUS_TIMEOUT_S"] = str(minutes * 60)
    from . import autoscaler  # only now, since Ray reads its variables when it is imported

    autoscaler.run(host)


def main() -> None:
    try:
        match sys.argv[1:]:
            case []:
                Agent(Host.current()).serve()
            case ["node" | "autoscaler" as service]:
                _run_service(Host.current(), service)
            case [subcommand, *arguments]:
                subcommands.BY_NAME[subcommand](*arguments)
    except (RemoteError, BotoCoreError, ClientError) as error:
        sys.exit(str(error))
