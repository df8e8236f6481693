"""The agent on an EC2 head. All that it does is stated in the cluster YAML.

With no argument it sets the head up, starts Ray, reports to the cluster's bucket, and from then on
checks Ray's health and applies edits. `node` and `autoscaler` become those two services.
"""

import collections
import contextlib
import copy
import hashlib
import http.client
import json
import os
import re
import secrets
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import boto3
import yaml
from botocore.config import Config as ClientConfig
from botocore.exceptions import BotoCoreError, ClientError

Config = dict[str, Any]

CLUSTER_YAML = Path("/etc/ray/cluster.yaml")
INSTANCE_ID = Path("/var/lib/cloud/data/instance-id")
BOOTSTRAP_CONFIG = Path.home() / "ray_bootstrap_config.yaml"
RAY_HOME = Path.home() / ".ray"
NODE, AUTOSCALER = "ray-node.service", "ray-autoscaler.service"
POLL_SECONDS = 10

VALIDATE = """
import sys, yaml
from ray.autoscaler._private.util import prepare_config, validate_config
try:
    validate_config(prepare_config(yaml.safe_load(sys.stdin.buffer)))
except Exception as error:
    sys.exit(str(getattr(error, "message", error)))
"""

# Workers terminate when they power off.
WATCHDOG = """\
# Usage: watchdog.sh HEAD_ADDRESS GCS_PORT SECONDS. Ends this worker once its head is lost.
seen=$SECONDS
while ((SECONDS - seen < $3)); do
  timeout 5 bash -c ': <"/dev/tcp/$0/$1"' "$1" "$2" 2>/dev/null && seen=$SECONDS
  sleep 10
done
systemctl poweroff
"""
WATCHDOG_UNIT = """\
[Unit]
Description=Ends this Ray worker once its head is lost

[Service]
ExecStart=/bin/bash /etc/ray/watchdog.sh {address} {port} {seconds}
Restart=on-failure

[Install]
WantedBy=multi-user.target
"""


class StepFailed(Exception):
    pass


def boot(name: str) -> str:
    """A value from the user data."""
    return os.environ[f"BOOT_{name}"]


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write(path: Path, content: bytes) -> None:
    """Readers see the old file or the new one, and only this user can read either."""
    draft = path.with_suffix(".draft")
    draft.touch(mode=0o600)
    draft.write_bytes(content)
    draft.replace(path)


def run(*argv: str, stdin: bytes = b"") -> None:
    """Run a command with its output in the journal, and fail with the end of that output."""
    tail: collections.deque[str] = collections.deque(maxlen=20)
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as process:
        assert process.stdin is not None
        assert process.stdout is not None
        process.stdin.write(stdin)
        process.stdin.close()
        for line in process.stdout:
            tail.append(line.decode(errors="replace"))
            print(tail[-1], end="", flush=True)
    if process.returncode:
        raise StepFailed(f"{''.join(tail)[-3000:]}exit status {process.returncode}")


def shell(command: str) -> list[str]:
    """The same kind of shell that Ray gives a command on a worker."""
    return ["bash", "--login", "-i", "-c", f"source ~/.bashrc; ({command}\n)"]


def answers(config: Config, part: str) -> bool:
    settings = config["metadata"]
    url = "http://{address}:{port}{path}".format(
        address=boot("ADDRESS"), **settings["health"][part]
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(url, timeout=settings["probes"]["timeout_seconds"]).close()
    except urllib.error.HTTPError as error:
        return error.code == 401  # metrics want the token, and only a live process says so
    except (OSError, http.client.HTTPException):
        return False
    return True


def for_ray(config: Config) -> Config:
    """The cluster YAML with what only the head can add: its key, and its address to watch."""
    config, settings = copy.deepcopy(config), config["metadata"]
    unit = WATCHDOG_UNIT.format(
        address=boot("ADDRESS"),
        port=settings["gcs_port"],
        seconds=settings["orphan_timeout_minutes"] * 60,
    )
    additions = {
        "ssh_authorized_keys": [(RAY_HOME / "ssh_key.pub").read_text().strip()],
        "write_files": [
            {"path": "/etc/ray/watchdog.sh", "content": WATCHDOG},
            {"path": "/etc/systemd/system/watchdog-ray.service", "content": unit},
        ],
        "runcmd": [["systemctl", "enable", "--now", "--no-block", "watchdog-ray.service"]],
    }
    for holder in (config, *config["available_node_types"].values()):
        if "UserData" in holder.get("node_config", {}):
            holder["node_config"]["UserData"] += yaml.safe_dump(additions)
        # Ray wraps a command in parentheses. A comment or a here-document would swallow the second.
        for index, command in enumerate(holder.get("worker_setup_commands", [])):
            if re.search("[#\n]", command):
                holder["worker_setup_commands"][index] += "\n"
    return config


class Head:
    def __init__(self) -> None:
        patience = ClientConfig(connect_timeout=5, read_timeout=15, retries={"mode": "standard"})
        self.s3, self.ec2, self.ssm = (
            boto3.client(service, boot("REGION"), config=patience)
            for service in ("s3", "ec2", "ssm")
        )
        self.instance = INSTANCE_ID.read_text().strip()
        self.config: Config = {}
        self.digest: str | None = None  # of the cluster YAML that was tried last
        self.status: Config = {}
        self.reported = True

    def serve(self) -> None:
        while True:
            with contextlib.suppress(StepFailed):
                self.set_up()
                break
            time.sleep(POLL_SECONDS)
        failures: collections.Counter[str] = collections.Counter()
        next_poll = next_check = 0.0
        while True:
            with contextlib.suppress(StepFailed):
                if time.monotonic() >= next_poll:
                    next_poll = time.monotonic() + POLL_SECONDS
                    self.follow_edits()
                if time.monotonic() >= next_check:
                    next_check = time.monotonic() + self.probes["period_seconds"]
                    self.check_health(failures)
            time.sleep(max(0, min(next_poll, next_check) - time.monotonic()))

    @property
    def probes(self) -> dict[str, int]:
        return dict(self.config["metadata"]["probes"])

    def report(self, state: str, step: str = "", detail: str = "") -> None:
        print(f"pulumi-ray: {state} {step} {detail}".strip(), flush=True)
        # A failure stands until it is overcome, or whoever polls would see only the next attempt.
        failed = (self.status.get("state"), self.status.get("sha256")) == ("failed", self.digest)
        if not (failed and state == "working"):
            self.status = {"instance": self.instance, "sha256": self.digest, "state": state}
            self.status |= {"step": step, "detail": detail}
            self.send_status()

    def send_status(self) -> None:
        self.reported = False
        with contextlib.suppress(BotoCoreError, ClientError):
            self.s3.put_object(
                Bucket=boot("BUCKET"), Key="status.json", Body=json.dumps(self.status)
            )
            self.reported = True

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[None]:
        self.report("working", name)
        try:
            yield
        except Exception as error:
            self.report("failed", name, str(error))
            raise StepFailed from error

    def set_up(self) -> None:
        """Every step can be repeated: this runs after a failure and after a reboot too."""
        with self.step("read the cluster YAML"):
            content = self.download() or CLUSTER_YAML.read_bytes()
            self.digest, config = sha256(content), yaml.safe_load(content)
        progress = RAY_HOME / f"setup-{self.instance}"
        if not progress.exists():
            with self.step("end the previous head's workers"):
                self.end_workers()
                write(progress, b"0")
        commands = config["head_setup_commands"]
        for index in range(int(progress.read_text()), len(commands)):
            with self.step(f"run {commands[index][:200]!r}"):
                run(*shell(commands[index]))
                write(progress, b"%d" % (index + 1))
        with self.step("get the SSH key and the token"):
            if not (RAY_HOME / "ssh_key.pub").exists():
                run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", str(RAY_HOME / "ssh_key"))
            if token := config["metadata"].get("token"):
                write(RAY_HOME / "auth_token", self.token(**token).encode())
        self.adopt(content)
        self.bring_up("start", NODE, AUTOSCALER)

    def download(self) -> bytes | None:
        """The live cluster YAML, unless it is out of reach or meant for this head's successor."""
        try:
            live = self.s3.get_object(Bucket=boot("BUCKET"), Key=CLUSTER_YAML.name)
            content: bytes = live["Body"].read()
        except (BotoCoreError, ClientError) as error:
            if not CLUSTER_YAML.exists():
                raise
            print(f"pulumi-ray: cannot read the live cluster YAML: {error}", flush=True)
            return None
        if sha256(content) not in (boot("CLUSTER_YAML_SHA256"), live["Metadata"].get("sha256")):
            raise StepFailed("The cluster YAML in S3 does not match its checksum.")
        if sha256(content) == self.digest and self.config:
            return content
        ours = yaml.safe_load(content)["metadata"]["boot_settings"] == boot("SETTINGS")
        return content if ours else None

    def end_workers(self) -> None:
        """They do not know the new key, and Ray would wait half an hour before replacing them."""
        tags = {"ray-cluster-name": boot("BUCKET"), "ray-node-type": "worker"}
        filters = [{"Name": f"tag:{key}", "Values": [value]} for key, value in tags.items()]
        states = {"Name": "instance-state-name", "Values": ["pending", "running", "stop*"]}
        pages = self.ec2.get_paginator("describe_instances").paginate(Filters=[*filters, states])
        workers = list(pages.search("Reservations[].Instances[].InstanceId"))
        for start in range(0, len(workers), 500):
            self.ec2.terminate_instances(InstanceIds=workers[start : start + 500])

    def token(self, parameter: str, create: bool) -> str:
        if create:
            with contextlib.suppress(self.ssm.exceptions.ParameterAlreadyExists):
                value = secrets.token_hex(32)
                self.ssm.put_parameter(Name=parameter, Value=value, Type="SecureString")
        return str(
            self.ssm.get_parameter(Name=parameter, WithDecryption=True)["Parameter"]["Value"]
        )

    def adopt(self, content: bytes) -> None:
        # A bad file would kill the autoscaler while everything else looks healthy.
        with self.step("validate the cluster YAML"):
            config = yaml.safe_load(content)
            bootstrap = yaml.safe_dump(for_ray(config), sort_keys=False).encode()
            run(sys.executable, "-c", VALIDATE, stdin=bootstrap)
            write(BOOTSTRAP_CONFIG, bootstrap)
            write(CLUSTER_YAML, content)
            self.config = config

    def bring_up(self, verb: str, *units: str) -> None:
        with self.step(f"{verb} {' and '.join(units)}"):
            run("sudo", "systemctl", verb, *units)
        deadline = time.monotonic() + self.probes["startup_seconds"]
        for part, unit in (("gcs", NODE), ("raylet", NODE), ("autoscaler", AUTOSCALER)):
            with self.step(f"wait for the {part} health check"):
                allowed = restarts(unit) + 2
                while not answers(self.config, part):
                    if time.monotonic() > deadline or restarts(unit) > allowed:
                        log = output("sudo", "journalctl", "-u", unit, "-n", "30", "-o", "cat")
                        raise StepFailed(f"{unit} does not come up:\n{log[-3000:]}")
                    time.sleep(0.5)
        self.report("ready")

    def follow_edits(self) -> None:
        if not self.reported:
            self.send_status()
        try:
            content = self.download()
        except (StepFailed, yaml.YAMLError, KeyError, TypeError) as error:
            print(f"pulumi-ray: ignoring the live cluster YAML: {error}", flush=True)
            return
        if content and sha256(content) != self.digest:
            self.digest = sha256(content)
            self.adopt(content)
            self.bring_up("restart", AUTOSCALER)  # it reloads only part of its configuration

    def check_health(self, failures: collections.Counter[str]) -> None:
        """systemd restarts what dies. This restarts what hangs."""
        for unit, parts in ((NODE, ("gcs", "raylet")), (AUTOSCALER, ("autoscaler",))):
            healthy = all(answers(self.config, part) for part in parts)
            failures[unit] = 0 if healthy else failures[unit] + 1
            if failures[unit] >= self.probes["failure_threshold"]:
                failures.clear()
                self.bring_up("restart", unit)


def output(*argv: str) -> str:
    return subprocess.run(argv, capture_output=True, text=True, errors="replace").stdout


def restarts(unit: str) -> int:
    return int(output("systemctl", "show", "--value", "-p", "NRestarts", unit).strip() or 0)


def become(service: str) -> None:
    config = yaml.safe_load(CLUSTER_YAML.read_bytes())
    (start,) = config["head_start_ray_commands"]
    node_type = config["available_node_types"][config["head_node_type"]]
    # What `ray up` would export. Without the id and the type, the autoscaler launches nothing.
    os.environ.update(
        RAY_enable_autoscaler_v2="1",
        RAY_CLOUD_INSTANCE_ID=INSTANCE_ID.read_text().strip(),
        RAY_NODE_TYPE_NAME=config["head_node_type"],
        RAY_OVERRIDE_RESOURCES=json.dumps(node_type["resources"]),
        RAY_OVERRIDE_LABELS=json.dumps(node_type.get("labels", {})),
    )
    os.chdir(Path.home())
    if service == "node":
        os.execvp("bash", ["bash", "-c", start])
    while not answers(config, "gcs"):
        time.sleep(0.5)
    temp = next(iter(re.findall(r"--temp-dir=([^\s']+)", start)), "/tmp/ray")
    flags = {
        "gcs-address": f"{boot('ADDRESS')}:{config['metadata']['gcs_port']}",
        "monitor-ip": boot("ADDRESS"),
        "autoscaling-config": BOOTSTRAP_CONFIG,
        "logs-dir": Path(temp, "session_latest", "logs").resolve(),
        "logging-rotate-bytes": 64 * 2**20,
        "logging-rotate-backup-count": 5,
    }
    monitor = [sys.executable, "-u", "-m", "ray.autoscaler.v2.monitor"]
    os.execv(sys.executable, [*monitor, *(f"--{flag}={value}" for flag, value in flags.items())])


if __name__ == "__main__":
    if sys.argv[1:]:
        become(sys.argv[1])
    Head().serve()
