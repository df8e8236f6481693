"""Writes and removes files, as root. Its text is run by the container's Python too, so it uses
the standard library alone. Its input is a line of JSON, and then a zip archive."""

import contextlib
import io
import json
import os
import sys
import tempfile
import zipfile
from pathlib import Path


def remove(file: Path, place: Path) -> None:
    """A folder goes only once it is empty, so what a job has written there stays."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        file.unlink()
    with contextlib.suppress(OSError):
        for folder in (each for each in file.parents if each.is_relative_to(place)):
            folder.rmdir()


def write(file: Path, content: bytes, mode: int, owner: tuple[int, int]) -> None:
    """A reader sees the old file or the new one."""
    for folder in reversed(file.parents):
        if not folder.is_dir():
            folder.mkdir()
            os.chown(folder, *owner)
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".") as drafts:
        draft = Path(drafts, "draft")
        draft.write_bytes(content)
        draft.chmod(mode)
        os.chown(draft, *owner)
        draft.replace(file)


def main() -> None:
    order = json.loads(sys.stdin.buffer.readline())
    for file, place in order["remove"].items():
        remove(Path(file), Path(place))
    with zipfile.ZipFile(io.BytesIO(sys.stdin.buffer.read())) as archive:
        for name, file in order["write"].items():
            mode = 0o755 if archive.getinfo(name).external_attr >> 16 & 0o100 else 0o644
            write(Path(file), archive.read(name), mode, order["owner"])


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(str(error))
