"""A script that writes and removes files, as root.

The container's Python runs it too, so it uses only the standard library. Its input is a line of
JSON, and then a zip archive.
"""

import contextlib
import io
import json
import os
import sys
import tempfile
import zipfile
from pathlib import Path


def remove(file: Path, target: Path) -> None:
    """Remove a file, and its empty folders up to `target`. What a job has written there stays."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        file.unlink()
    with contextlib.suppress(OSError):
        for folder in file.parents:
            if folder.is_relative_to(target):
                folder.rmdir()


def write(file: Path, content: bytes, mode: int, owner: tuple[int, int]) -> None:
    """Replace a file atomically."""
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
    request = json.loads(sys.stdin.buffer.readline())
    for file, target in request["remove"].items():
        remove(Path(file), Path(target))
    with zipfile.ZipFile(io.BytesIO(sys.stdin.buffer.read())) as archive:
        for name, file in request["write"].items():
            mode = 0o755 if archive.getinfo(name).external_attr >> 16 & 0o100 else 0o644
            write(Path(file), archive.read(name), mode, request["owner"])


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(str(error))
