"""The one container of a node. It outlives each command, and so keeps what they install."""

import base64
import getpass
import subprocess
import tempfile
from pathlib import Path

from ..shared.registries import ecr_repository, registry_of
from . import secrets
from .basics import COPIED_ENV, PLACED, client, in_ray_home
from .programs import require, sudo
from .settings import Container, Node

NAME = "ray"
# NVIDIA's are named although `--gpus` brings them, or a reload of systemd takes them away.
_DEVICES = ("infiniband/*", "nvidia*", "gdrdrv", "neuron*")


def start(node: Node) -> None:
    image = node["container"]["image"]
    require("docker", "docker.io")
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
        sudo("docker", "create", *options(node), "--entrypoint=sleep", image, "infinity")
    resume(node)


def resume(node: Node) -> None:
    sudo("install", "-dm777", node["temp_dir"])  # a reboot empties /tmp, and Docker's is root's
    sudo("docker", "start", NAME)


def options(node: Node, dev: Path = Path("/dev")) -> list[str]:
    """Ray gets the host's ports, shared memory and devices, and leaves its logs on the host."""
    shared = [node["temp_dir"], *(each["mount_path"] for each in node["volumes"].values())]
    devices = sorted(each for pattern in _DEVICES for each in dev.glob(pattern))
    has_efa = any(each.parent.name == "infiniband" for each in devices)
    return [
        *(f"--name={NAME}", "--init", "--no-healthcheck", "--network=host", "--ipc=host"),
        *(f"--volume={path}:{path}" for path in shared),
        *(f"--device={each}" for each in devices if each.is_char_device()),
        *(["--gpus=all"] if node["has_gpus"] else []),
        *(["--ulimit=memlock=-1"] if has_efa else []),
    ]


def inside(*flags: str) -> list[str]:
    """What to put before a program. Any other way to pass variables through sudo logs them."""
    return ["sudo", "-E", "docker", "exec", *flags, NAME]


def _inspect(kind: str, name: str, template: str) -> str:
    argv = ["sudo", "docker", kind, "inspect", "--format", template, name]
    return subprocess.run(argv, capture_output=True, text=True).stdout.strip()


def _pull(container: Container, region: str) -> None:
    image = container["image"]
    # Docker writes the password to its folder, so that is in memory and lasts for one pull.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        docker = ("docker", f"--config={folder}")
        if account := _account(container, region):
            login = ["login", f"--username={account[0]}", "--password-stdin"]
            sudo(*docker, *login, *filter(None, [registry_of(image)]), stdin=account[1].encode())
        sudo(*docker, "pull", "--quiet", image)


def _account(container: Container, region: str) -> list[str]:
    """The user's name and the password, if the registry wants them."""
    if secret := container.get("pull_secret"):
        text = secrets.read(secret, region)
        return [secrets.field(text, key, secret) for key in ("username", "password")]
    if repository := ecr_repository(container["image"]):
        (found,) = client("ecr", repository.region).get_authorization_token()["authorizationData"]
        return base64.b64decode(found["authorizationToken"]).decode().split(":", 1)
    return []
