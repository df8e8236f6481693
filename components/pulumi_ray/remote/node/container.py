"""The one container of a node. It outlives each command, and so keeps what they install."""

import base64
import getpass
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from ..shared.errors import NodeError
from ..shared.registries import ecr_repository, registry_of
from . import secrets
from .settings import Container, Node
from .system import COPIED_ENV, PLACED, aws_client, in_ray_home, install_if_missing, sudo

NAME = "ray"
# `--gpus` brings NVIDIA's devices, but a reload of systemd removes them unless they are named too.
_DEVICES = ("infiniband/*", "nvidia*", "gdrdrv", "neuron*")
# This must run on any Python 3, so that we can tell the user that it is the wrong one.
_DESCRIBE_PYTHON = """
import json, os, platform, sys
def version(name):
    try:
        import importlib.metadata
        return importlib.metadata.version(name)
    except ImportError:
        return None
print("\\n" + json.dumps([
    sys.executable, os.getuid(), os.getgid(), os.path.expanduser("~"),
    platform.python_version(), version("ray"), bool(version("aiohttp_cors")),
]))
"""


class RayUser(NamedTuple):
    """The user that Ray runs as: the container's, or else the host's."""

    root_python: list[str]  # runs that user's Python as root, with this process's input
    uid: int
    gid: int
    home: str


def start(node: Node) -> None:
    """Start the container, and create it first if it is missing or has another image."""
    image = node["container"]["image"]
    install_if_missing("docker", "docker.io")
    # Or the end of an SSH session would remove the shared memory of the container's processes.
    sudo("loginctl", "enable-linger", getpass.getuser())
    sudo("systemctl", "start", "docker")
    if _inspect("container", NAME, "{{.Config.Image}}") != image:
        if not _inspect("image", image, "{{.Id}}"):
            _pull(node["container"], node["region"])
        for record in (PLACED, COPIED_ENV):
            in_ray_home(record).unlink(missing_ok=True)
        if _inspect("container", NAME, "{{.Id}}"):
            sudo("docker", "rm", "--force", NAME)
        sudo("docker", "create", *create_options(node), "--entrypoint=sleep", image, "infinity")
    resume(node)


def resume(node: Node) -> None:
    # A reboot empties /tmp, and Docker would create the folder for root alone.
    sudo("install", "-dm777", node["temp_dir"])
    sudo("docker", "start", NAME)


def create_options(node: Node, dev: Path = Path("/dev")) -> list[str]:
    """Give Ray the host's ports, shared memory and devices, and keep its logs on the host."""
    shared = [node["temp_dir"], *(volume["mount_path"] for volume in node["volumes"].values())]
    devices = sorted(device for pattern in _DEVICES for device in dev.glob(pattern))
    options = [f"--name={NAME}", "--init", "--no-healthcheck", "--network=host", "--ipc=host"]
    options += (f"--volume={path}:{path}" for path in shared)
    options += (f"--device={device}" for device in devices if device.is_char_device())
    if node["has_gpus"]:
        options.append("--gpus=all")
    if any(device.parent.name == "infiniband" for device in devices):  # EFA
        options.append("--ulimit=memlock=-1")
    return options


def exec_prefix(*flags: str) -> list[str]:
    """Return the words that run a program in the container.

    Variables pass through `sudo -E`, because sudo logs them if they are passed in any other way.
    """
    return ["sudo", "-E", "docker", "exec", *flags, NAME]


def ray_user(node: Node) -> RayUser:
    """Return the user that Ray runs as. Raise if the image has the wrong Ray or Python."""
    if "container" not in node:
        return RayUser(["sudo", sys.executable], os.getuid(), os.getgid(), str(Path.home()))
    # An interactive shell finds a Python that the image's .bashrc sets up.
    argv = [*exec_prefix(), "bash", "-ic", 'python3 -c "$0"', _DESCRIBE_PYTHON]
    result = subprocess.run(argv, capture_output=True, text=True, errors="replace")
    if result.returncode:
        output, image = result.stdout + result.stderr, node["container"]["image"]
        raise NodeError(f"{output}The image {image} must have bash and python3.")
    python, uid, gid, home, *versions = json.loads(result.stdout.splitlines()[-1])
    validate_image(node["container"], *versions)
    return RayUser([*exec_prefix("--interactive", "--user=0"), python], uid, gid, home)


def validate_image(wanted: Container, python: str, ray: str | None, has_dashboard: bool) -> None:
    image, wanted_ray = wanted["image"], wanted["ray_version"]
    if ray != wanted_ray or not f"{python}.".startswith(f"{wanted['python_version']}."):
        raise NodeError(
            f"The image {image} has {f'Ray {ray}' if ray else 'no Ray'} and Python {python}, but "
            f"the settings say Ray {wanted_ray} and Python {wanted['python_version']}. "
            "Change the image, or ray_version and python_version."
        )
    if not has_dashboard:
        raise NodeError(
            f"The image {image} has Ray without its dashboard, which runs jobs and answers health "
            f"checks. Install ray[default]=={wanted_ray} in the image."
        )


def _inspect(kind: str, name: str, template: str) -> str:
    argv = ["sudo", "docker", kind, "inspect", "--format", template, name]
    return subprocess.run(argv, capture_output=True, text=True).stdout.strip()


def _pull(container: Container, region: str) -> None:
    image = container["image"]
    # Docker writes the password to its folder, so that is in memory and lasts for one pull.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        docker = ("docker", f"--config={folder}")
        if credentials := _registry_credentials(container, region):
            username, password = credentials
            login = ["login", f"--username={username}", "--password-stdin"]
            if registry := registry_of(image):
                login.append(registry)
            sudo(*docker, *login, stdin=password.encode())
        sudo(*docker, "pull", "--quiet", image)


def _registry_credentials(container: Container, region: str) -> list[str]:
    """Return the user name and the password, or nothing if the registry needs none."""
    if secret := container.get("pull_secret"):
        text = secrets.read(secret, region)
        return [secrets.json_field(text, key, secret) for key in ("username", "password")]
    if repository := ecr_repository(container["image"]):
        response = aws_client("ecr", repository.region).get_authorization_token()
        (authorization,) = response["authorizationData"]
        return base64.b64decode(authorization["authorizationToken"]).decode().split(":", 1)
    return []
