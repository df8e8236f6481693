"""What is wrong with an input: the place, the cause and the fix."""

import difflib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Literal

KeyPath = tuple[str | int, ...]
Severity = Literal["error", "warning"]
# The rule of a fault in a setting itself. It cannot be switched off.
SETTING = "setting"
_FEW = 3


@dataclass(frozen=True)
class Problem:
    path: KeyPath
    message: str
    fix: str
    severity: Severity = "error"
    rule: str = SETTING

    def under(self, *prefix: str | int) -> "Problem":
        return replace(self, path=(*prefix, *self.path))

    def __str__(self) -> str:
        place = f"{dotted(self.path)}: " if self.path else ""
        return f"{place}{self.message} [{self.rule}]\n  {self.fix}"


def errors(problems: Iterable[Problem]) -> list[Problem]:
    return [problem for problem in problems if problem.severity == "error"]


def dotted(path: KeyPath) -> str:
    def spell(step: str | int) -> str:
        if isinstance(step, int):
            return f"[{step}]"
        return f" {step}" if step.startswith("--") else f".{step}"  # a flag inside a command

    return "".join(map(spell, path)).removeprefix(".")


def closest_match(word: object, known: Iterable[str]) -> str | None:
    """The known word that a misspelt one most likely means."""
    close = difflib.get_close_matches(str(word).lower(), lowered := {k.lower(): k for k in known})
    return lowered[close[0]] if close else None


def listed(words: Iterable[object], conjunction: str = "and") -> str:
    *others, last = map(str, words)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def suggestion(word: object, known: Iterable[str], otherwise: str) -> str:
    meant = closest_match(word, known)
    return f"Did you mean {meant}?" if meant else otherwise


def choices(word: object, known: Collection[str]) -> str:
    """The fix for an unknown word: what it most likely means, or the few that come closest."""
    if meant := closest_match(word, known):
        return f"Did you mean {meant}?"
    if len(known) <= 2 * _FEW:
        return f"Use {listed(known, 'or')}."
    closest = difflib.get_close_matches(str(word).lower(), known, _FEW, cutoff=0)
    return f"The closest are {listed(closest)}. docs/reference.md has all {len(known)}."


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
