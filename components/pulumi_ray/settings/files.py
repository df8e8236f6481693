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
from pulumi_ray.core.packing import Package, pack, zipped
from pulumi_ray.core.problems import Problem
from pulumi_ray.settings.types import describe, parsed_by

_FOLDER: ContextVar[Path | None] = ContextVar("folder", default=None)
_NOTHING = Package(zipped([]), "0" * 64, {}, is_file=False)


@contextmanager
def paths_relative_to(folder: Path) -> Iterator[None]:
    """For the settings that are parsed inside. Otherwise it is the working directory."""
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
        """Empty if the source has `problems`, so that the rest can still be rendered and judged."""
        return self._packed if isinstance(self._packed, Package) else _NOTHING

    def path_at(self, place: str, name: str) -> str:
        """Where one of its files is on a node."""
        return place if self.package.is_file else f"{place}/{name}"

    def problems(self, *setting: str) -> Iterator[Problem]:
        if isinstance(self._packed, PackingError):
            yield Problem(setting, self._packed.message, self._packed.fix)

    @cached_property
    def _packed(self) -> Package | PackingError:
        try:
            return pack(self.path)
        except PackingError as error:
            return error


def _source(value: object) -> Source:
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text.strip() or not text.isprintable():
        raise InvalidValueError(f"{describe(value)} is not a path.", "Write it like ./app.")
    if "://" in text:
        raise InvalidValueError(
            f"{describe(text)} is an address, and this setting takes a local path.",
            "Write it like ./app. For a job, an address goes in runtime_env.working_dir.",
        )
    expanded = os.path.expanduser(text)  # noqa: PTH111, since pathlib's fails for an unknown user
    folder = local_folder().absolute()
    shown = os.path.relpath(text, folder) if Path(text).is_absolute() else text
    return Source(folder / expanded, shown)


def _place(value: object) -> str:
    text = value if isinstance(value, str) and value.isprintable() else ""
    path = PurePosixPath("/", text.lstrip("/"))
    if text != str(path) or ".." in path.parts or not path.name:
        raise InvalidValueError(
            "is not a plain absolute path below /.",
            "Write it like /opt/app, with no ~, no .. and no slash at the end.",
        )
    return text


LocalPath = Annotated[Source, parsed_by(_source), PlainSerializer(lambda source: source.shown)]
# A place on the node, to what goes there.
Files = dict[Annotated[str, parsed_by(_place)], LocalPath]


def files_problems(files: Mapping[str, Source], key: str = "files") -> Iterator[Problem]:
    """For the `problems` of a model that has `Files` under this key."""
    for place, source in files.items():
        yield from source.problems(key, place)
        for outer in (str(each) for each in PurePosixPath(place).parents if str(each) in files):
            yield Problem(
                (key, place),
                f"is inside {outer}, which holds only what its own source has.",
                "Put it beside that place, or move its files into that source.",
            )


def hashes(files: Mapping[str, Source]) -> dict[str, str]:
    """Of each file, by its path on a node. As a component's inputs, they show in a preview."""
    return {
        source.path_at(place, name): digest
        for place, source in files.items()
        for name, digest in source.package.files.items()
    }
