"""Converts a launcher's `file_mounts` to the `files` setting."""

import os.path
import posixpath
import re

from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import Located
from pulumi_ray.importer.launcher import docker
from pulumi_ray.importer.notes import Notes
from pulumi_ray.upstream import images

_CREDENTIALS = re.compile(r"(^|/)\.(aws|docker|kube|netrc|ssh)(/|$)|\.pem$")


def _is_kept(source: Located) -> bool:
    """Whether the source is no credential, and is found from the working directory."""
    exists = os.path.exists(os.path.expanduser(source.text))  # noqa: PTH110, PTH111
    return exists and not _CREDENTIALS.search(source.text)


def files_setting(launcher: Launcher, notes: Notes) -> dict[str, str]:
    files = {}
    for target, source in launcher.mounts.items():
        path = _node_path(target, launcher)
        if _is_kept(source):
            files[path] = source.text
            notes.changed(
                source.path,
                f"The mount is now in files, at {path}, without ignored files. "
                "Its source is relative to the stack file's folder.",
            )
        elif _CREDENTIALS.search(source.text):
            message = f"{target} looks like a credential, so it is left out: files go to S3."
            notes.error(source.path, message, "Give the nodes its rights with secret_env or iam.")
        else:
            message = f"{source.text} was not found, so the nodes lack {target}."
            fix = f"Write files: {{{path}: PATH}}, with its path from the stack file."
            notes.error(source.path, message, fix)
    return files


def _node_path(path: str, launcher: Launcher) -> str:
    """Returns the absolute form of a path on a new node, where commands start in the home."""
    home = launcher.home
    if image := docker.kept_image(launcher, launcher.head, is_head=True).text:
        home = images.HOME if images.is_ray(image) else "/root"
    return posixpath.normpath(posixpath.join(home, re.sub(r"^(~|\$\{?HOME\}?)(/|$)", "", path)))
