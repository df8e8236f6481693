"""The shape that a document must have, and the places where one does not fit it."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from pulumi_ray.core.problems import KeyPath, closest_match, dotted, listed

_TEMPLATE = re.compile(r"\$\{?[A-Za-z_]|\{\{")
# A URI with a login or a query, or a value after a word such as password.
_MAY_HOLD_CREDENTIAL = re.compile(r"(?i)://\S*[@?]|(passw(or)?d|secret|token|key)[=: ]")
_MOST_CHOICES_SHOWN = 8
_DEEPEST_HOME = 3  # as from a group to template.spec.containers


@dataclass(frozen=True)
class Leaf:
    """A value that is judged whole."""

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
    ignores_unknown: bool = False  # its reader passes over a field that it does not know


@dataclass(frozen=True)
class Either:
    """A value is held to the first of these that is of its sort, such as a list."""

    options: tuple["Shape", ...]


Loaded: TypeAlias = Leaf | ListOf | MapOf | Record | Either
# A function gives a shape that is costly to load, or that holds itself.
Shape: TypeAlias = Loaded | Callable[[], "Shape"]

ANYTHING = Leaf("anything", lambda _: True)
TEXT = Leaf("text", lambda value: isinstance(value, str))
BOOLEAN = Leaf("true or false", lambda value: isinstance(value, bool))
WHOLE = Leaf("a whole number", lambda value: type(value) is int)
NUMBER = Leaf("a number", lambda value: type(value) in (int, float))


def one_of(*choices: str) -> Leaf:
    few = len(choices) <= _MOST_CHOICES_SHOWN
    in_words = listed(filter(None, choices), "or") if few else "one of its known values"
    return Leaf(in_words, lambda value: value in choices, choices)


def or_null(shape: Loaded) -> Loaded:
    if isinstance(shape, Leaf):
        return replace(shape, accepts=lambda value: value is None or shape.accepts(value))
    return Either((Leaf("", lambda value: value is None), shape))


def matching(pattern: str, in_words: str) -> Leaf:
    def accepts(value: object) -> bool:
        return isinstance(value, str) and bool(re.fullmatch(pattern, value, re.ASCII | re.DOTALL))

    return Leaf(in_words, accepts)


@dataclass(frozen=True)
class Misfit:
    """A rule adds what follows from it, which differs from one reader to the next."""

    path: KeyPath
    kind: Literal["unknown", "ignored", "missing", "mistyped"]
    message: str  # a clause with no full stop
    fix: str
    known: Collection[str] = ()  # the fields of that place, or the choices for that value
    wanted: str = ""  # of a mistyped value, in words, for a message that must not quote it


def loaded(shape: Shape) -> Loaded:
    return loaded(shape()) if callable(shape) else shape


def misfits(value: object, shape: Shape, path: KeyPath = ()) -> Iterator[Misfit]:
    return _misfits(value, shape, path, {})


def _misfits(
    value: object, shape: Shape, path: KeyPath, around: dict[KeyPath, Record]
) -> Iterator[Misfit]:
    match loaded(shape), value:
        case Leaf() as leaf, _ if leaf.accepts(value):
            return
        case Either(options), _ if fitting := [o for o in options if _is_of_sort(value, o)]:
            yield from _misfits(value, fitting[0], path, around)
        case ListOf(item), list(items):
            for index, each in enumerate(items):
                yield from _misfits(each, item, (*path, index), around)
        case MapOf(item, of_key), dict(entries):
            for key, each in entries.items():
                yield from _misfits(key, of_key or ANYTHING, (*path, key), around)
                yield from _misfits(each, item, (*path, key), around)
        case Record() as record, dict(entries):
            given = {k: v for k, v in entries.items() if v is not None or not record.null_is_absent}
            inside = around | {path: record}
            missing = [key for key in record.required if key not in given]
            for key in entries:
                if key not in record.fields:
                    fix = _where_it_belongs(key, path, inside)
                    message = f"there is no field {key} here"
                    stray = Misfit((*path, key), "unknown", message, fix, tuple(record.fields))
                    if (
                        record.ignores_unknown
                        and (meant := closest_match(key, record.fields)) in missing
                    ):
                        missing.remove(meant)
                        yield replace(stray, message=f"{message}, and {meant} is required")
                    else:
                        yield replace(stray, kind="ignored") if record.ignores_unknown else stray
                elif key in given:
                    yield from _misfits(given[key], record.fields[key], (*path, key), inside)
            for key in missing:
                yield Misfit((*path, key), "missing", f"{key} is required", "Add it.")
        case wanted, _:
            yield _mistyped(value, wanted, path)


def _is_of_sort(value: object, shape: Shape) -> bool:
    match loaded(shape):
        case Leaf(_, accepts):
            return accepts(value)
        case Either(options):
            return any(_is_of_sort(value, each) for each in options)
        case other:
            return isinstance(value, list if isinstance(other, ListOf) else dict)


def _where_it_belongs(key: str, path: KeyPath, around: dict[KeyPath, Record]) -> str:
    fields = around[path].fields
    meant = closest_match(key, fields)
    if not (meant and meant.lower() == str(key).lower()):
        for place, record in reversed(around.items()):
            if key in record.fields:
                return f"Move it up, to {dotted((*place[-2:], key))}."
        # A near spelling is likelier than a place far below.
        if homes := _homes(key, fields, 1 if meant else _DEEPEST_HOME):
            return f"Move it under {listed(homes[:3], 'or')}."
    return f"Did you mean {meant}?" if meant else "Remove it."


def _homes(key: str, fields: Mapping[str, Shape], depth: int) -> list[str]:
    """The nearest places below these fields that have a field of this name."""
    level = {name: _fields_of(shape) for name, shape in fields.items()}
    homes = [name for name, inner in level.items() if key in inner]
    if homes or depth == 1:
        return homes
    below = {f"{name}.{k}": each for name, inner in level.items() for k, each in inner.items()}
    return _homes(key, below, depth - 1)


def _fields_of(shape: Shape) -> Mapping[str, Shape]:
    found = loaded(shape)
    if isinstance(found, ListOf):
        return _fields_of(found.item)
    if isinstance(found, Either):
        return {k: field for each in found.options for k, field in _fields_of(each).items()}
    return found.fields if isinstance(found, Record) else {}


def _mistyped(value: object, wanted: Loaded, path: KeyPath) -> Misfit:
    fix = "Make it so, or remove it."
    if isinstance(wanted, Leaf):
        if meant := closest_match(value, wanted.choices):
            fix = f"Did you mean {meant}?"
        elif not isinstance(value, str | list | dict | None) and wanted.accepts(str(value)):
            fix = "Put it in quotes."
        elif (plain := _without_quotes(value)) is not None and wanted.accepts(plain):
            fix = f"Write {json.dumps(plain)}, with no quotes."
    elif isinstance(wanted, ListOf) and value is not None and _is_of_sort(value, wanted.item):
        fix = "Put it in a list."
    if isinstance(value, str) and _TEMPLATE.search(value):
        fix = "This is a template's placeholder. Fill it in first, as with envsubst or Jinja."
    words, known = _in_words(wanted), wanted.choices if isinstance(wanted, Leaf) else ()
    return Misfit(path, "mistyped", f"is {_shown(value)}, and must be {words}", fix, known, words)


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


def _shown(value: object) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    if isinstance(value, str):
        return "text" if _MAY_HOLD_CREDENTIAL.search(value[:200]) else f"the text {value[:60]!r}"
    return "empty" if value is None else json.dumps(value, default=str)
