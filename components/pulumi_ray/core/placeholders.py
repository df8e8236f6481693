"""Stand-ins for values that are known only once Pulumi runs.

A `pulumi.Input` enters a spec as an `Unknown` and is rendered as `DeferredText`, such as `<image>`,
so rendering and validation can run at once. Whatever is computed from such text remembers how, and
`fill` computes it again from the real values. Nothing is searched for and replaced, so a real value
is quoted for the place where it lands. The rules read `PreviewText`, which records what in it is
pending, so no user's text can be mistaken for a placeholder.
"""

import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn, ParamSpec

from pulumi_ray.core.problems import KeyPath

P = ParamSpec("P")
# A recipe returns this to remove its entry from the mapping.
ABSENT = object()


@dataclass(frozen=True, eq=False)
class Unknown:
    label: str
    source: object = None
    owner: str = ""  # the component that received it
    path: KeyPath = ()  # its place among that component's arguments
    parse: Callable[[Any], object] = lambda value: value  # validates it as its setting would
    may_be_secret: bool = False  # only a provider gets it, so it is stored nowhere in the clear

    @property
    def text(self) -> str:
        return f"<{self.label}>"


class DeferredText(str):
    """Text that can be validated now, with the recipe that computes its real value later."""

    recipe: Callable[..., object]
    arguments: tuple[object, ...]

    def __new__(
        cls, text: str, recipe: Callable[..., object], *arguments: object
    ) -> "DeferredText":
        self = super().__new__(cls, str.__str__(text))
        self.recipe, self.arguments = recipe, arguments
        return self

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError(
            f"{self!r} is a placeholder, and text built from it would never be filled in. "
            "Use `concat` or `@accepts_placeholders`, or `as_preview` for a message."
        )

    __str__ = __format__ = __add__ = __radd__ = __mod__ = _refuse


class DeferredItems(DeferredText):
    """One item of a list that stands for any number of them."""


class DeferredEntry(DeferredText):
    """A value in a mapping that takes no null, so the whole mapping waits for it."""


class PreviewText(str):
    """A copy of `DeferredText` that can be read, quoted and parsed, but is never deployed."""

    placeholders: frozenset[str]  # the pieces of it that are not known yet


def placeholder(unknown: Unknown, kind: type[DeferredText] = DeferredText) -> DeferredText:
    return kind(unknown.text, lambda value: value, unknown)


def placeholders_in(value: object) -> frozenset[str]:
    return value.placeholders if isinstance(value, PreviewText) else frozenset()


def is_pending(value: object) -> bool:
    """Whether nothing of a value is known yet, so that it may turn out to be anything."""
    return isinstance(value, PreviewText) and value in value.placeholders


def holds_pending(value: object) -> bool:
    """Whether a value is pending, or is a mapping or a list with a pending value at any depth."""
    if isinstance(value, dict | list):
        return any(map(holds_pending, value.values() if isinstance(value, dict) else value))
    return is_pending(value)


def with_placeholders(value: Any, placeholders: Collection[str]) -> Any:
    """Marks these placeholders again in data that was parsed from text, which lost the marks."""
    if not placeholders:
        return value
    if isinstance(value, dict):
        return {key: with_placeholders(item, placeholders) for key, item in value.items()}
    if isinstance(value, list):
        return [with_placeholders(item, placeholders) for item in value]
    if isinstance(value, str) and (present := [text for text in placeholders if text in value]):
        value = PreviewText(value)
        value.placeholders = frozenset(present)
    return value


def accepts_placeholders(function: Callable[P, str]) -> Callable[P, str]:
    """Lets a function that returns text take placeholders anywhere in its arguments."""

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> str:
        if not any(unknowns([args, kwargs])):
            return function(*args, **kwargs)
        text = function(*as_preview(args), **as_preview(kwargs))
        return DeferredText(text, lambda args, kwargs: function(*args, **kwargs), args, kwargs)

    return wrapper


@accepts_placeholders
def concat(*parts: object) -> str:
    return "".join(map(str, parts))


def first(items: list[str]) -> str:
    """Returns the first item. It stays known when an unknown item is added after it."""
    item = items[0]
    if isinstance(item, DeferredItems):
        return DeferredText(item, lambda *known: known[0], item)
    return item


def unknowns(value: object) -> Iterator[Unknown]:
    """Yields every unknown that a value depends on."""
    if isinstance(value, Unknown):
        yield value
    elif isinstance(value, DeferredText):
        yield from unknowns(value.arguments)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from unknowns(item)


def fill(value: object, known: Mapping[Unknown, object]) -> Any:
    """Returns the value with the real values in place of its unknowns."""
    if isinstance(value, Unknown):
        return known.get(value, value)
    if isinstance(value, DeferredText):
        is_known = all(unknown in known for unknown in unknowns(value))  # if not, it stays
        return value.recipe(*fill(value.arguments, known)) if is_known else value
    if isinstance(value, dict):
        entries = {key: fill(item, known) for key, item in value.items()}
        return {key: item for key, item in entries.items() if item is not ABSENT}
    if isinstance(value, list | tuple):
        items: list[object] = []
        for item in value:
            filled = fill(item, known)
            items += filled if isinstance(item, DeferredItems) and filled is not item else [filled]
        return items
    return value


def as_preview(value: Any) -> Any:
    """Returns a copy in which each `DeferredText` is a `PreviewText`."""
    if isinstance(value, DeferredText):
        text = str.__str__(value)
        if isinstance(value, DeferredItems):
            return with_placeholders(text, {text})
        return with_placeholders(text, {unknown.text for unknown in unknowns(value)})
    if isinstance(value, dict):
        return {key: as_preview(item) for key, item in value.items()}
    return [as_preview(item) for item in value] if isinstance(value, list | tuple) else value
