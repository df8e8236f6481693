"""A rule for the files that a node is to read."""

import re
from collections.abc import Iterator
from posixpath import dirname, normpath

from pulumi_ray.core.placeholders import is_pending
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats.launcher import INITIALIZATION, Launcher
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.node_files import files_read
from pulumi_ray.formats.script import words_of
from pulumi_ray.upstream import images

_BOOTSTRAP_CONFIG = "ray_bootstrap_config.yaml"
# After one of these, a file may be anywhere.
_BRINGS_FILES = re.compile(
    r"(?<![\w./-])(git|gh|svn|wget|curl|aws|gsutil|gcloud|az|s5cmd|rclone|scp|rsync|tar|unzip|cp|mv"
    r"|ln|mount|make|cd|pushd)\s"
)
_OF_A_WORKSTATION = re.compile(r"/Users/|/mnt/c/|[A-Z]:[\\/]")


@rule("local-path", Launcher)
def local_path(launcher: Launcher) -> Iterator[Problem]:
    """A file that a node reads is one that something puts there. `file_mounts` go from the value
    to the key, and with Docker they are in the container, not on the host."""
    yield from _mount_problems(launcher)
    yield from _autoscaling_config_problems(launcher)
    is_prepared = any(each.at("UserData") for each in launcher.node_configs.values())
    own_image = any(each and not images.ray_version(each.text) for each in launcher.images.values())
    if launcher.is_rendered_by_us or not (is_prepared or own_image):
        for commands in launcher.commands_by_node:
            yield from _missing_files(commands, launcher)


def _from_home(path: str) -> str:
    """Commands run in the home directory."""
    return normpath(re.sub(r"^(~|\$\{?HOME\}?|/home/[^/]+|/root)(/|$)", "./", path))


def _is_within(path: str, folder: str) -> bool:
    path, folder = _from_home(path), _from_home(folder)
    return f"{path}/".startswith(f"{folder}/") or (folder == "." and not path.startswith("/"))


def _names(script: str, path: str) -> bool:
    """Whether it has a hand in this file, or in the folder that holds it."""
    steps = [step for step in path.split("/") if step.strip(".~")]
    return not {*steps[:1], *steps[-1:]}.isdisjoint(re.findall(r"[\w.+-]+", script))


def _mount_problems(launcher: Launcher) -> Iterator[Problem]:
    said = "\n".join(each.text for each in launcher.commands_by_node[0])
    for target, source in launcher.mounts.items():
        if _OF_A_WORKSTATION.match(target) or (
            target.startswith(".") and source.text.startswith(("/", "~/"))
        ):
            message = f"{target} is taken as the path on the nodes, and {source.text} as yours."
            yield warning(source.path, message, "Swap the two.")
        elif (
            launcher.is_rendered_by_us and _is_local(source.text) and not _names(said, source.text)
        ):
            message = f"{source.text} is looked for on the head: nothing is uploaded from here."
            yield warning(source.path, message, "Move it to the cluster's files.")
    for command in launcher.commands if launcher.in_docker else ():
        paths = [w.text for w in words_of(command.text) if INITIALIZATION in command.path]
        for path in (each for each in paths if each.startswith(("/", "~/"))):
            if any(_is_within(path, target) for target in launcher.mounts if dirname(target)):
                message = f"runs on the host, and {path} is mounted only in the container."
                yield warning(command.path, message, "Move the command to setup_commands.")


def _is_local(path: str) -> bool:
    is_relative = path and not (path.startswith(("/", "~")) or is_pending(path))
    return bool(is_relative or _OF_A_WORKSTATION.match(path))


def _autoscaling_config_problems(launcher: Launcher) -> Iterator[Problem]:
    flag = launcher.head_start and launcher.head_start.flag("autoscaling-config")
    if flag and flag.known and flag.value and _from_home(flag.value) != _BOOTSTRAP_CONFIG:
        others = [each.text for each in launcher.commands_by_node[0] if each.path != flag.path[:-1]]
        is_made = any(_names(each, flag.value) for each in others)
        if not (is_made or any(_is_within(flag.value, target) for target in launcher.mounts)):
            message = f"nothing puts {flag.value} on the head, so the autoscaler cannot start."
            yield warning(flag.path, message, f"Write ~/{_BOOTSTRAP_CONFIG}, which Ray uploads.")


def _missing_files(commands: list[Located], launcher: Launcher) -> Iterator[Problem]:
    synced = [each.text for each in launcher.root.at("cluster_synced_files").items]
    placed = launcher.root.at("metadata", "files").entries if launcher.is_rendered_by_us else {}
    synced += map(str, placed)
    fix = "Add it to files" if launcher.is_rendered_by_us else "Add it to file_mounts"
    before = ""
    for command in commands:
        for path in files_read(command.text):
            earlier = before + command.text.rpartition(path)[0]
            is_made = _BRINGS_FILES.search(earlier) or _names(earlier, path)
            if is_made or any(_is_within(path, each) for each in (*launcher.mounts, *synced)):
                continue
            sources = [
                target for target, each in launcher.mounts.items() if _is_within(path, each.text)
            ]
            if sources:
                message = f"{path} is on your machine. On the nodes it is under {sources[0]}."
                yield warning(command.path, message, "Use that path.")
            elif _is_local(path) and "$" not in path:
                message = f"reads {path} in the node's home, and nothing puts it there."
                yield warning(command.path, message, f"{fix}, or give its whole path on the node.")
        before += f"{command.text}\n"
