"""Which files git tracks. Only its index is read, so no user's settings change the answer."""

import os
import subprocess
from functools import cached_property
from pathlib import Path, PurePosixPath

from pulumi_ray.core.errors import ExternalError

GIT = ".git"


class GitError(ExternalError):
    """git could not list the files that it tracks."""


class Index:
    """The part of a repository's index that is below `folder`. git runs when it is first needed."""

    def __init__(self, repository: Path, folder: Path) -> None:
        self._repository, self._folder = repository, folder

    def tracks(self, path: Path) -> bool:
        """Whether the path is a tracked file, link or submodule."""
        return path in self._paths

    def tracks_below(self, folder: Path) -> bool:
        return folder in self._folders

    @cached_property
    def _paths(self) -> set[Path]:
        return {self._folder / name for name in self._names}

    @cached_property
    def _folders(self) -> set[Path]:
        folders = {parent for name in self._names for parent in PurePosixPath(name).parents}
        return {self._folder / folder for folder in folders}

    @cached_property
    def _names(self) -> list[str]:
        listing = self._git("ls-files", "-z", "--cached")
        if not listing.returncode:
            return os.fsdecode(listing.stdout).split("\0")[:-1]
        if self._git("rev-parse", "--resolve-git-dir", str(self._repository / GIT)).returncode:
            return []  # no repository after all, as in a copy of a submodule
        raise GitError(" ".join(os.fsdecode(listing.stderr).split()))

    def _git(self, *words: str) -> subprocess.CompletedProcess[bytes]:
        # In a hook, variables such as GIT_INDEX_FILE describe the repository that runs the hook.
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith("GIT_CONFIG")
        }
        argv = ["git", "-c", "core.fsmonitor=", *words]
        try:
            return subprocess.run(argv, cwd=self._folder, env=env, capture_output=True)
        except FileNotFoundError:
            raise GitError("git is not installed.") from None
