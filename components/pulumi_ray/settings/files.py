"""Settings that name local files, and what their paths are relative to."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Annotated

from pydantic import PlainSerializer

from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.file_selection import PackingError
from pulumi_ray.core.packing import CredentialFileError, Package, pack, zipped
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.settings.types import parsed_by, subject

_FOLDER: ContextVar[Path | None] = ContextVar("folder", default=None)
_EMPTY_PACKAGE = Package(zipped([]), "0" * 64, {}, is_file=False)


@contextmanager
def paths_relative_to(folder: Path) -> Iterator[None]:
    """Resolves the paths in settings against this folder, instead of the working directory."""
    token = _FOLDER.set(folder)
    try:
        yield
    finally:
        _FOLDER.reset(token)


def local_folder() -> Path:
    return _FOLDER.get() or Path()


@dataclass(frozen=True)
class Source:
    """A local file or folder. It is packed when it is first needed."""

    path: Path
    shown: str  # relative, so that a preview's settings are the same on every machine

    @property
    def package(self) -> Package:
        """The packed files. It is empty if packing fails, so the rest can still be validated."""
        return self._packed if isinstance(self._packed, Package) else _EMPTY_PACKAGE

    def path_at(self, place: str, name: str) -> str:
        """Returns the path on a node of one of its files, if the source is copied to `place`."""
        return place if self.package.is_file else f"{place}/{name}"

    def problems(self, *setting: str) -> Iterator[Problem]:
        if isinstance(self._packed, CredentialFileError):
            yield from _credential_upload(setting, self._packed)
        elif isinstance(self._packed, PackingError):
            yield error(setting, self._packed.message, self._packed.fix)

    @cached_property
    def _packed(self) -> Package | PackingError:
        try:
            return pack(self.path)
        except PackingError as failure:
            return failure


@rule("credential-in-folder", mandatory=True)
def _credential_upload(path: KeyPath, failure: CredentialFileError) -> Iterator[Problem]:
    """A folder in `files` or `working_dir` holds no [credential](code.md#credentials)."""
    yield error(path, failure.message, failure.fix)


def _parse_source(value: object) -> Source:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text.strip() or not text.isprintable():
        raise InvalidValueError(f"{subject(value)} is not a path.", "Write it like ./app.")
    if "://" in text:
        raise InvalidValueError(
            f"{subject(text)} is an address, and this setting takes a local path.",
            "Write it like ./app. For a job, an address goes in runtime_env.working_dir.",
        )
    expanded = os.path.expanduser(text)  # noqa: PTH111, since pathlib's fails for an unknown user
    folder = local_folder().absolute()
    shown = os.path.relpath(text, folder) if Path(text).is_absolute() else text
    return Source(folder / expanded, shown)


def _parse_node_path(value: object) -> str:
    text = value if isinstance(value, str) and value.isprintable() else ""
    path = PurePosixPath("/", text.lstrip("/"))
    if text != str(path) or ".." in path.parts or not path.name:
        raise InvalidValueError(
            f"{subject(value)} is not a plain absolute path below /.",
            "Write it like /opt/app, with no ~, no .. and no slash at the end.",
        )
    return text


LocalPath = Annotated[
    Source, parsed_by(_parse_source), PlainSerializer(lambda source: source.shown)
]
# Maps a path on the node to the local file or folder that is copied there.
Files = dict[Annotated[str, parsed_by(_parse_node_path)], LocalPath]


def files_problems(files: Mapping[str, Source], key: str = "files") -> Iterator[Problem]:
    """Yields the problems of the `Files` that a model has under this key."""
    for place, source in files.items():
        yield from source.problems(key, place)
        for outer in map(str, PurePosixPath(place).parents):
            if outer in files:
                yield error(
                    (key, place),
                    f"{place} is inside {outer}, which holds only what its own source has.",
                    "Put it beside that place, or move its files into that source.",
                )


def hashes(files: Mapping[str, Source]) -> dict[str, str]:
    """Returns each file's hash by its path on a node, so that a preview shows which changed."""
    return {
        source.path_at(place, name): digest
        for place, source in files.items()
        for name, digest in source.package.files.items()
    }
