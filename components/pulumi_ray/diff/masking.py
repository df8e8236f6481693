"""Hides what looks like a credential. Each gets a number, so that a change of one still shows."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from pulumi_ray.core.credentials import is_credential

# These settings hold a secret's name.
_NAMING = ("secret", "token_secret", "pull_secret", "image_pull_secret")
_QUOTED = r""""([^"\n]+)"|'([^'\n]+)'"""
_IN_SHELL, _IN_YAML = rf"""(?:{_QUOTED}|([^\s"';]+))""", rf"""(?:{_QUOTED}|([^\s"',}}]+))"""
# A name and its value, in a command or in YAML that is held as text. Matches may overlap.
_ASSIGNMENTS = [
    re.compile(rf"(?<![\w-])(?={pattern})")
    for pattern in (
        rf"-*([A-Za-z_][\w-]{{0,80}})={_IN_SHELL}",
        rf"""([A-Za-z_][\w-]{{0,80}})["']?: +{_IN_YAML}""",
        rf"(?:--|(?=aws_))([\w-]{{1,80}}) +(?!-){_IN_SHELL}",
    )
]
_UNNAMED = re.compile(r"(?:\b(?:Bearer|Basic|wandb login) +|://(?=[^\s/@]{20,}@))([\w.+=~-]{16,})")
_BREAKS = re.compile(r"""[\s"'\\]+""")  # where quoting or wrapping may cut a value
# A shorter value may be a word that means something else elsewhere.
_DISTINCTIVE = 10


class Masks:
    """Finds the credentials in `sources`. Call it with a value to mask them there."""

    def __init__(self, sources: Iterable[object]) -> None:
        credentials = dict.fromkeys(pair for source in sources for pair in _credentials(source))
        values = dict.fromkeys(value for _, value in credentials)
        self._masks = {value: f"(masked-{number})" for number, value in enumerate(values, 1)}
        self._short = {(name, value) for name, value in credentials if len(value) < _DISTINCTIVE}
        for value in values:
            for piece in _BREAKS.split(value):
                if len(piece) >= _DISTINCTIVE:
                    self._masks.setdefault(piece, self._masks[value])
        long = [value for value in self._masks if len(value) >= _DISTINCTIVE]
        long.sort(key=len, reverse=True)
        self._anywhere = re.compile("|".join(map(re.escape, long)) or "(?!)")

    def __call__(self, value: Any, name: object = "") -> Any:
        if not self._masks:
            return value
        if isinstance(value, dict):
            return {key: self(item, _name_of(value, key)) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self, value))
        if not isinstance(value, str):
            return value
        if (name, value) in self._short:
            return self._masks[value]
        for key, text in self._short:
            assigned = rf"""({re.escape(key)}["']?[=: ] *["']?){re.escape(text)}(?!\w)"""
            value = re.sub(assigned, rf"\1{self._masks[text]}", value)
        return self._anywhere.sub(lambda match: self._masks[match[0]], value)


def _name_of(mapping: dict[str, object], key: str) -> str:
    """Return the name of a key's value. Kubernetes lists a variable as a name and a value."""
    return str(mapping.get("name")) if key == "value" else key


def _credentials(value: object, name: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _credentials(item, _name_of(value, key))
    elif isinstance(value, list):
        for item in value:
            yield from _credentials(item)
    elif isinstance(value, str):
        named = [(name, value)] if "\n" not in value or value.startswith("-----") else []
        for pattern in _ASSIGNMENTS:
            named += ((key, "".join(groups)) for key, *groups in pattern.findall(value))
        named += (("", word) for word in (*_BREAKS.split(value), *re.findall(r"[\w-]{20,}", value)))
        for key, text in named:
            if key not in _NAMING and is_credential(key.replace("-", "_"), text):
                yield key, text
        yield from (("", token) for token in _UNNAMED.findall(value))
