"""Reads a list of packages as pip does: as its arguments, or as a requirements file's lines."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pulumi_ray.core.placeholders import placeholders_in
from pulumi_ray.formats.located import Located
from pulumi_ray.upstream.pip import ARCHIVES, SWITCHES


class Entry(NamedTuple):
    """A package, an option, or a package with the options that follow it on its line."""

    source: Located
    package: str = ""
    options: tuple[str, ...] = ()  # the words of its options, and their values

    @property
    def is_location(self) -> bool:
        """Whether the package is a path or an address, which has no grammar to validate."""
        text = self.package.partition("[")[0]
        return "/" in self.package or text.startswith(".") or text.endswith(ARCHIVES)


def as_arguments(items: Iterable[Located]) -> Iterator[Entry]:
    """Each item is one word. Leaves out what an Output decides."""
    remaining = iter(items)
    for item in remaining:
        text = item.text
        if placeholders_in(text):
            if not text.startswith("--") or "=" not in text:
                next(remaining, None)  # the Output may be an option, and the next item its value
        elif not text.startswith("-"):
            yield Entry(item, package=text.strip())
        elif _has_no_more_words(text) or (value := next(remaining, None)) is None:
            yield Entry(item, options=(text,))
        else:
            yield Entry(item, options=(text, value.text))


def _has_no_more_words(option: str) -> bool:
    has_value = "=" in option or " " in option or (option[1:2] != "-" and len(option) > 2)
    return has_value or option in SWITCHES


def as_lines(items: Iterable[Located]) -> Iterator[Entry]:
    """Each item is one or more lines. Leaves out what an Output or a variable decides."""
    for item in items:
        if not isinstance(item.value, str) or placeholders_in(item.value) or "$" in item.text:
            continue
        for line in item.text.replace("\\\n", "").splitlines():
            text = re.sub(r"(^|\s)#.*|\\$", "", line).strip()
            package, *options = re.split(r"(?:^| )(?=-)", text, maxsplit=1)
            if text:
                yield Entry(item, package.strip(), tuple("".join(options).split()))
