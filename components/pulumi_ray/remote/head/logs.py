"""Starts and stops the sending of logs: on the head itself, and in each new worker's setup."""

import json
import shlex
import time

from botocore.exceptions import BotoCoreError, ClientError

from . import cloudwatch, systemd
from .commands import output_of, run
from .host import Host, write_privately
from .metadata import ClusterConfig, metadata_of
from .status import Status, StepFailed

WAIT_SECONDS = 90
# Only the newest CloudWatch agents read the journal, and an image may have an older one.
_JOURNAL_UNIT = "journal-ray.service"
_COPY_JOURNAL = f"""\
[Unit]
Description=Copies the journal of Ray's units to a file, for the CloudWatch agent

[Service]
ExecStart=journalctl --follow --no-tail --boot -u ray-head -u ray-node -u ray-autoscaler
StandardOutput=append:{cloudwatch.JOURNAL}
UMask=0027
Restart=always

[Install]
WantedBy=multi-user.target
"""


def add_to_workers(host: Host, config: ClusterConfig) -> None:
    """Ray runs these commands on the host, and a failure fails the worker's setup."""
    for holder in (config, *config["available_node_types"].values()):
        if "logs" in metadata_of(config) and "initialization_commands" in holder:
            command = shlex.join(cloudwatch.start_command(host))
            holder["initialization_commands"] = [*holder["initialization_commands"], command]


def follow_settings(host: Host, config: ClusterConfig, status: Status) -> None:
    """Does nothing if the head already does what they say."""
    record, files = host.ray_home / "logs.json", cloudwatch.files_in_etc(config)
    if files == (json.loads(record.read_text()) if record.exists() else {}):
        return
    if files:
        write_privately(record, b"null")  # so that even an attempt that fails is undone
        with status.step("start the CloudWatch agent"):
            _start(host, files)
        with status.step("wait for logs to reach CloudWatch"):
            _wait_for_a_stream(host, metadata_of(config)["logs"]["group"])
    else:
        with status.step("stop sending logs"):
            _stop(host)
    write_privately(record, json.dumps(files).encode())


def _start(host: Host, files: dict[str, str]) -> None:
    for name, text in (files | {f"systemd/system/{_JOURNAL_UNIT}": _COPY_JOURNAL}).items():
        run("sudo", "install", "-Dm644", "/dev/stdin", str(host.etc / name), stdin=text.encode())
    systemd.control("daemon-reload")
    systemd.control("enable", "--now", _JOURNAL_UNIT)
    run(*cloudwatch.start_command(host))


def _wait_for_a_stream(host: Host, group: str) -> None:
    """The CloudWatch agent runs on whether or not it can send."""
    client, detail = host.client("logs"), ""
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            found = client.describe_log_streams(
                logGroupName=group, logStreamNamePrefix=f"{host.instance}_", limit=1
            )
            if found["logStreams"]:
                return
            detail = output_of("sudo", "tail", cloudwatch.LOG)[-3000:]
        except (BotoCoreError, ClientError) as error:
            detail = str(error)
        if time.monotonic() >= deadline:
            raise StepFailed(f"Nothing from this head has reached {group}.\n{detail}")
        time.sleep(1)


def _stop(host: Host) -> None:
    """The CloudWatch agent goes on with the image's own settings, or exits if there are none."""
    systemd.control("disable", "--now", _JOURNAL_UNIT)
    run("sudo", "rm", "-f", str(host.etc / cloudwatch.DROP_IN), cloudwatch.APPENDED)
    systemd.control("daemon-reload")
    if systemd.is_active(cloudwatch.UNIT):
        systemd.control("restart", cloudwatch.UNIT)
