"""Patterns in the syntax of .gitignore, applied one folder at a time as git does."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_NOT_LITERAL = re.compile(r"\[.*\]|\\.?|[*?/![\s]")


class Pattern(NamedTuple):
    regex: re.Pattern[str]
    literal: str  # text that every match contains, which is far cheaper to look for than the regex
    ignores: bool  # False for a line that starts with !
    only_folders: bool
    has_wildcard: bool
    # The offset in an absolute path from which it is matched. None if it matches the name alone.
    start: int | None


def parse(lines: Iterable[str], folder: Path = Path("/")) -> Iterator[Pattern]:
    """Yields the patterns of an ignore file that is in this folder."""
    from pathspec import GitIgnoreSpec  # few stacks need it

    for line in lines:
        only_folders = line.rstrip(" ").endswith("/")
        text = line.rstrip(" ").removesuffix("/") if only_folders else line
        start = len(folder.as_posix().rstrip("/")) + 1 if "/" in text else None
        literal = max(_NOT_LITERAL.split(text), key=len)
        has_wildcard = bool(re.search(r"[*?[]", text))
        with suppress(ValueError):  # to git, a broken pattern matches nothing
            for parsed in GitIgnoreSpec.from_lines([text]).patterns:
                regex, ignores = parsed.regex, parsed.include
                if regex and ignores is not None:
                    yield Pattern(regex, literal, ignores, only_folders, has_wildcard, start)


def last_match(path: Path, is_folder: bool, patterns: Sequence[Pattern]) -> Pattern | None:
    """Returns the pattern that decides for an absolute path itself, whatever its folders match."""
    absolute, name = path.as_posix(), path.name
    for pattern in reversed(patterns):
        if pattern.literal not in absolute or (pattern.only_folders and not is_folder):
            continue
        match = pattern.regex.search(name if pattern.start is None else absolute[pattern.start :])
        # pathspec also matches all that is below a match, and marks that with a group.
        if match and match.lastgroup is None:
            return pattern
    return None


def is_ignored(path: Path, is_folder: bool, patterns: Sequence[Pattern]) -> bool:
    pattern = last_match(path, is_folder, patterns)
    return bool(pattern and pattern.ignores)
