"""Converts a launcher's `docker` to the `container` setting."""

import re
from collections.abc import Iterator

from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.script import commands_in, words_of
from pulumi_ray.importer.notes import Notes
from pulumi_ray.remote.shared.registries import ecr_repository
from pulumi_ray.upstream import images, versions

_MOUNT = re.compile(r"(-v|--volume|--volumes-from|--mount|--tmpfs) ")
_MOUNT_TARGET = re.compile(
    r"(?:(?:-v|--volume) [^:]*:|--tmpfs |--mount \S*\b(?:target|dst|destination)=)(/[^:,]*)"
)
_VARIABLE = re.compile(r"(-e|--env|--env-file) (?!RAY_AUTH_MODE=|NVIDIA_)")
# A node gives its container these by itself, or its work runs without them.
_UNNEEDED = re.compile(
    r"(--(gpus|runtime|shm-size|ipc|net|network|ulimit|init|rm|name|restart|label|log-\w+)"
    r"|-p|--publish|-[dit]+|-e|--env)( .*)?"
    r"|--cap-add (CAP_)?(SYS_PTRACE|IPC_LOCK)|--device /dev/(infiniband|nvidia|gdrdrv|neuron).*"
)
_DOCKER_WORK = re.compile(r"docker(-compose| (run|compose|build|load|volume|network|plugin))\b")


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


def mount_targets(launcher: Launcher) -> Iterator[str]:
    """Yields the paths in the container at which `run_options` mounted something."""
    return filter(None, (_mount_target(option) for _, option in _run_options(launcher)))


def _mount_target(option: str) -> str:
    mount = _MOUNT_TARGET.match(option)
    return mount[1].rstrip("/") if mount else ""


def container_settings(launcher: Launcher, node: Located, is_head: bool, notes: Notes) -> Json:
    image = original_image(launcher, node, is_head)
    if not image.text:
        return {}
    is_kept = bool(kept_image(launcher, node, is_head))
    _report_run_options(launcher, is_kept, notes)
    if not is_kept:
        _report_dropped_image(image, notes)
        return {}
    notes.changed(image.path, "The image is now container.image.")
    if not (images.is_ray(image.text) or ecr_repository(image.text)):
        notes.assumed(image.path, "Anyone may pull the image. If not, set container.pull_secret.")
    return {"container": {"image": image.text}}


def drop_host_command(command: Located, image: str, notes: Notes) -> None:
    """Reports a command that ran beside a container. Every setup command runs inside it."""
    calls = [call.text for call in commands_in(command.text)]
    does_more = any(re.match(r"mount\b", call) or _DOCKER_WORK.match(call) for call in calls)
    if does_more or not re.search(r"\bdocker\b(?!/daemon)", command.text):
        message = "This command ran on the host, and is lost: setup commands run in the container."
        notes.error(command.path, message, "Put its work in an AMI, or use volumes for EFS.")
    elif any(call.startswith("docker login") for call in calls) and not ecr_repository(image):
        message = f"This login is lost, so a node cannot pull {image} unless it is public."
        notes.error(command.path, message, "Set container.pull_secret.")
    else:
        notes.dropped(command.path, "The node installs Docker and pulls the image by itself.")


def _run_options(launcher: Launcher) -> Iterator[tuple[KeyPath, str]]:
    """Yields each option as `--name value`. Ray joins the items, so one may hold more or less."""
    for items in launcher.run_options:
        options: list[tuple[KeyPath, list[str]]] = []
        for item in items.items:
            for word in words_of(item.text):
                if word.text.startswith("-") or not options:
                    options.append((item.path, word.text.split("=", 1)))
                else:
                    options[-1][1].append(word.text)
        yield from ((path, " ".join(words)) for path, words in options)


def _report_run_options(launcher: Launcher, is_kept: bool, notes: Notes) -> None:
    for options in launcher.run_options:
        if options.items:
            text = "A container gets GPUs and shared memory by itself. Use env, files and volumes."
            notes.dropped(options.path, text)
    for path, option in _run_options(launcher):
        if _MOUNT.match(option):
            target = _mount_target(option) or "its path"
            message = f"This mount is lost, so {target} would be missing or on the root disk."
            fix = (
                "Use volumes for EFS, or files. For an instance store or FSx, run without a "
                "container, and have setup_commands mount it through /etc/fstab."
            )
            notes.error(path, message, fix)
        elif _VARIABLE.match(option):
            message = "Ray and your code no longer get what this option put in their environment."
            notes.error(path, message, "Add the variables to env, or to secret_env.")
        elif is_kept and not _UNNEEDED.fullmatch(option):
            message = f"The container no longer runs with {option.partition(' ')[0]}."
            notes.error(path, message, "If your work needs that, run without a container.")


def _report_dropped_image(image: Located, notes: Notes) -> None:
    notes.dropped(
        image.path,
        "Ray is installed on the host. For a container, set container.image to a tag that "
        f"names both versions, such as {versions.NEWEST_RAY}-py312.",
    )
    if re.search(r"/ray-(ml|llm)\b", image.text):
        message = f"The nodes get Ray, but lack the other packages of {image.text}."
        notes.error(image.path, message, "List those that you need under pip.")
