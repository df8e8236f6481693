"""The shape that a document must have, and the places where one does not fit it."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from pulumi_ray.core.problems import KeyPath, closest_match, dotted, listed

_TEMPLATE = re.compile(r"\$\{?[A-Za-z_]|\{\{")
# A URI with a login or a query, or a value after a word such as password.
_MAY_HOLD_CREDENTIAL = re.compile(r"(?i)://\S*[@?]|(passw(or)?d|secret|token|key)[=: ]")
_MAX_CHOICES_SHOWN = 8
_MAX_SEARCH_DEPTH = 3  # as from a group to template.spec.containers


class Leaf(NamedTuple):
    """A value that is validated as a whole."""

    in_words: str
    accepts: Callable[[object], bool]
    choices: Collection[str] = ()


@dataclass(frozen=True)
class ListOf:
    item: "Shape"


@dataclass(frozen=True)
class MapOf:
    item: "Shape"
    key: Leaf | None = None


@dataclass(frozen=True)
class Record:
    fields: Mapping[str, "Shape"]
    required: Collection[str] = ()
    null_is_absent: bool = True
    ignores_unknown: bool = False  # its reader ignores a field that it does not know


class Either(NamedTuple):
    """A value is validated against the first option of its own type, such as a list."""

    options: tuple["Shape", ...]


Loaded: TypeAlias = Leaf | ListOf | MapOf | Record | Either
# A function gives a shape that is costly to load, or that contains itself.
Shape: TypeAlias = Loaded | Callable[[], "Shape"]

ANYTHING = Leaf("anything", lambda _: True)
TEXT = Leaf("text", lambda value: isinstance(value, str))
BOOLEAN = Leaf("true or false", lambda value: isinstance(value, bool))
WHOLE = Leaf("a whole number", lambda value: type(value) is int)
NUMBER = Leaf("a number", lambda value: type(value) in (int, float))


def one_of(*choices: str) -> Leaf:
    few = len(choices) <= _MAX_CHOICES_SHOWN
    in_words = listed(filter(None, choices), "or") if few else "one of its known values"
    return Leaf(in_words, lambda value: value in choices, choices)


def or_null(shape: Loaded) -> Loaded:
    if isinstance(shape, Leaf):
        return shape._replace(accepts=lambda value: value is None or shape.accepts(value))
    return Either((Leaf("", lambda value: value is None), shape))


def matching(pattern: str, in_words: str) -> Leaf:
    def accepts(value: object) -> bool:
        return isinstance(value, str) and bool(re.fullmatch(pattern, value, re.ASCII | re.DOTALL))

    return Leaf(in_words, accepts)


class Violation(NamedTuple):
    """A place where a document does not fit its shape. A rule adds the consequence."""

    path: KeyPath
    kind: Literal["unknown", "ignored", "missing", "mistyped"]
    message: str  # a sentence without its full stop
    fix: str
    known: Collection[str] = ()  # the fields of that place, or the choices for that value
    wanted: str = ""  # of a mistyped value, in words, for a message that must not quote it
    is_unrecognized: bool = False  # an unknown field that is neither misspelt nor misplaced


def loaded(shape: Shape) -> Loaded:
    return loaded(shape()) if callable(shape) else shape


def violations(value: object, shape: Shape, path: KeyPath = ()) -> Iterator[Violation]:
    """Yields each place where the value does not fit the shape."""
    return _violations(value, shape, path, {})


def _violations(
    value: object, shape: Shape, path: KeyPath, enclosing: dict[KeyPath, Record]
) -> Iterator[Violation]:
    match loaded(shape), value:
        case Leaf() as leaf, _ if leaf.accepts(value):
            return
        case Either(options) as either, _ if _has_type(value, either):
            option = next(option for option in options if _has_type(value, option))
            yield from _violations(value, option, path, enclosing)
        case ListOf(item_shape), list(items):
            for index, item in enumerate(items):
                yield from _violations(item, item_shape, (*path, index), enclosing)
        case MapOf(item_shape, key_shape), dict(entries):
            for key, item in entries.items():
                if key_shape and not key_shape.accepts(key):
                    yield _mistyped(key, key_shape, (*path, key), "The key")
                yield from _violations(item, item_shape, (*path, key), enclosing)
        case Record() as record, dict(entries):
            yield from _record_violations(entries, record, path, enclosing | {path: record})
        case wanted, _:
            yield _mistyped(value, wanted, path)


def _record_violations(
    entries: dict[str, object], record: Record, path: KeyPath, enclosing: dict[KeyPath, Record]
) -> Iterator[Violation]:
    present = {key for key in entries if entries[key] is not None or not record.null_is_absent}
    missing = [key for key in record.required if key not in present]
    for key, value in entries.items():
        if key in record.fields:
            if key in present:
                yield from _violations(value, record.fields[key], (*path, key), enclosing)
            continue
        fix = _move_or_rename(key, path, enclosing)
        unknown = Violation(
            (*path, key),
            "unknown",
            f"There is no field {key} here",
            fix or "Remove it.",
            tuple(record.fields),
            is_unrecognized=not fix,
        )
        if not record.ignores_unknown:
            yield unknown
        elif (meant := closest_match(key, record.fields)) in missing:
            missing.remove(meant)
            yield unknown._replace(message=f"{unknown.message}, and {meant} is required")
        else:
            yield unknown._replace(kind="ignored")
    for key in missing:
        yield Violation((*path, key), "missing", f"{key} is required", "Add it.")


def _has_type(value: object, shape: Shape) -> bool:
    match loaded(shape):
        case Leaf(_, accepts):
            return accepts(value)
        case Either(options):
            return any(_has_type(value, option) for option in options)
        case other:
            return isinstance(value, list if isinstance(other, ListOf) else dict)


def _move_or_rename(key: str, path: KeyPath, enclosing: dict[KeyPath, Record]) -> str | None:
    """Returns the fix for an unknown key that belongs elsewhere or is close to a known one."""
    fields = enclosing[path].fields
    meant = closest_match(key, fields)
    if not (meant and meant.lower() == str(key).lower()):
        for outer_path, record in reversed(enclosing.items()):
            if key in record.fields:
                return f"Move it up, to {dotted((*outer_path[-2:], key))}."
        # A near spelling is likelier than a place far below.
        if parents := _parents_of(key, fields, 1 if meant else _MAX_SEARCH_DEPTH):
            return f"Move it under {listed(parents[:3], 'or')}."
    return f"Did you mean {meant}?" if meant else None


def _parents_of(key: str, fields: Mapping[str, Shape], depth: int) -> list[str]:
    """Returns the nearest paths below these fields that have a field named `key`."""
    level = {name: _fields_of(shape) for name, shape in fields.items()}
    parents = [name for name, children in level.items() if key in children]
    if parents or depth == 1:
        return parents
    below = {
        f"{name}.{child}": shape
        for name, children in level.items()
        for child, shape in children.items()
    }
    return _parents_of(key, below, depth - 1)


def _fields_of(shape: Shape) -> Mapping[str, Shape]:
    match loaded(shape):
        case Record(fields):
            return fields
        case ListOf(item):
            return _fields_of(item)
        case Either(options):
            return {key: field for option in options for key, field in _fields_of(option).items()}
        case _:
            return {}


def _mistyped(
    value: object, wanted: Loaded, path: KeyPath, subject: str = "The value"
) -> Violation:
    words = _in_words(wanted)
    fix = f"Change it to {words}, or remove it."
    if isinstance(value, str) and _TEMPLATE.search(value):
        fix = "This is a template's placeholder. Fill it in first, as with envsubst or Jinja."
    elif isinstance(wanted, Leaf):
        if isinstance(value, str) and (meant := closest_match(value, wanted.choices)):
            fix = f"Did you mean {meant}?"
        elif not isinstance(value, str | list | dict | None) and wanted.accepts(str(value)):
            fix = "Put it in quotes."
        elif (plain := _without_quotes(value)) is not None and wanted.accepts(plain):
            fix = f"Write {json.dumps(plain)}, with no quotes."
    elif isinstance(wanted, ListOf) and value is not None and _has_type(value, wanted.item):
        fix = "Put it in a list."
    message = f"{subject} is {_describe(value)}, and must be {words}"
    choices = wanted.choices if isinstance(wanted, Leaf) else ()
    return Violation(path, "mistyped", message, fix, choices, words)


def _without_quotes(value: object) -> int | bool | None:
    if isinstance(value, str) and re.fullmatch(r"-?\d{1,18}", value):
        return int(value)
    return {"true": True, "false": False}.get(value.lower()) if isinstance(value, str) else None


def _in_words(shape: Shape) -> str:
    match loaded(shape):
        case Leaf(in_words):
            return in_words
        case Either(options):
            return listed(filter(None, map(_in_words, options)), "or")
        case other:
            return "a list" if isinstance(other, ListOf) else "a mapping"


def _describe(value: object) -> str:
    """Quotes the value, unless it is large or may hold a credential."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    if isinstance(value, str):
        return "text" if _MAY_HOLD_CREDENTIAL.search(value[:200]) else f"the text {value[:60]!r}"
    return "empty" if value is None else json.dumps(value, default=str)
