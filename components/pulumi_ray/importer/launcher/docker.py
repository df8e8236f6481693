"""Converts a launcher's `docker` to the `container` setting."""

import re

from pulumi_ray.core.data import Json
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.script import commands_in
from pulumi_ray.importer.notes import Notes
from pulumi_ray.remote.shared.registries import ecr_repository
from pulumi_ray.upstream import images, versions

_MOUNT_OPTION = re.compile(r"(^|\s)(-v|--volume|--mount)\b")


def original_image(launcher: Launcher, node: Located, is_head: bool) -> Located:
    node_name = "the head" if is_head else f"the node type {node.path[-1]}"
    return launcher.images.get(node_name, launcher.images["the head"])


def kept_image(launcher: Launcher, node: Located, is_head: bool) -> Located:
    """Returns the node's image, unless it is Ray's own and its tag lacks supported versions."""
    image = original_image(launcher, node, is_head)
    ray, python = images.ray_version(image.text), images.python_version(image.text)
    is_supported = bool(ray and python and ray in versions.RAY and python in versions.PYTHON)
    is_usable = is_supported and ray == launcher.ray_version
    return image if image.text and (is_usable or not images.is_ray(image.text)) else NOTHING


def python_version(launcher: Launcher) -> str | None:
    """Returns the version in the tag of the head's image, whoever built that image."""
    tag = launcher.images["the head"].text.rpartition("/")[2].partition(":")[2]
    match = re.search(r"(?<![a-z])py(?:thon)?3\.?(\d\d?)(?!\d)", tag, re.ASCII)
    return f"3.{match[1]}" if match else None


def container_settings(launcher: Launcher, node: Located, is_head: bool, notes: Notes) -> Json:
    image = original_image(launcher, node, is_head)
    if not image.text:
        return {}
    _note_run_options(launcher, notes)
    if not kept_image(launcher, node, is_head):
        _note_dropped_image(image, notes)
        return {}
    notes.changed(image.path, "The image is now container.image.")
    if not images.is_ray(image.text):
        notes.assumed(
            image.path,
            f"{image.text} has the stack file's versions of Ray and Python. If not, the nodes "
            "fail at boot. Set ray_version and python_version to the image's.",
        )
        if not ecr_repository(image.text):
            notes.assumed(
                image.path, "Anyone may pull the image. If not, set container.pull_secret."
            )
    return {"container": {"image": image.text}}


def drop_host_command(command: Located, notes: Notes) -> None:
    """Reports a command that ran beside a container. Every setup command runs inside it."""
    mounts = any(call.program == "mount" for call in commands_in(command.text))
    if re.search(r"\bdocker\b", command.text) and not mounts:
        notes.dropped(command.path, "The node installs Docker and pulls the image by itself.")
    else:
        message = "This command ran on the host, and is lost: setup commands run in the container."
        notes.error(command.path, message, "Put its work in an AMI, or use volumes for EFS.")


def _note_run_options(launcher: Launcher, notes: Notes) -> None:
    for options in launcher.run_options:
        if options.items:
            text = "A container gets GPUs and shared memory by itself. Use env, files and volumes."
            notes.dropped(options.path, text)
        for option in options.items:
            if _MOUNT_OPTION.search(option.text):
                message = "This mount is lost, so its path would be missing or on the root disk."
                notes.error(option.path, message, "Use volumes for EFS, or files.")


def _note_dropped_image(image: Located, notes: Notes) -> None:
    notes.dropped(
        image.path,
        "Ray is installed on the host. For a container, set container.image to a tag that "
        f"names both versions, such as {versions.NEWEST_RAY}-py312.",
    )
    if re.search(r"/ray-(ml|llm)\b", image.text):
        text = f"The nodes lack the other packages of {image.text}. List those you need under pip."
        notes.dropped(image.path, text)
