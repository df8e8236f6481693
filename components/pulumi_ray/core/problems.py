"""What is wrong with an input: the place, the cause and the fix."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Literal

KeyPath = tuple[str | int, ...]
Severity = Literal["error", "warning"]
# The rule of an error in a setting's own value. It cannot be switched off.
SETTING = "setting"
_MAX_CHOICES_LISTED = 8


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
    """Returns a path as it is printed, such as `workers.cpu.pip[0]`."""

    def spell(step: str | int) -> str:
        if isinstance(step, int):
            return f"[{step}]"
        return f" {step}" if step.startswith("--") else f".{step}"  # a flag inside a command

    return "".join(map(spell, path)).removeprefix(".")


def closest_match(word: object, known: Iterable[str]) -> str | None:
    """Returns the known name that a word is a misspelling of, or None if none is close.

    Case, separators and a plural's ending do not count. Beyond that, a word may have one typo, or
    two if it is long. It may also lack the last part of a single name, such as `_seconds`.
    """
    names, typed = list(known), _normalize(str(word))
    distances = {name: _typos_between(typed, _normalize(name)) for name in names}
    close = {name: typos for name, typos in distances.items() if typos is not None}
    if close:
        return min(close, key=lambda name: (close[name], abs(len(name) - len(str(word)))))
    longer = [
        name
        for name in names
        if typed and name.startswith(str(word)) and re.match("[-_A-Z]", name[len(str(word)) :])
    ]
    return longer[0] if len(longer) == 1 else None


def _normalize(name: str) -> str:
    return re.sub(r"ies$", "ys", re.sub(r"[-_. ]", "", name.lower()))


def _typos_between(a: str, b: str) -> int | None:
    """Counts the letters that are added, dropped, changed or swapped. None if they are too many."""
    length = max(len(a), len(b))
    limit = 1 if length < 8 else 2
    # One letter tells short names apart, as it does cpu and gpu.
    if abs(len(a) - len(b)) > limit or (length <= 3 and sorted(a) != sorted(b)):
        return None
    rows = [list(range(len(b) + 1))]
    for i in range(1, len(a) + 1):
        above, row = rows[-1], [i]
        for j in range(1, len(b) + 1):
            costs = [above[j] + 1, row[-1] + 1, above[j - 1] + (a[i - 1] != b[j - 1])]
            if i > 1 and j > 1 and a[i - 2 : i] == b[j - 2 : j][::-1]:
                costs.append(rows[-2][j - 2] + 1)
            row.append(min(costs))
        rows.append(row)
    return rows[-1][-1] if rows[-1][-1] <= limit else None


def listed(words: Iterable[object], conjunction: str = "and") -> str:
    """Joins words for a sentence, as in "a, b and c"."""
    *others, last = map(str, words)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def suggestion(word: object, known: Iterable[str], otherwise: str) -> str:
    """Returns "Did you mean ...?" if a known name is close to the word, and else `otherwise`."""
    meant = closest_match(word, known)
    return f"Did you mean {meant}?" if meant else otherwise


def choices(word: object, known: Collection[str]) -> str:
    """Returns the fix for an unknown name: a close one, or else the names that are valid."""
    if len(known) > _MAX_CHOICES_LISTED:
        return suggestion(word, known, "Remove it, or look up the name in docs/reference.md.")
    return suggestion(word, known, f"Use {listed(known, 'or')}.")


def counted(count: int, noun: str) -> str:
    """Returns a number with its noun, as in "1 error" or "2 errors"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"
