"""`files`, from a launcher's `file_mounts`."""

import os.path
import posixpath
import re

from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import Located
from pulumi_ray.importer.launcher import docker
from pulumi_ray.importer.notes import Notes
from pulumi_ray.upstream import images

_CREDENTIALS = re.compile(r"(^|/)\.(aws|docker|kube|netrc|ssh)(/|$)|\.pem$")


def is_kept(source: Located) -> bool:
    """`ray up` too looks for it from the working directory."""
    is_here = os.path.exists(os.path.expanduser(source.text))  # noqa: PTH110, PTH111
    return is_here and not _CREDENTIALS.search(source.text)


def files_of(launcher: Launcher, notes: Notes) -> dict[str, str]:
    files, home = {}, _home(launcher)
    for name, source in launcher.mounts.items():
        place = posixpath.normpath(posixpath.join(home, re.sub(r"^~(/|$)", "", name)))
        if is_kept(source):
            files[place] = source.text
            notes.changed(
                source.path,
                f"is now files, at {place}, without what is ignored. "
                "Its path must be right from the stack file's folder.",
            )
        elif _CREDENTIALS.search(source.text):
            notes.dropped(source.path, "files are stored in S3. Use secret_env or iam for this.")
        else:
            how = f"Write files: {{{place}: PATH}}, with its path from the stack file."
            notes.dropped(source.path, f"{source.text} is not here. {how}")
    return files


def _home(launcher: Launcher) -> str:
    if image := docker.kept_image(launcher, launcher.head, is_head=True).text:
        return images.HOME if images.is_ray(image) else "/root"
    return launcher.home
