"""The files and the command that make AWS's CloudWatch agent send a node's logs."""

import json
import shlex

from . import system
from .host import Host
from .metadata import ClusterConfig, Logs, metadata_of

HOME = "/opt/aws/amazon-cloudwatch-agent"
UNIT = "amazon-cloudwatch-agent.service"
APPENDED = f"{HOME}/etc/amazon-cloudwatch-agent.d/file_ray-logs.json"  # its copy of SETTINGS
LOG = f"{HOME}/logs/amazon-cloudwatch-agent.log"
JOURNAL = "/var/log/ray-journal.log"
# These three are under /etc.
SETTINGS, _SCRIPT = "ray/ray-logs.json", "ray/start-cloudwatch-agent.sh"
DROP_IN = f"systemd/system/{UNIT}.d/ray.conf"

_BOOT_LOG = "/var/log/cloud-init-output.log"
_RAYS_LOGS = (
    *("monitor.log", "job-driver-*.log", "runtime_env_setup-*.log", "serve/*.log"),
    *(f"{each}.{end}" for each in ("worker-*", "raylet", "gcs_server") for end in ("out", "err")),
)
_METADATA_SERVICE = ("169.254.169.254", "fd00:ec2::254")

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
    if not (logs := metadata_of(config).get("logs")):
        return {}
    # systemd reads JSON's escapes in a quoted word, and expands what follows a percent sign.
    words = (json.dumps(each, ensure_ascii=False).replace("%", "%%") for each in _proxy(logs))
    return {
        SETTINGS: json.dumps(_settings(logs["group"], system.temp_dir(config))),
        _SCRIPT: "".join(f"export {shlex.quote(each)}\n" for each in _proxy(logs)) + _START,
        DROP_IN: "[Service]\n" + "".join(f"Environment={each}\n" for each in words),
    }


def start_command(host: Host) -> list[str]:
    packages = f"{host.client('s3').meta.endpoint_url}/amazoncloudwatch-agent-{host.region}"
    script, settings = (str(host.etc / each) for each in (_SCRIPT, SETTINGS))
    return ["sudo", "bash", script, HOME, packages, settings]


def _settings(group: str, temp_dir: str) -> ClusterConfig:
    """The group has its retention already, and the agent takes its region from the instance."""
    # Not session_latest: the agent would go on at the last session's offset in each file.
    rays = (f"{temp_dir}/session_[0-9]*/logs/{each}" for each in _RAYS_LOGS)
    files: list[ClusterConfig] = [
        {"file_path": _BOOT_LOG, "log_stream_name": "{instance_id}_boot"},
        {"file_path": JOURNAL, "log_stream_name": "{instance_id}_journal"},
        # Otherwise only the newest file of a pattern is sent.
        *(
            {"file_path": each, "log_stream_name": "{instance_id}", "publish_multi_logs": True}
            for each in rays
        ),
    ]
    listed = [each | {"log_group_name": group} for each in files]
    return {"logs": {"logs_collected": {"files": {"collect_list": listed}}}}


def _proxy(logs: Logs) -> list[str]:
    """As NAME=value. The agent asks the metadata service for its credentials."""
    given = {name.lower(): value for name, value in logs["proxy"].items()}
    if given and given.get("no_proxy") != "*":
        given["no_proxy"] = ",".join(filter(None, [given.get("no_proxy"), *_METADATA_SERVICE]))
    return [f"{name}={value}" for name, value in given.items()]
