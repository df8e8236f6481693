"""Packs a local folder or file into a zip archive that is the same on every machine.

What .gitignore files ignore is left out, and so are `.git` and `__pycache__`. The path that is
named is packed even if it is ignored itself, as a build's output often is. A symbolic link is
packed as what it points to, which must be inside the folder: anything else would differ between
machines.
"""

import hashlib
import io
import re
import stat
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pulumi_ray.core import gitignore

MOST_BYTES = 256 * 2**20  # an archive is made in memory, at every preview
_GIT = ".git"
_UNIX = 3
_IGNORE_IT = "or name it in a .gitignore."

# A file's name and content, and whether it is executable.
Entry = tuple[str, bytes, bool]


class Unpackable(Exception):
    def __init__(self, message: str, fix: str) -> None:
        super().__init__(message)
        self.message, self.fix = message, fix


@dataclass(frozen=True)
class Package:
    archive: bytes = field(repr=False)
    """A zip archive, not compressed, since compressors differ between machines."""
    digest: str
    """The archive's SHA-256, in hex."""
    files: dict[str, str]
    """Each file's name in the archive, to a short hash of its content and its executable bit."""
    is_file: bool
    """If so, the archive has that one file, under its own name."""

    def contents(self) -> Iterator[Entry]:
        with zipfile.ZipFile(io.BytesIO(self.archive)) as archive:
            for entry in archive.infolist():
                is_executable = bool(entry.external_attr >> 16 & stat.S_IXUSR)
                yield entry.filename, archive.read(entry), is_executable


def pack(path: Path) -> Package:
    try:
        if not path.exists():
            raise Unpackable(f"{path} does not exist.", "Check the path.")
        if path.is_file():
            return _package({path.name: path}, is_file=True)
        root = path.resolve()
        found = _walk(root, root, gitignore.rules_above(root), [root])
        if not (files := {each.relative_to(root).as_posix(): each for each in found}):
            raise Unpackable(
                f"{path} has no files, or only ones that a .gitignore names.",
                "Check the path, and the .gitignore files in it and above it.",
            )
        return _package(files, is_file=False)
    except OSError as error:
        message = f"{error.filename or path} cannot be read: {error.strerror}."
        raise Unpackable(message, "Check the path and its permissions.") from None


def changed_names(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """The files that were added, edited or removed between two `Package.files`."""
    return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))


def _walk(
    folder: Path, root: Path, rules: Sequence[gitignore.Rule], entered: Sequence[Path]
) -> Iterator[Path]:
    """`entered` has the real paths of this folder and of those that led to it."""
    is_repository = (folder / _GIT).exists()
    rules = [*([] if is_repository else rules), *gitignore.rules_in(folder)]
    for path in sorted(folder.iterdir()):
        if path.name in (_GIT, "__pycache__") or gitignore.is_ignored(path, path.is_dir(), rules):
            continue
        real = _target(path, root, entered) if path.is_symlink() else entered[-1] / path.name
        if path.is_dir():
            yield from _walk(path, root, rules, [*entered, real])
        elif path.is_file():  # git passes over sockets and pipes too
            yield path


def _target(link: Path, root: Path, entered: Sequence[Path]) -> Path:
    if not link.exists():
        fault = "to nothing"
    elif not (target := link.resolve()).is_relative_to(root):
        fault = "that leads out of the folder"
    elif _GIT in target.relative_to(root).parts:
        fault = f"into {_GIT}"
    elif target in entered:
        fault = "to a folder that it is in"
    else:
        return target
    raise Unpackable(
        f"{link} is a symbolic link {fault}.", f"Put a copy in its place, {_IGNORE_IT}"
    )


def _package(files: Mapping[str, Path], is_file: bool) -> Package:
    statuses = {name: path.stat() for name, path in files.items()}
    if (size := sum(each.st_size for each in statuses.values())) > MOST_BYTES:
        largest = max(files, key=lambda name: statuses[name].st_size)
        raise Unpackable(
            f"holds {size // 2**20} MiB, and at most {MOST_BYTES // 2**20} MiB are packed. "
            f"The largest file is {largest}.",
            f"Put what is large in an image or a bucket, {_IGNORE_IT}",
        )
    if odd := next((name for name in files if re.search("[\0-\x1f\ud800-\udfff]", name)), None):
        message = f"the name {odd!r} has a control character, or is not UTF-8."
        raise Unpackable(message, f"Rename the file, {_IGNORE_IT}")
    entries = [
        (name, files[name].read_bytes(), bool(statuses[name].st_mode & stat.S_IXUSR))
        for name in sorted(files)
    ]
    hashes = {
        name: hashlib.sha256(b"%o " % _mode(is_executable) + content).hexdigest()[:8]
        for name, content, is_executable in entries
    }
    archive = zipped(entries)
    return Package(archive, hashlib.sha256(archive).hexdigest(), hashes, is_file)


def zipped(entries: Iterable[Entry]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content, is_executable in sorted(entries):
            entry = zipfile.ZipInfo(name)  # dated 1980
            entry.create_system = _UNIX
            entry.external_attr = (stat.S_IFREG | _mode(is_executable)) << 16
            archive.writestr(entry, content)
    return buffer.getvalue()


def _mode(is_executable: bool) -> int:
    return 0o755 if is_executable else 0o644
