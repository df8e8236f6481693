"""The folder that `render` writes. A record in it has the checksum of each file that we wrote."""

import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from pulumi_ray.cli.files import FileError
from pulumi_ray.core.problems import listed

RECORD = ".pulumi-ray.sha256"
_ENTRY = re.compile(r"[\da-f]{64}  [^\0]+")


def update(folder: Path, texts: Mapping[str, str]) -> None:
    """Write these files, and remove the ones that an earlier call wrote and this one does not."""
    record = folder / RECORD
    with _reporting_write_errors(folder):
        earlier = _recorded(folder)
        on_disk = {
            name: _entry_of(folder, name) for name in texts if os.path.lexists(folder / name)
        }
    wanted = {name: _entry(name, text.encode()) for name, text in texts.items()}
    foreign = {name for name, entry in on_disk.items() if entry not in earlier}
    if conflicts := sorted(name for name in foreign if on_disk[name] != wanted[name]):
        raise _conflict_error(folder, conflicts)
    # A file of the user's that has the right content stays theirs, so it is never removed.
    ours = {name: entry for name, entry in wanted.items() if name not in foreign}
    # Both at first, so that no file is forgotten if the disk fills up halfway.
    _write(record, "".join(f"{entry}\n" for entry in dict.fromkeys([*earlier, *ours.values()])))
    for name, text in texts.items():
        if name in ours:
            _write(folder / name, text)
        print(folder / name)
    for name in sorted({entry.partition("  ")[2] for entry in earlier} - texts.keys()):
        with _reporting_write_errors(folder / name):
            _remove(folder, name, earlier)
    _write(record, "".join(f"{entry}\n" for entry in ours.values()))


def _recorded(folder: Path) -> list[str]:
    record = folder / RECORD
    if not os.path.lexists(record):
        return []
    if _is_plain_file(record):
        entries = record.read_text("utf-8", "replace").splitlines()
        if all(map(_ENTRY.fullmatch, entries)):
            return entries
    raise _conflict_error(folder, [RECORD])


def _conflict_error(folder: Path, names: list[str]) -> FileError:
    return FileError(
        folder,
        f"The folder has {listed(names)}, which `render` did not write or which was edited since, "
        "so nothing was written.",
        "Move or delete what is in the way, or choose another --out.",
    )


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _entry(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"


def _entry_of(folder: Path, name: str) -> str | None:
    path = folder / name
    return _entry(name, path.read_bytes()) if _is_plain_file(path) else None


def _remove(folder: Path, name: str, earlier: list[str]) -> None:
    path = folder / name
    if not path.is_file() or not path.resolve().is_relative_to(folder.resolve()):
        return
    if _entry_of(folder, name) not in earlier:
        print(f"{path}: no longer deployed, but kept, since it was edited.", file=sys.stderr)
        return
    path.unlink()
    print(f"{path}: removed, since it is no longer deployed.", file=sys.stderr)
    with suppress(OSError):  # at the first folder that holds something else
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()


def _write(path: Path, text: str) -> None:
    with _reporting_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as drafts:
            draft = Path(drafts, path.name)  # a full disk leaves the old file whole
            draft.write_bytes(text.encode())
            draft.replace(path)


@contextmanager
def _reporting_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"The file cannot be written: {error.strerror}."
        raise FileError(path, message, "Free some disk space, or choose another --out.") from None
