"""What the agent uses on a node: its state files in ~/.ray, sudo, apt and clients of AWS."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config

from ..shared.errors import NodeError

# These record what is in the container, or else on the host: the user's files, and `env`.
PLACED, COPIED_ENV = "placed.json", "env.json"


def in_ray_home(name: str) -> Path:
    return Path.home() / ".ray" / name


def load_state(name: str) -> Any:
    file = in_ray_home(name)
    return json.loads(file.read_bytes()) if file.exists() else {}


def save_state(name: str, value: object) -> None:
    draft = in_ray_home(f"{name}.draft")
    draft.write_text(json.dumps(value))
    draft.replace(in_ray_home(name))


def aws_client(service: str, region: str) -> Any:
    """Return a client that retries often, since AWS throttles workers that start at once."""
    config = Config(connect_timeout=5, retries={"mode": "standard", "max_attempts": 8})
    return boto3.client(service, region, config=config)


def sudo(*argv: str, stdin: bytes = b"") -> None:
    if status := subprocess.run(["sudo", "-E", *argv], input=stdin).returncode:
        raise NodeError(f"{argv[0]} failed with exit status {status}.")


def install_if_missing(program: str, package: str) -> None:
    if shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"])):
        return
    if not shutil.which("apt-get"):
        raise NodeError(
            f"This AMI has no {program}, and no apt to install it. Use an AMI that has {program}."
        )
    os.environ["DEBIAN_FRONTEND"] = "noninteractive"
    # This fails while the system's own first update holds the lock. Setup is then retried.
    sudo("apt-get", "-q", "update")
    sudo("apt-get", "-qy", "-o", "DPkg::Lock::Timeout=300", "install", package)
