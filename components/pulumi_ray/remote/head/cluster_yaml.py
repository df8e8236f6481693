"""Downloads the cluster YAML, validates it, and installs it for Ray."""

import hashlib
import sys

import yaml
from botocore.exceptions import BotoCoreError, ClientError

from ..shared.bucket import CLUSTER_YAML
from ..shared.errors import StepError
from .commands import run
from .host import Host, write_privately
from .metadata import ClusterConfig, metadata_of
from .node_setup import with_worker_setup
from .reporter import log

_VALIDATE = """
import sys, yaml
from ray.autoscaler._private.util import prepare_config, validate_config
try:
    validate_config(prepare_config(yaml.safe_load(sys.stdin.buffer)))
except Exception as error:
    sys.exit(str(getattr(error, "message", error)))
"""


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class LiveCopy:
    def __init__(self, host: Host) -> None:
        self._host, self._s3 = host, host.client("s3")
        self._accepted = b""

    def download(self) -> bytes | None:
        """Return the file in S3, or None if it is unreachable or meant for the next head."""
        host = self._host
        try:
            live = self._s3.get_object(Bucket=host.cluster, Key=CLUSTER_YAML)
            content: bytes = live["Body"].read()
        except (BotoCoreError, ClientError) as error:
            if not host.cluster_yaml.exists():
                raise
            log(f"cannot read the live cluster YAML: {error}")
            return None
        if sha256(content) not in (host.first_sha256, live["Metadata"].get("sha256")):
            raise StepError("The cluster YAML in S3 does not match its checksum.")
        if content != self._accepted:  # parsing is slow, and this is polled
            if metadata_of(yaml.safe_load(content))["boot_settings"] != host.boot_settings:
                return None
            self._accepted = content
        return content


def validate(content: bytes) -> None:
    """Run Ray's own validation, since an invalid file would crash a working autoscaler."""
    run(sys.executable, "-c", _VALIDATE, stdin=content)


def installed(host: Host) -> ClusterConfig:
    return dict(yaml.safe_load(host.cluster_yaml.read_bytes()))


def install(host: Host, content: bytes) -> None:
    for_ray = with_worker_setup(host, yaml.safe_load(content))
    write_privately(host.bootstrap_config, yaml.safe_dump(for_ray, sort_keys=False).encode())
    write_privately(host.cluster_yaml, content)
