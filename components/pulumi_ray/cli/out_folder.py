"""The folder that `render` writes. A list in it says which files are ours, and as we left them."""

import hashlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from pulumi_ray.cli.files import Unusable

RECORD = ".pulumi-ray.sha256"


def update(folder: Path, texts: Mapping[str, str]) -> None:
    """Write these files, and remove the ones that an earlier call wrote and this one does not."""
    record = folder / RECORD
    with _writing(record):
        earlier = record.read_text("utf-8", "replace").splitlines() if record.exists() else []
    entries = [_entry(name, text.encode()) for name, text in texts.items()]
    # Both at first, so that no file is forgotten if the disk fills up halfway.
    _write(record, "".join(f"{each}\n" for each in dict.fromkeys([*earlier, *entries])))
    for name, text in texts.items():
        _write(folder / name, text)
        print(folder / name)
    for name in sorted({each.partition("  ")[2] for each in earlier} - texts.keys()):
        with _writing(folder / name):
            _remove(folder, name, earlier)
    _write(record, "".join(f"{each}\n" for each in entries))


def _entry(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"


def _remove(folder: Path, name: str, earlier: list[str]) -> None:
    path = folder / name
    if not path.is_file() or not path.resolve().is_relative_to(folder.resolve()):
        return
    if _entry(name, path.read_bytes()) not in earlier:
        print(f"{path}: no longer deployed, but kept, since it was edited.", file=sys.stderr)
        return
    path.unlink()
    print(f"{path}: removed, since it is no longer deployed.", file=sys.stderr)
    with suppress(OSError):  # at the first folder that holds something else
        for parent in Path(name).parents[:-1]:
            (folder / parent).rmdir()


def _write(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.draft")  # a full disk leaves the old file whole
    with _writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(text.encode())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"cannot be written: {error.strerror}."
        raise Unusable(path, message, "Make room, or choose another --out.") from None
