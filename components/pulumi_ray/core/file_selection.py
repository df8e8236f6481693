"""Which of a folder's files are packed: what git tracks or would add, less .rayignore and litter.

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
from pulumi_ray.core.gitignore import Rule, is_ignored, last_match, parse

GITIGNORE, RAYIGNORE = ".gitignore", ".rayignore"
IGNORE_IT = f"name it in a {RAYIGNORE}."
_NEVER = (GIT, "__pycache__")
_LITTER_NAMES = (
    *("*~", ".*.sw[a-p]", ".sw[a-p]", "*.sw[op]", ".netrwhist", "#*#", ".#*"),  # Vim and Emacs
    *(".idea", "*___jb_tmp___", "*___jb_old___", ".vscode", ".vs", "*.sublime-workspace"),
    *(".ipynb_checkpoints", "*.kate-swp", ".goutputstream-*", ".~lock.*#", "~$*"),
    *(".DS_Store", "._*", ".AppleDouble", "__MACOSX", "Icon\r"),
    *(".Spotlight-V100", ".Trashes", ".fseventsd", ".TemporaryItems"),
    *("Thumbs.db", "ehthumbs.db", "[Dd]esktop.ini", "$RECYCLE.BIN", "*:Zone.Identifier"),
    *(".directory", ".Trash-*", ".nfs[0-9a-f]*", ".fuse_hidden*"),
)
_LITTER = re.compile("|".join(map(fnmatch.translate, _LITTER_NAMES)))
_PROJECT_FILES = ("Pulumi.yaml", "Pulumi.yml")


class PackingError(InputError):
    """A local file or folder cannot be packed."""


class _Scope(NamedTuple):
    """What holds in a folder."""

    git_rules: Sequence[Rule]
    ray_rules: Sequence[Rule]
    git_index: Index | None
    only_tracked: bool = False  # git ignores the folder, but tracks something in it


def select(root: Path) -> dict[str, Path]:
    """Each file's name in a resolved folder, to its real path."""
    lineage = [root, *root.parents]
    project = _nearest(lineage, *_PROJECT_FILES)
    # A repository that starts below the project leaves the project's ignore files in force.
    if top := _nearest(lineage[lineage.index(project or root) :], GIT):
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
                f"whether {undecided[0]} is packed depends on an ignore file in {folder}, which is "
                "outside the project, and no repository shows whether that file applies.",
                f"Run `git init` in {folder} if it applies, or in {project} if it does not.",
            )
    return files


def _nearest(lineage: Sequence[Path], *names: str) -> Path | None:
    return next((at for at in lineage if any((at / name).exists() for name in names)), None)


def _select_below(top: Path, root: Path) -> dict[str, Path]:
    """With the ignore files from `top` down."""
    above = [folder for folder in root.parents if folder.is_relative_to(top)]
    repository = _nearest(above, GIT)
    scope = _Scope([], [], Index(repository, root) if repository else None)
    for folder in reversed(above):
        scope = _with_rules_in(folder, scope)
    try:
        found = _walk(root, scope, [root])
        return {path.relative_to(root).as_posix(): real for path, real in found}
    except GitError as error:
        raise PackingError(
            f"git cannot list the files that it tracks in {root}, which are packed even if a "
            f"{GITIGNORE} names them: {error}",
            "Make `git ls-files` work in that folder.",
        ) from None


def _with_rules_in(folder: Path, scope: _Scope) -> _Scope:
    return scope._replace(
        git_rules=[*scope.git_rules, *_read_rules(folder / GITIGNORE)],
        ray_rules=[*scope.ray_rules, *_read_rules(folder / RAYIGNORE)],
    )


def _read_rules(file: Path) -> Iterator[Rule]:
    if not file.is_file():
        return
    text = file.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        message = f"{file} is not UTF-8, so none of its patterns would keep a file out."
        raise PackingError(message, "Save it as UTF-8.")
    yield from parse(text.split("\n"), file.parent)


def _walk(folder: Path, scope: _Scope, entered: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """`entered` has the real paths of the folders that led here, from the root to this one."""
    scope = _with_rules_in(folder, scope)
    if (folder / GIT).exists():
        scope = scope._replace(git_index=Index(entered[-1], entered[-1]))
    index = scope.git_index
    for path in sorted(folder.iterdir()):
        real, is_folder = entered[-1] / path.name, path.is_dir()
        if _is_left_out(path, is_folder, scope.ray_rules):
            continue
        is_unwanted = scope.only_tracked or is_ignored(path, is_folder, scope.git_rules)
        if is_unwanted and index and index.tracks(real):
            is_unwanted = False
        if is_unwanted and not (is_folder and index and index.tracks_below(real)):
            continue
        if path.is_symlink():
            real = _target(path, entered)
        if is_folder:
            yield from _walk(path, scope._replace(only_tracked=is_unwanted), [*entered, real])
        elif path.is_file():  # git passes over sockets and pipes too
            yield path, real


def _is_left_out(path: Path, is_folder: bool, ray_rules: Sequence[Rule]) -> bool:
    """Whether git tracks it or not. Litter stays out unless a line `!NAME` spells it out."""
    rule = last_match(path, is_folder, ray_rules)
    if path.name in _NEVER or (rule and rule.ignores):
        return True
    return bool(_LITTER.match(path.name)) and (not rule or rule.has_wildcard)


def _target(link: Path, entered: Sequence[Path]) -> Path:
    if not link.exists():
        fault = "to nothing"
    elif not (target := link.resolve()).is_relative_to(entered[0]):
        fault = "that leads out of the folder"
    elif GIT in target.relative_to(entered[0]).parts:
        fault = f"into {GIT}"
    elif target in entered:
        fault = "to a folder that it is in"
    else:
        return target
    raise PackingError(
        f"{link} is a symbolic link {fault}.", f"Put a copy in its place, or {IGNORE_IT}"
    )
