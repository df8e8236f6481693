"""Reads documents of any shape, and keeps the path of each value for findings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import dig
from pulumi_ray.core.placeholders import placeholders_in, with_placeholders
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.core.yaml_dialects import KUBERNETES, Dialect


@dataclass(frozen=True)
class Located:
    """A value in a document, or the place where it would be."""

    value: Any
    path: KeyPath = ()

    def at(self, *steps: str | int) -> "Located":
        return Located(dig(self.value, *steps), (*self.path, *steps))

    def __bool__(self) -> bool:
        return self.value is not None

    @property
    def items(self) -> list["Located"]:
        return [self.at(i) for i in range(len(self.value))] if isinstance(self.value, list) else []

    @property
    def entries(self) -> dict[str, "Located"]:
        return {key: self.at(key) for key in self.value} if isinstance(self.value, dict) else {}

    @property
    def text(self) -> str:
        if isinstance(self.value, str):
            return self.value
        return str(self.value).lower() if isinstance(self.value, int | float) else ""

    @property
    def is_true(self) -> bool:
        return self.text.lower() == "true"

    @property
    def integer(self) -> int | None:
        """The value as an integer, whether it is quoted or not."""
        match = re.fullmatch(r"""\s*["']?(-?\d{1,20})(?:\.0)?["']?\s*""", self.text, re.ASCII)
        return int(match[1]) if match else None

    @property
    def typed(self) -> Any:
        """The value, with a quoted integer converted to a number."""
        return self.integer if str(self.integer) == self.text else self.value

    @property
    def texts(self) -> dict[str, str]:
        """The value as a mapping of strings, such as labels."""
        return {key: entry.text for key, entry in self.entries.items()}

    def number(self, default: int) -> int:
        return default if self.integer is None else self.integer

    @property
    def by_name(self) -> dict[str, "Located"]:
        """The items of a list, such as variables or ports, by their `name`."""
        return {item.at("name").text: item for item in self.items}

    def find_all(self, *keys: str) -> Iterator["Located"]:
        """Yields the values of these keys, at any depth."""
        for child in (*self.items, *self.entries.values()):
            if child.path[-1] in keys:
                yield child
            else:
                yield from child.find_all(*keys)

    def parsed(self, dialect: Dialect = KUBERNETES) -> "Located":
        """Parses the value as YAML text. Raises `YamlError`."""
        data = yaml_reader.load_text(self.text, dialect)
        return Located(with_placeholders(data, placeholders_in(self.value)), self.path)


NOTHING = Located(None)


def is_within(path: KeyPath, outer: KeyPath) -> bool:
    return path[: len(outer)] == outer
