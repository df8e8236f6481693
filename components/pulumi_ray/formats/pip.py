"""Finds the `pip install` commands of a script."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pulumi_ray.formats.script import simple_commands
from pulumi_ray.formats.shell import Word

_RAY = re.compile(r"ray *(?:\[(?P<extras>[\w, -]*)\])? *(?:[=<>~!@].*)?", re.IGNORECASE)
_FILE_OPTIONS = ("-r", "--requirement", "-c", "--constraint", "-e", "--editable")


class Install(NamedTuple):
    program: str  # pip, or the Python that runs it
    arguments: list[Word]

    @property
    def has_ray(self) -> bool:
        return any(_RAY.fullmatch(word.text) for word in self.arguments)

    @property
    def ray_extras(self) -> set[str]:
        matches = filter(None, (_RAY.fullmatch(word.text) for word in self.arguments))
        return {extra for ray in matches for extra in re.findall(r"[\w-]+", ray["extras"] or "")}

    @property
    def files(self) -> list[str]:
        """The lists of requirements, projects and wheels that pip reads from the disk."""
        texts = [word.text for word in self.arguments]
        named = [
            text
            for before, text in zip(["", *texts], texts, strict=False)
            if before in _FILE_OPTIONS
            or text.endswith((".whl", ".tar.gz"))
            or (re.match(r"\.\.?(/|$)|/Users/", text) and not before.startswith("-"))
        ]
        return [text for text in named if not re.search(r"://|@|^-", text)]

    @property
    def reads_files(self) -> bool:
        """Whether pip reads a file, and so may install anything."""
        return bool(self.files) or any(word.text in _FILE_OPTIONS for word in self.arguments)


def installs_in(script: str) -> Iterator[Install]:
    for words in simple_commands(script):
        texts = [word.text for word in words]
        for index, text in enumerate(texts[:-1]):
            if texts[0] == "echo" or not re.fullmatch(r"(.*/)?pip[\d.]*", text):
                continue
            verb = next((later for later in texts[index + 1 :] if not later.startswith("-")), "")
            if verb == "install":
                by_python = index > 1 and texts[index - 1] == "-m"
                arguments = words[texts.index(verb, index) + 1 :]
                yield Install(texts[index - 2] if by_python else text, arguments)
