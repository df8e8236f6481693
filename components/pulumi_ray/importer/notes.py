"""The record of what a conversion dropped, changed or assumed, and of what it could not do."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.upstream import versions


class Note(NamedTuple):
    verb: Literal["dropped", "changed", "assumed"]
    path: KeyPath
    text: str


@dataclass
class Notes:
    """The notes on one document. A note never quotes a value that could be a secret."""

    document: Json
    notes: list[Note] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)

    def dropped(self, path: KeyPath, text: str) -> None:
        self.notes.append(Note("dropped", path, text))

    def changed(self, path: KeyPath, text: str) -> None:
        self.notes.append(Note("changed", path, text))

    def assumed(self, path: KeyPath, text: str) -> None:
        self.notes.append(Note("assumed", path, text))

    def error(self, path: KeyPath, message: str, fix: str) -> None:
        self.errors.append(error(path, message, fix))


@rule("import-incomplete", mandatory=True)
def conversion_errors(notes: Notes) -> Iterator[Problem]:
    """The stack file has everything that the original needs in order to work, such as the files
    and the programs that its setup commands use."""
    yield from notes.errors


def supported_ray_version(version: str | None, default: str, path: KeyPath, notes: Notes) -> str:
    """Returns the version if it is supported, else the oldest supported one, or `default`."""
    if not version:
        notes.assumed(path, f"The file names no version of Ray, so ray_version is {default}.")
        return default
    if version not in versions.RAY:
        oldest = versions.OLDEST_RAY
        notes.assumed(path, f"Ray {version} is not supported, so ray_version is {oldest}.")
        return oldest
    return version


def valid_name(
    original: str, pattern: str, path: KeyPath, notes: Notes, taken: Collection[str] = ()
) -> str:
    """Returns the name if it matches the pattern and is free, or else the closest one that is."""
    name = original
    if not re.fullmatch(pattern, name, re.ASCII):
        words = re.sub("[^a-z0-9]+", "-", name.lower()).lstrip("-0123456789")
        name = words[:40].rstrip("-") or "main"
    candidates = (name, *(f"{name}-{count + 2}" for count in range(len(taken))))
    name = next(candidate for candidate in candidates if candidate not in taken)
    if name != original:
        notes.changed(path, f"The name is now {name}, since {original!r} is taken or not valid.")
    return name
