"""`container`, from a launcher's `docker`."""

import re

from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.importer.notes import Notes
from pulumi_ray.remote.shared.registries import ecr_repository
from pulumi_ray.upstream import images, versions

_PREPARES_DOCKER = re.compile(r"\bdocker\b")


def image_of(launcher: Launcher, node: Located, is_head: bool) -> Located:
    who = "the head" if is_head else f"the node type {node.path[-1]}"
    return launcher.images.get(who, launcher.images["the head"])


def kept_image(launcher: Launcher, node: Located, is_head: bool) -> Located:
    """One of Ray's own is kept only if its tag shows that it fits. The host can do without it."""
    image = image_of(launcher, node, is_head)
    ray, python = images.ray_version(image.text), images.python_version(image.text)
    is_supported = bool(ray and python and ray in versions.RAY and python in versions.PYTHON)
    fits = is_supported and ray == launcher.ray_version
    return image if image.text and (fits or not images.is_ray(image.text)) else NOTHING


def note_image(launcher: Launcher, node: Located, is_head: bool, notes: Notes) -> None:
    image = image_of(launcher, node, is_head)
    if not kept_image(launcher, node, is_head):
        _note_dropped(image, notes)
        return
    notes.changed(image.path, "is now container.image.")
    if not images.is_ray(image.text):
        message = f"nothing tells which Ray and Python {image.text} has."
        fix = "Set ray_version and python_version to them, or the nodes fail at boot."
        notes.warning(image.path, message, fix)
    if not (images.is_ray(image.text) or ecr_repository(image.text)):
        notes.assumed(image.path, "anyone may pull it. If not, set container.pull_secret.")
    for options in (each for each in launcher.run_options if each.items):
        why = "the container gets GPUs and shared memory by itself. Use env, files and volumes."
        notes.dropped(options.path, why)


def note_host_command(command: Located, notes: Notes) -> None:
    """For one that ran beside a container. Every setup command runs inside it."""
    if _PREPARES_DOCKER.search(command.text):
        notes.dropped(command.path, "the node installs Docker and pulls the image by itself.")
    else:
        message = "is left out: it ran on the host, and setup commands run in the container."
        notes.warning(command.path, message, "Put its work in an AMI, or use volumes for EFS.")


def _note_dropped(image: Located, notes: Notes) -> None:
    if image.text:
        notes.dropped(
            image.path,
            "Ray is installed on the host. For a container, set container.image to a tag that "
            f"names both versions, such as {versions.NEWEST_RAY}-py312.",
        )
    if re.search(r"/ray-(ml|llm)\b", image.text):
        message = f"the nodes get Ray alone, without the other packages of {image.text}."
        notes.warning(image.path, message, "Name those that tasks need under pip.")
