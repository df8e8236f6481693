"""Selects the files to pack: what git tracks or would add, less .rayignore and editors' junk.

The folder that is named is packed even if it is ignored itself, as a build's output often is. A
symbolic link stands for what it points to, which must be inside the folder: anything else would
differ between machines.
"""

import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pulumi_ray.core.errors import InputError
from pulumi_ray.core.git_index import GIT, GitError, Index
from pulumi_ray.core.gitignore import Pattern, is_ignored, last_match, parse

GITIGNORE, RAYIGNORE = ".gitignore", ".rayignore"
IGNORE_IT = f"name it in a {RAYIGNORE}."
_NEVER_PACKED = (GIT, "__pycache__")
_JUNK_NAMES = (
    *("*~", ".*.sw[a-p]", ".sw[a-p]", "*.sw[op]", ".netrwhist", "#*#", ".#*"),  # Vim and Emacs
    *(".idea", "*___jb_tmp___", "*___jb_old___", ".vscode", ".vs", "*.sublime-workspace"),
    *(".ipynb_checkpoints", "*.kate-swp", ".goutputstream-*", ".~lock.*#", "~$*"),
    *(".DS_Store", "._*", ".AppleDouble", "__MACOSX", "Icon\r"),
    *(".Spotlight-V100", ".Trashes", ".fseventsd", ".TemporaryItems"),
    *("Thumbs.db", "ehthumbs.db", "[Dd]esktop.ini", "$RECYCLE.BIN", "*:Zone.Identifier"),
    *(".directory", ".Trash-*", ".nfs[0-9a-f]*", ".fuse_hidden*"),
)
_JUNK = re.compile("|".join(map(fnmatch.translate, _JUNK_NAMES)))
_PROJECT_FILES = ("Pulumi.yaml", "Pulumi.yml")


class PackingError(InputError):
    """A local file or folder cannot be packed."""


class _Scope(NamedTuple):
    """The ignore patterns and the git index that apply in a folder."""

    git_patterns: Sequence[Pattern]
    ray_patterns: Sequence[Pattern]
    git_index: Index | None
    only_tracked: bool = False  # git ignores the folder, but tracks something in it


def select(root: Path) -> dict[str, Path]:
    """Returns the real path of each file to pack, by its name in `root`, which must be resolved."""
    ancestors = [root, *root.parents]
    project = _first_containing(ancestors, *_PROJECT_FILES)
    # A repository that starts below the project leaves the project's ignore files in force.
    if top := _first_containing(ancestors[ancestors.index(project or root) :], GIT):
        return _select_below(top, root)
    # A user's global excludes are often ~/.gitignore.
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111, which cannot fail
    outermost = [root, *(folder for folder in root.parents if not home.is_relative_to(folder))][-1]
    if not project:
        return _select_below(outermost, root)
    files = _select_below(project, root)
    for folder in project.parents:
        if not folder.is_relative_to(outermost):
            break
        if not any((folder / name).is_file() for name in (GITIGNORE, RAYIGNORE)):
            continue
        if undecided := sorted(files.keys() ^ _select_below(folder, root).keys()):
            raise PackingError(
                f"Whether {undecided[0]} is packed depends on an ignore file in {folder}, which is "
                "outside the project, and no repository shows whether that file applies.",
                f"Run `git init` in {folder} if it applies, or in {project} if it does not.",
            )
    return files


def _first_containing(ancestors: Sequence[Path], *names: str) -> Path | None:
    for folder in ancestors:
        if any((folder / name).exists() for name in names):
            return folder
    return None


def _select_below(top: Path, root: Path) -> dict[str, Path]:
    """Selects the files in `root`, applying the ignore files from `top` down."""
    above = [folder for folder in root.parents if folder.is_relative_to(top)]
    repository = _first_containing(above, GIT)
    scope = _Scope([], [], Index(repository, root) if repository else None)
    for folder in reversed(above):
        scope = _with_patterns_in(folder, scope)
    try:
        files = _walk(root, scope, [root])
        return {path.relative_to(root).as_posix(): real for path, real in files}
    except GitError as error:
        raise PackingError(
            f"git cannot list the files that it tracks in {root}, which are packed even if a "
            f"{GITIGNORE} names them: {error}",
            "Make `git ls-files` work in that folder.",
        ) from None


def _with_patterns_in(folder: Path, scope: _Scope) -> _Scope:
    return scope._replace(
        git_patterns=[*scope.git_patterns, *_read_patterns(folder / GITIGNORE)],
        ray_patterns=[*scope.ray_patterns, *_read_patterns(folder / RAYIGNORE)],
    )


def _read_patterns(file: Path) -> Iterator[Pattern]:
    if not file.is_file():
        return
    text = file.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        message = f"{file} is not UTF-8, so none of its patterns would keep a file out."
        raise PackingError(message, "Save it as UTF-8.")
    yield from parse(text.split("\n"), file.parent)


def _walk(folder: Path, scope: _Scope, visited: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """`visited` has the real paths of the folders that led here, from the root to this one."""
    scope = _with_patterns_in(folder, scope)
    if (folder / GIT).exists():
        scope = scope._replace(git_index=Index(visited[-1], visited[-1]))
    index = scope.git_index
    for path in sorted(folder.iterdir()):
        real, is_folder = visited[-1] / path.name, path.is_dir()
        if _is_always_excluded(path, is_folder, scope.ray_patterns):
            continue
        is_git_ignored = scope.only_tracked or is_ignored(path, is_folder, scope.git_patterns)
        if is_git_ignored and index and index.tracks(real):
            is_git_ignored = False
        if is_git_ignored and not (is_folder and index and index.tracks_below(real)):
            continue
        if path.is_symlink():
            real = _resolve_link(path, visited)
        if is_folder:
            yield from _walk(path, scope._replace(only_tracked=is_git_ignored), [*visited, real])
        elif path.is_file():  # git skips sockets and pipes too
            yield path, real


def _is_always_excluded(path: Path, is_folder: bool, ray_patterns: Sequence[Pattern]) -> bool:
    """Applies even to a file that git tracks. Only an exact `!NAME` line brings junk back."""
    pattern = last_match(path, is_folder, ray_patterns)
    if path.name in _NEVER_PACKED or (pattern and pattern.ignores):
        return True
    return bool(_JUNK.match(path.name)) and (not pattern or pattern.has_wildcard)


def _resolve_link(link: Path, visited: Sequence[Path]) -> Path:
    if not link.exists():
        defect = "to nothing"
    elif not (target := link.resolve()).is_relative_to(visited[0]):
        defect = "that leads out of the folder"
    elif GIT in target.relative_to(visited[0]).parts:
        defect = f"into {GIT}"
    elif target in visited:
        defect = "to a folder that it is in"
    else:
        return target
    raise PackingError(
        f"{link} is a symbolic link {defect}.", f"Put a copy in its place, or {IGNORE_IT}"
    )
