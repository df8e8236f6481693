"""The rule that each file which a node reads is put on that node."""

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
_MAY_CREATE_FILES = re.compile(
    r"(?<![\w./-])(git|gh|svn|wget|curl|aws|gsutil|gcloud|az|s5cmd|rclone|scp|rsync|tar|unzip|cp|mv"
    r"|ln|mount|make|cd|pushd)\s"
)
_FILE_NAME = re.compile(r"[\w.+-]+")
_WORKSTATION_PATH = re.compile(r"/Users/|/mnt/c/|[A-Z]:[\\/]")


@rule("local-path", Launcher)
def local_path(launcher: Launcher) -> Iterator[Problem]:
    """A file that a node reads is one that something puts there. `file_mounts` go from the value
    to the key, and with Docker they are in the container, not on the host."""
    yield from _mount_problems(launcher)
    if launcher.in_docker:
        yield from _mounts_read_on_host(launcher)
    yield from _missing_autoscaling_config(launcher)
    has_user_data = any(config.at("UserData") for config in launcher.node_configs.values())
    has_own_image = any(
        image and not images.ray_version(image.text) for image in launcher.images.values()
    )
    if launcher.is_rendered_by_us or not (has_user_data or has_own_image):
        for commands in launcher.commands_by_node:
            yield from _missing_files(commands, launcher)


def _relative_to_home(path: str) -> str:
    """Commands run in the home directory."""
    return normpath(re.sub(r"^(~|\$\{?HOME\}?|/home/[^/]+|/root)(/|$)", "./", path))


def _is_within(path: str, folder: str) -> bool:
    path, folder = _relative_to_home(path), _relative_to_home(folder)
    return f"{path}/".startswith(f"{folder}/") or (folder == "." and not path.startswith("/"))


def _mentions(script: str, path: str) -> bool:
    """Whether the script names the file, or the first folder of its path."""
    return not _outer_names(path).isdisjoint(_FILE_NAME.findall(script))


def _outer_names(path: str) -> set[str]:
    steps = [step for step in path.split("/") if step.strip(".~")]
    return {*steps[:1], *steps[-1:]}


def _is_local(path: str) -> bool:
    is_relative = path and not (path.startswith(("/", "~")) or is_pending(path))
    return bool(is_relative or _WORKSTATION_PATH.match(path))


def _mount_problems(launcher: Launcher) -> Iterator[Problem]:
    head_script = "\n".join(command.text for command in launcher.commands_by_node[0])
    for target, source in launcher.mounts.items():
        local = source.text
        if _WORKSTATION_PATH.match(target) or (
            target.startswith(".") and local.startswith(("/", "~/"))
        ):
            message = f"{target} is taken as the path on the nodes, and {local} as yours."
            yield warning(source.path, message, "Swap the two.")
        elif launcher.is_rendered_by_us and _is_local(local) and not _mentions(head_script, local):
            message = f"{local} is looked for on the head: nothing is uploaded from here."
            yield warning(source.path, message, "Move it to the cluster's files.")


def _mounts_read_on_host(launcher: Launcher) -> Iterator[Problem]:
    targets = [target for target in launcher.mounts if dirname(target)]
    for command in launcher.commands:
        if INITIALIZATION not in command.path:
            continue
        for path in (word.text for word in words_of(command.text)):
            if path.startswith(("/", "~/")) and any(_is_within(path, mount) for mount in targets):
                yield warning(
                    command.path,
                    f"This command runs on the host, but {path} is mounted only in the container.",
                    "Move the command to setup_commands.",
                )


def _missing_autoscaling_config(launcher: Launcher) -> Iterator[Problem]:
    flag = launcher.head_start and launcher.head_start.flag("autoscaling-config")
    if flag and flag.known and flag.value and _relative_to_home(flag.value) != _BOOTSTRAP_CONFIG:
        may_be_created = any(
            _mentions(command.text, flag.value)
            for command in launcher.commands_by_node[0]
            if command.path != flag.path[:-1]
        )
        if not (may_be_created or any(_is_within(flag.value, mount) for mount in launcher.mounts)):
            message = f"Nothing puts {flag.value} on the head, so the autoscaler cannot start."
            yield warning(flag.path, message, f"Write ~/{_BOOTSTRAP_CONFIG}, which Ray uploads.")


def _missing_files(commands: list[Located], launcher: Launcher) -> Iterator[Problem]:
    synced = [*launcher.mounts]
    synced += (file.text for file in launcher.root.at("cluster_synced_files").items)
    setting = "file_mounts"
    if launcher.is_rendered_by_us:
        synced += map(str, launcher.root.at("metadata", "files").entries)
        setting = "files"
    # Offsets are into all the commands, one after the other.
    script, offset = "".join(f"{command.text}\n" for command in commands), 0
    first_mention = {name[0]: name.end() for name in reversed(list(_FILE_NAME.finditer(script)))}
    first_creator = _MAY_CREATE_FILES.search(script)
    for command in commands:
        for path in files_read(command.text):
            read_at = offset + max(command.text.rfind(path), 0)
            ends = [first_mention[name] for name in _outer_names(path) if name in first_mention]
            if first_creator:
                ends.append(first_creator.end())
            may_be_created = any(end <= read_at for end in ends)
            if may_be_created or any(_is_within(path, folder) for folder in synced):
                continue
            targets = [
                target
                for target, source in launcher.mounts.items()
                if _is_within(path, source.text)
            ]
            if targets:
                message = f"{path} is on your machine. On the nodes it is under {targets[0]}."
                yield warning(command.path, message, "Use that path.")
            elif _is_local(path) and "$" not in path:
                yield warning(
                    command.path,
                    f"This command reads {path} in the node's home, but nothing puts it there.",
                    f"Add it to {setting}, or give its whole path on the node.",
                )
        offset += len(command.text) + 1
