"""The rules of .gitignore files, applied one folder at a time as git does."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple


class Rule(NamedTuple):
    folder: Path
    pattern: Any
    only_folders: bool

    def matches(self, path: Path, is_folder: bool) -> bool:
        if self.only_folders and not is_folder:
            return False
        found = self.pattern.match_file(path.relative_to(self.folder).as_posix())
        # pathspec also matches all that is below a match, and marks that with a group.
        return bool(found) and found.match.lastgroup is None


def rules_in(folder: Path) -> Iterator[Rule]:
    file = folder / ".gitignore"
    if not file.is_file():
        return
    from pathspec import GitIgnoreSpec  # few stacks need it

    for line in file.read_text(encoding="utf-8-sig", errors="replace").split("\n"):
        only_folders = line.rstrip(" ").endswith("/")
        text = line.rstrip(" ").removesuffix("/") if only_folders else line
        with suppress(ValueError):  # to git, a broken pattern matches nothing
            patterns = GitIgnoreSpec.from_lines([text]).patterns
            yield from (Rule(folder, p, only_folders) for p in patterns if p.include is not None)


def rules_above(folder: Path) -> list[Rule]:
    """Those of the folder's parents, up to the root of its repository. None outside of one."""
    lineage = [folder, *folder.parents]
    root = next((index for index, each in enumerate(lineage) if (each / ".git").exists()), 0)
    return [rule for each in reversed(lineage[1 : root + 1]) for rule in rules_in(each)]


def is_ignored(path: Path, is_folder: bool, rules: Sequence[Rule]) -> bool:
    """By its own name, whatever holds for its folder. The last rule that matches decides."""
    last = next((rule for rule in reversed(rules) if rule.matches(path, is_folder)), None)
    return bool(last and last.pattern.include)
