"""Starts the patched moto, and creates clients for it."""

import json
import os
import socket
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import botocore.config
import botocore.session

from sandbox.aws.calls import Call, read
from sandbox.aws.terraform import cache_schema
from sandbox.processes import free_port, running, wait_until
from sandbox.tools import CHECKOUT

_KEY = "sandbox"
_CANONICAL, _AMAZON = "099720109477", "898082745236"
_UBUNTU = "ubuntu/images/hvm-ssd-gp3/ubuntu-noble-24.04-{}-server-20260115"
_DEEP_LEARNING = "Deep Learning {}Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04) 20260115"
_IMAGES = [
    (_CANONICAL, "x86_64", _UBUNTU.format("amd64").replace("2026", "2025")),
    (_CANONICAL, "x86_64", _UBUNTU.format("amd64")),
    (_CANONICAL, "arm64", _UBUNTU.format("arm64")),
    (_AMAZON, "x86_64", _DEEP_LEARNING.format("")),
    (_AMAZON, "arm64", _DEEP_LEARNING.format("ARM64 ")),
]


class AwsServer:
    """A running moto. `env` points any AWS SDK at it."""

    def __init__(self, port: int, workdir: Path) -> None:
        self._workdir = workdir
        self.url = f"http://127.0.0.1:{port}"
        self.env = {
            "AWS_ENDPOINT_URL": self.url,
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _KEY,
        }
        # The caller's own profile and files must play no part.
        self._session = botocore.session.Session(
            session_vars={
                "profile": (None, None, None, None),
                "config_file": (None, None, os.devnull, None),
                "credentials_file": (None, None, os.devnull, None),
            }
        )
        self._session.set_credentials(_KEY, _KEY)

    def client(self, service: str, region: str) -> Any:
        config = botocore.config.Config(proxies={}, defaults_mode="legacy")
        return self._session.create_client(service, region, endpoint_url=self.url, config=config)

    def calls(self, access_key: str) -> list[Call]:
        """Every request so far that was signed with this key, oldest first."""
        return read(self._workdir / "calls", access_key)

    def set_console(self, instance_id: str, text: str) -> None:
        """Replace what GetConsoleOutput returns."""
        with tempfile.NamedTemporaryFile(dir=self._workdir, delete=False) as file:
            file.write(text.encode(errors="replace"))
        Path(file.name).replace(self._workdir / "consoles" / instance_id)


@contextmanager
def aws_server(workdir: Path, env: Mapping[str, str], boots: bool = False) -> Iterator[AwsServer]:
    """Run moto on loopback, with its log in `workdir`.

    `boots` promises that something boots its instances. Without it no head would ever report, so
    a Lambda's `"action": "ready"` succeeds at once, without its handler.
    """
    cache_schema()
    for folder in ("calls", "consoles"):
        (workdir / folder).mkdir(parents=True, exist_ok=True)
    images, log = workdir / "images.json", workdir / "moto.log"
    images.write_text(json.dumps([_image(n, *image) for n, image in enumerate(_IMAGES, 1)]))
    port = free_port()
    server = AwsServer(port, workdir)
    env = {
        **env,
        **server.env,
        "PYTHONPATH": str(CHECKOUT),
        "MOTO_AMIS_PATH": str(images),
        "MOTO_IAM_LOAD_MANAGED_POLICIES": "true",
        "MOTO_PORT": str(port),
        "SANDBOX_BOOTS": json.dumps(boots),
        "SANDBOX_CALLS": str(workdir / "calls"),
        "SANDBOX_CONSOLES": str(workdir / "consoles"),
    }
    with running([sys.executable, "-m", "sandbox.aws.patched_moto"], log=log, env=env) as process:

        def is_ready() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"moto stopped:\n{log.read_text()[-2000:]}")
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        wait_until(is_ready, f"moto (see {log})", timeout=120)
        yield server


def _image(number: int, owner: str, architecture: str, name: str) -> dict[str, Any]:
    return {
        "ami_id": f"ami-{number:017x}",
        "name": name,
        "description": name,
        "owner_id": owner,
        "architecture": architecture,
        "creation_date": f"{name[-8:-4]}-01-15T00:00:00.000Z",
        "public": True,
        "virtualization_type": "hvm",
        "hypervisor": "xen",
        "root_device_type": "ebs",
        "root_device_name": "/dev/sda1",
    }
