"""One `ray start`, from a launcher's command or from KubeRay's start parameters alike."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from pulumi_ray.core.placeholders import placeholders_in
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.shell import Word
from pulumi_ray.upstream.listeners import (
    LISTENERS,
    SERVE_PORTS,
    SINGLE_PORTS,
    WORKER_RANGE_FLAGS,
    Span,
)
from pulumi_ray.upstream.ray_start_flags import FLAGS


class Flag(NamedTuple):
    name: str
    value: str | None
    path: KeyPath
    known: bool = True  # not if the value comes from a variable, a command or an Output

    @property
    def integer(self) -> int | None:
        return Located(self.value).integer if self.known else None


class PortInUse(NamedTuple):
    number: int
    path: KeyPath | None  # None for a default


def flags_in(words: Iterable[Word], source: Located) -> list[Flag]:
    """Parses words from `source` as `ray start` does. A stray word gets an empty name."""
    flags: list[Flag] = []
    path, pending = source.path, placeholders_in(source.value)
    for word in words:
        text, last = word.text, flags[-1] if flags else None
        known = not word.expands and not any(placeholder in text for placeholder in pending)
        needs_value = last and last.value is None and FLAGS.get(last.name) != "switch"
        if last and needs_value and not text.startswith("--"):
            flags[-1] = last._replace(value=text, known=known)
        elif text.startswith("--"):
            name, has_value, value = text[2:].partition("=")
            flags.append(Flag(name, value if has_value else None, (*path, f"--{name}"), known))
        elif known and not re.fullmatch("-v+", text):
            flags.append(Flag("", text, path))
    return flags


def has_dynamic_flags(words: Sequence[Word]) -> bool:
    """Whether a variable stands where a flag could, as in `ray start $FLAGS`."""
    for before, word in zip(["", *(word.text for word in words)], words, strict=False):
        is_value = FLAGS.get(before.removeprefix("--"), "switch") != "switch"
        if word.expands and not word.text.startswith("--") and not is_value:
            return True
    return False


@dataclass(frozen=True)
class Start:
    node_name: str
    is_head: bool
    flags: list[Flag]
    path: KeyPath
    ray_version: str | None
    variables: Mapping[str, Located] = field(default_factory=dict)
    under_kuberay: bool = False
    complete: bool = True  # not if there may be more flags, so that no default can be relied on

    def flag(self, name: str) -> Flag | None:
        """Returns the last flag of this name, which is the one that counts."""
        return next((flag for flag in reversed(self.flags) if flag.name == name), None)

    @cached_property
    def ports(self) -> dict[str, PortInUse]:
        """The ports that this node listens on, as far as their numbers are known."""
        ports = {}
        for name in SINGLE_PORTS:
            listener = LISTENERS[name]
            if name in SERVE_PORTS or (listener.head_only and not self.is_head):
                continue
            variable = self.variables.get(listener.variable or "-")
            explicit = self.flag(listener.flag or "-") or variable
            if explicit is not None:
                if explicit.integer:
                    ports[name] = PortInUse(explicit.integer, explicit.path)
            elif not (self.complete and listener.default):
                continue
            elif not listener.random or (name == "metrics" and self.under_kuberay):
                ports[name] = PortInUse(listener.default, None)
        return ports

    def port(self, name: str) -> int | None:
        return self.ports[name].number if name in self.ports else None

    @cached_property
    def worker_range(self) -> Span | None:
        """The range of worker ports, or None if they are listed, random or not known."""
        if not (self.complete or all(map(self.flag, WORKER_RANGE_FLAGS))):
            return None
        ends = zip(WORKER_RANGE_FLAGS, (Span.first, Span.last), strict=True)
        first, last = (bound.integer if (bound := self.flag(flag)) else end for flag, end in ends)
        if not first or last is None or self.flag("worker-port-list"):
            return None
        return Span(first=first, last=last or 65535)
