"""What is wrong with an input: the place, the cause and the fix."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

Path = tuple[str | int, ...]
Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Problem:
    path: Path
    message: str
    fix: str
    severity: Severity = "error"
    rule: str = "setting"

    def under(self, *prefix: str | int) -> "Problem":
        return replace(self, path=(*prefix, *self.path))

    def __str__(self) -> str:
        place = f"{dotted(self.path)}: " if self.path else ""
        return f"{place}{self.message}\n  {self.fix}"


def errors(problems: Iterable[Problem]) -> list[Problem]:
    return [problem for problem in problems if problem.severity == "error"]


def dotted(path: Path) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).removeprefix(".")


def nearest(word: object, known: Iterable[str]) -> str | None:
    """The known word that a misspelt one most likely means."""
    close = difflib.get_close_matches(str(word).lower(), lowered := {k.lower(): k for k in known})
    return lowered[close[0]] if close else None


def listed(words: Iterable[object], conjunction: str = "and") -> str:
    *others, last = map(str, words)
    return f"{', '.join(others)} {conjunction} {last}" if others else last
