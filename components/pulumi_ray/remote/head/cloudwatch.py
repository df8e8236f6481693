"""Sends a node's logs to CloudWatch Logs, through AWS's CloudWatch agent."""

import json
import shlex
import time

from botocore.exceptions import BotoCoreError, ClientError

from ..shared import log_files
from ..shared.errors import StepError
from . import system
from .commands import output_of, run
from .host import Host, write_privately
from .metadata import ClusterConfig, Logs, metadata_of
from .reporter import Reporter

WAIT_SECONDS = 90
HOME = "/opt/aws/amazon-cloudwatch-agent"
_UNIT = "amazon-cloudwatch-agent.service"
APPENDED = f"{HOME}/etc/amazon-cloudwatch-agent.d/file_ray-logs.json"  # its copy of SETTINGS
LOG = f"{HOME}/logs/amazon-cloudwatch-agent.log"
# These three are under /etc.
SETTINGS, _SCRIPT = "ray/ray-logs.json", "ray/start-cloudwatch-agent.sh"
DROP_IN = f"systemd/system/{_UNIT}.d/ray.conf"

_JOURNAL = "/var/log/ray-journal.log"
_BOOT_LOG = "/var/log/cloud-init-output.log"
_RAY_LOGS = (
    *("monitor.log", "job-driver-*.log", "runtime_env_setup-*.log", "serve/*.log"),
    log_files.worker_setup("*", "*"),
    *(f"{name}.{end}" for name in ("worker-*", "raylet", "gcs_server") for end in ("out", "err")),
)
_METADATA_SERVICE = ("169.254.169.254", "fd00:ec2::254")

# Only the newest CloudWatch agents read the journal, and an image may have an older one.
_JOURNAL_UNIT = "journal-ray.service"
_COPY_JOURNAL = f"""\
[Unit]
Description=Copies the journal of Ray's units to a file, for the CloudWatch agent

[Service]
ExecStart=journalctl --follow --no-tail --boot -u ray-head -u ray-node -u ray-autoscaler
StandardOutput=append:{_JOURNAL}
UMask=0027
Restart=always

[Install]
WantedBy=multi-user.target
"""

_START = """\
# Usage: start-cloudwatch-agent.sh HOME PACKAGES_URL SETTINGS. Installs it where the image lacks it.
set -euo pipefail
control=$1/bin/amazon-cloudwatch-agent-ctl
if [ ! -x "$control" ]; then
  [ "$(uname -m)" = aarch64 ] && machine=arm64 || machine=amd64
  if command -v apt-get >/dev/null; then
    system=ubuntu package=amazon-cloudwatch-agent.deb
    install=(apt-get -qy -o DPkg::Lock::Timeout=300 install)
  else
    system=amazon_linux package=amazon-cloudwatch-agent.rpm install=(rpm -U)
  fi
  folder=$(mktemp -d)
  trap 'rm -r "$folder"' EXIT
  url=$2/$system/$machine/latest/$package
  echo "Installing $url"
  curl --fail --silent --show-error --connect-timeout 20 --retry 3 -o "$folder/$package" "$url"
  DEBIAN_FRONTEND=noninteractive "${install[@]}" "$folder/$package"
fi
# Appended, so that an image's own settings stay.
"$control" -a append-config -m ec2 -c "file:$3" -s
sleep 2
if ! systemctl is-active amazon-cloudwatch-agent; then
  tail "$1/logs/amazon-cloudwatch-agent.log"
  exit 1
fi
"""


def files_in_etc(config: ClusterConfig) -> dict[str, str]:
    """Return the files that a node needs in order to send logs, by their paths under /etc."""
    if not (logs := metadata_of(config).get("logs")):
        return {}
    proxy = _proxy_variables(logs)
    # systemd reads JSON's escapes in a quoted word, and expands what follows a percent sign.
    words = (json.dumps(variable, ensure_ascii=False).replace("%", "%%") for variable in proxy)
    return {
        SETTINGS: json.dumps(_agent_settings(logs["group"], system.temp_dir(config))),
        _SCRIPT: "".join(f"export {shlex.quote(variable)}\n" for variable in proxy) + _START,
        DROP_IN: "[Service]\n" + "".join(f"Environment={word}\n" for word in words),
    }


def start_command(host: Host) -> list[str]:
    packages = f"{host.client('s3').meta.endpoint_url}/amazoncloudwatch-agent-{host.region}"
    script, settings = str(host.etc / _SCRIPT), str(host.etc / SETTINGS)
    return ["sudo", "bash", script, HOME, packages, settings]


def apply_settings(host: Host, config: ClusterConfig, reporter: Reporter) -> None:
    """Start or stop sending the head's logs, unless it already does what the settings say."""
    record, files = host.ray_home / "logs.json", files_in_etc(config)
    if files == (json.loads(record.read_text()) if record.exists() else {}):
        return
    if files:
        write_privately(record, b"null")  # so that even an attempt that fails is undone
        with reporter.step("start the CloudWatch agent"):
            system.install_in_etc(host, files | {f"systemd/system/{_JOURNAL_UNIT}": _COPY_JOURNAL})
            system.systemctl("enable", "--now", _JOURNAL_UNIT)
            run(*start_command(host))
        with reporter.step("wait for logs to reach CloudWatch"):
            _wait_for_stream(host, metadata_of(config)["logs"]["group"])
    else:
        with reporter.step("stop sending logs"):
            _stop(host)
    write_privately(record, json.dumps(files).encode())


def _wait_for_stream(host: Host, group: str) -> None:
    """Wait until a log arrives. The CloudWatch agent keeps running even if it cannot send."""
    client, detail = host.client("logs"), ""
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            response = client.describe_log_streams(
                logGroupName=group, logStreamNamePrefix=f"{host.instance}_", limit=1
            )
            if response["logStreams"]:
                return
            detail = output_of("sudo", "tail", LOG)[-3000:]
        except (BotoCoreError, ClientError) as error:
            detail = str(error)
        if time.monotonic() >= deadline:
            raise StepError(f"No log of this head has reached the log group {group}.\n{detail}")
        time.sleep(1)


def _stop(host: Host) -> None:
    """Remove our settings. The CloudWatch agent keeps the image's own, or exits if it has none."""
    system.systemctl("disable", "--now", _JOURNAL_UNIT)
    run("sudo", "rm", "-f", str(host.etc / DROP_IN), APPENDED)
    system.systemctl("daemon-reload")
    if system.is_active(_UNIT):
        system.systemctl("restart", _UNIT)


def _agent_settings(group: str, temp_dir: str) -> dict[str, object]:
    """List the files to send. The group has its retention, and the instance gives the region."""
    files: list[dict[str, object]] = [
        {"file_path": _BOOT_LOG, "log_stream_name": "{instance_id}_boot"},
        {"file_path": _JOURNAL, "log_stream_name": "{instance_id}_journal"},
    ]
    for pattern in _RAY_LOGS:
        # Not session_latest: the agent would continue at the last session's offset in each file.
        path = f"{temp_dir}/session_[0-9]*/logs/{pattern}"
        # Without `publish_multi_logs`, only the newest file of a pattern is sent.
        files.append(
            {"file_path": path, "log_stream_name": "{instance_id}", "publish_multi_logs": True}
        )
    collect_list = [file | {"log_group_name": group} for file in files]
    return {"logs": {"logs_collected": {"files": {"collect_list": collect_list}}}}


def _proxy_variables(logs: Logs) -> list[str]:
    """Return NAME=value pairs. The metadata service, which has the credentials, is exempt."""
    proxy = {name.lower(): value for name, value in logs["proxy"].items()}
    if proxy and proxy.get("no_proxy") != "*":
        proxy["no_proxy"] = ",".join(filter(None, [proxy.get("no_proxy"), *_METADATA_SERVICE]))
    return [f"{name}={value}" for name, value in proxy.items()]
