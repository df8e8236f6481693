"""The instance that the agent runs on: what its user data says, and where its files are."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config

from ..shared.bucket import AGENT, CLUSTER_YAML


@dataclass(frozen=True)
class Host:
    instance: str
    cluster: str  # also the name of its bucket
    region: str
    address: str
    boot_settings: str
    first_sha256: str  # of the cluster YAML at launch
    home: Path
    etc: Path = Path("/etc")

    @classmethod
    def current(cls) -> "Host":
        """Read the `BOOT_` variables. A head keeps its first user data, so never rename them."""
        return cls(
            instance=Path("/var/lib/cloud/data/instance-id").read_text().strip(),
            cluster=os.environ["BOOT_BUCKET"],
            region=os.environ["BOOT_REGION"],
            address=os.environ["BOOT_ADDRESS"],
            boot_settings=os.environ["BOOT_SETTINGS"],
            first_sha256=os.environ["BOOT_CLUSTER_YAML_SHA256"],
            home=Path.home(),
        )

    @property
    def cluster_yaml(self) -> Path:
        return self.etc / "ray" / CLUSTER_YAML

    @property
    def agent(self) -> Path:
        return self.etc / "ray" / AGENT

    @property
    def ray_home(self) -> Path:
        return self.home / ".ray"

    @property
    def bootstrap_config(self) -> Path:
        """The path of the cluster YAML that includes the head's additions for its workers."""
        return self.home / "ray_bootstrap_config.yaml"

    def client(self, service: str) -> Any:
        config = Config(connect_timeout=5, read_timeout=15, retries={"mode": "standard"})
        return boto3.client(service, self.region, config=config)


def write_privately(path: Path, content: bytes) -> None:
    """Replace a file atomically, with one that only this user can read."""
    draft = path.with_suffix(".draft")
    draft.touch(mode=0o600)
    draft.write_bytes(content)
    draft.replace(path)
