"""Patterns in the syntax of .gitignore, applied one folder at a time as git does."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Rule(NamedTuple):
    regex: re.Pattern[str]
    ignores: bool  # False for a line that starts with !
    only_folders: bool
    has_wildcard: bool
    # Where the part that it matches starts in an absolute path. None if that is the name alone.
    start: int | None


def parse(lines: Iterable[str], folder: Path = Path("/")) -> Iterator[Rule]:
    from pathspec import GitIgnoreSpec  # few stacks need it

    for line in lines:
        only_folders = line.rstrip(" ").endswith("/")
        text = line.rstrip(" ").removesuffix("/") if only_folders else line
        start = len(folder.as_posix().rstrip("/")) + 1 if "/" in text else None
        has_wildcard = bool(re.search(r"[*?[]", text))
        with suppress(ValueError):  # to git, a broken pattern matches nothing
            for pattern in GitIgnoreSpec.from_lines([text]).patterns:
                if pattern.regex and pattern.include is not None:
                    yield Rule(pattern.regex, pattern.include, only_folders, has_wildcard, start)


def last_match(path: Path, is_folder: bool, rules: Sequence[Rule]) -> Rule | None:
    """The rule that decides for an absolute path by its own name, whatever holds for its folder."""
    whole, name = path.as_posix(), path.name
    for rule in reversed(rules):
        if rule.only_folders and not is_folder:
            continue
        found = rule.regex.search(name if rule.start is None else whole[rule.start :])
        # pathspec also matches all that is below a match, and marks that with a group.
        if found and found.lastgroup is None:
            return rule
    return None


def is_ignored(path: Path, is_folder: bool, rules: Sequence[Rule]) -> bool:
    rule = last_match(path, is_folder, rules)
    return bool(rule and rule.ignores)
