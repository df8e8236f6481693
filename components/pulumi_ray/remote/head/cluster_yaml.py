"""The live cluster YAML: fetching it, and handing it to Ray."""

import hashlib
import sys

import yaml
from botocore.exceptions import BotoCoreError, ClientError

from .commands import run
from .host import Host, write_privately
from .metadata import Config, metadata_of
from .status import StepFailed, log
from .workers import with_key_and_watchdog

VALIDATE = """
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
        """None if it is out of reach, or meant for this head's successor."""
        host = self._host
        try:
            live = self._s3.get_object(Bucket=host.cluster, Key=host.cluster_yaml.name)
            content: bytes = live["Body"].read()
        except (BotoCoreError, ClientError) as error:
            if not host.cluster_yaml.exists():
                raise
            log(f"cannot read the live cluster YAML: {error}")
            return None
        if sha256(content) not in (host.first_sha256, live["Metadata"].get("sha256")):
            raise StepFailed("The cluster YAML in S3 does not match its checksum.")
        if content != self._accepted:  # parsing is slow, and this is polled
            if metadata_of(yaml.safe_load(content))["boot_settings"] != host.boot_settings:
                return None
            self._accepted = content
        return content


def validate(content: bytes) -> None:
    """A bad file would kill the autoscaler while everything else looks healthy."""
    run(sys.executable, "-c", VALIDATE, stdin=content)


def install(host: Host, content: bytes) -> Config:
    config: Config = yaml.safe_load(content)
    for_ray = yaml.safe_dump(with_key_and_watchdog(host, config), sort_keys=False).encode()
    validate(for_ray)
    write_privately(host.bootstrap_config, for_ray)
    write_privately(host.cluster_yaml, content)
    return config
