"""Packs a local folder or file into a zip archive that is the same on every machine."""

import hashlib
import io
import re
import stat
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pulumi_ray.core.credential_files import credential_in_content, has_credential_name
from pulumi_ray.core.file_selection import IGNORE_IT, PackingError, select
from pulumi_ray.core.problems import listed

MOST_BYTES = 256 * 2**20  # an archive is built in memory, at every preview
_UNIX = 3
_MAX_FILES_NAMED = 5

# A file's name and content, and whether it is executable.
Entry = tuple[str, bytes, bool]


class CredentialFileError(PackingError):
    """A folder holds a credential, which must not be uploaded."""


@dataclass(frozen=True)
class Package:
    archive: bytes = field(repr=False)
    """A zip archive, not compressed, since compressors differ between machines."""
    digest: str
    """The archive's SHA-256, in hex."""
    files: dict[str, str]
    """Each file's name in the archive, to a short hash of its content and its executable bit."""
    is_file: bool
    """Whether one file was packed, not a folder. The archive then has it under its own name."""

    def contents(self) -> Iterator[Entry]:
        with zipfile.ZipFile(io.BytesIO(self.archive)) as archive:
            for entry in archive.infolist():
                is_executable = bool(entry.external_attr >> 16 & stat.S_IXUSR)
                yield entry.filename, archive.read(entry), is_executable


def pack(path: Path) -> Package:
    try:
        if not path.exists():
            raise PackingError(f"{path} does not exist.", "Check the path.")
        real = path.resolve()
        if path.is_file():
            files = {path.name: real}
            entries = _read(files)
            # A link with a harmless name does not name the file that it points to.
            if path.is_symlink() and not has_credential_name(path.absolute()):
                _refuse_credentials(path.parent, files, entries)
            return _package(entries, is_file=True)
        if not (files := select(real)):
            raise PackingError(
                f"{path} has no files, or only ones that are ignored.",
                "Check the path, and the .gitignore and .rayignore files in it and above it.",
            )
        entries = _read(files)
        _refuse_credentials(path.absolute(), files, entries)
        return _package(entries, is_file=False)
    except OSError as error:
        message = f"{error.filename or path} cannot be read: {error.strerror}."
        raise PackingError(message, "Check the path and its permissions.") from None


def changed_names(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """Returns the files that were added, edited or removed between two `Package.files`."""
    return sorted(name for name in {*before, *after} if before.get(name) != after.get(name))


def _refuse_credentials(folder: Path, files: Mapping[str, Path], entries: Iterable[Entry]) -> None:
    """`files` has each entry's real path, so a link counts under both of its names."""
    offenders = []
    for name, content, _ in entries:
        real = files[name]
        if any(map(has_credential_name, {real, folder / name})):
            offenders.append(f"{name} (a file for credentials)")
        elif kind := credential_in_content(real.name, content):
            offenders.append(f"{name} ({kind})")
    if len(offenders) > _MAX_FILES_NAMED:
        offenders[_MAX_FILES_NAMED:] = [f"{len(offenders) - _MAX_FILES_NAMED} more"]
    if offenders:
        raise CredentialFileError(
            f"This path would upload {listed(offenders)}, to be stored as plain text.",
            f"Pass a credential with secret_env, and move its file away or {IGNORE_IT} "
            "If a node needs that very file, then give it an entry of its own under files.",
        )


def _read(files: Mapping[str, Path]) -> list[Entry]:
    statuses = {name: path.stat() for name, path in files.items()}
    if (size := sum(status.st_size for status in statuses.values())) > MOST_BYTES:
        largest = max(files, key=lambda name: statuses[name].st_size)
        raise PackingError(
            f"This path holds {size >> 20} MiB, and at most {MOST_BYTES >> 20} MiB are packed. "
            f"The largest file is {largest}.",
            f"Put what is large in an image or a bucket, or {IGNORE_IT}",
        )
    if odd := next((name for name in files if re.search("[\0-\x1f\ud800-\udfff]", name)), None):
        message = f"The name {odd!r} has a control character, or is not UTF-8."
        raise PackingError(message, f"Rename the file, or {IGNORE_IT}")
    return [
        (name, files[name].read_bytes(), bool(statuses[name].st_mode & stat.S_IXUSR))
        for name in sorted(files)
    ]


def _package(entries: list[Entry], is_file: bool) -> Package:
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
