"""The record of what a conversion did not carry over as it was."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import SETTING, KeyPath, Problem
from pulumi_ray.upstream import versions


class Note(NamedTuple):
    verb: Literal["dropped", "changed", "assumed"]
    path: KeyPath
    text: str


@dataclass
class Notes:
    """About one document. A note never quotes a value that could be a secret."""

    document: Json
    notes: list[Note] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    # Places that the stack file lacks, which is no mend of what `check` finds there.
    left_out: list[KeyPath] = field(default_factory=list)

    def dropped(self, path: KeyPath, why: str) -> None:
        self.notes.append(Note("dropped", path, why))

    def changed(self, path: KeyPath, how: str) -> None:
        self.notes.append(Note("changed", path, how))

    def assumed(self, path: KeyPath, what: str) -> None:
        self.notes.append(Note("assumed", path, what))

    def fault(self, path: KeyPath, message: str, fix: str, rule: str = SETTING) -> None:
        self.problems.append(Problem(path, message, fix, rule=rule))

    def warning(self, path: KeyPath, message: str, fix: str, rule: str = SETTING) -> None:
        self.problems.append(Problem(path, message, fix, "warning", rule))

    def ray_version(self, path: KeyPath, found: str | None, unknown: str) -> str:
        """The version that was found if it is supported, or else one that is."""
        if found and found in versions.RAY:
            return found
        chosen = versions.OLDEST_RAY if found else unknown
        why = f"Ray {found} is not supported" if found else "nothing tells the version of Ray"
        self.assumed(path, f"{why}, so ray_version is {chosen}.")
        return chosen

    def name(self, path: KeyPath, given: str, pattern: str, taken: Collection[str] = ()) -> str:
        """The name if it fits the pattern and is free, or else the nearest one that is."""
        name = given
        if not re.fullmatch(pattern, name, re.ASCII):
            words = re.sub("[^a-z0-9]+", "-", name.lower()).lstrip("-0123456789")
            name = words[:40].rstrip("-") or "main"
        choices = (name, *(f"{name}-{count + 2}" for count in range(len(taken))))
        name = next(each for each in choices if each not in taken)
        if name != given:
            self.changed(path, f"is now {name}, since {given!r} is taken or cannot be a name.")
        return name
