"""Turns settings as written into a spec, and finds everything that is wrong in one go."""

import functools
import typing
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from pulumi_ray.core.data import Json, dig, merge
from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.placeholders import Unknown
from pulumi_ray.core.problems import KeyPath, Problem, choices, closest_match
from pulumi_ray.settings.base import Spec, ignored_rules
from pulumi_ray.settings.types import describe

S = TypeVar("S", bound=Spec)

_EXPECTED = {
    "bool": ("true or false", "Write true or false."),
    "int": ("a whole number", "Write a whole number."),
    "float": ("a number", "Write a number."),
    "string": ("text", "Put it in quotes."),
    "list": ("a list", "Write it as [first, second]."),
    "dict": ("a mapping", "Write it as {key: value}."),
    "model": ("a mapping", "Write it as {key: value}."),
}


def parse(model: type[S], written: Mapping[str, object]) -> tuple[S, list[Problem]]:
    """Return the spec and its problems.

    A bad value is reported and then left out, so that everything else can still be judged. A spec
    that comes with errors is therefore good for finding more of them, and for nothing else.
    """
    problems: list[Problem] = []
    settings = _known_keys(model, _copy(written), (), problems)
    explained = False
    while True:
        settings = _inherit(model, settings, {})
        try:
            spec = model.model_validate(settings)
        except ValidationError as failure:
            details = failure.errors()
            if not explained:  # later failures only follow from what was left out
                problems += [_explain(model, detail) for detail in _causes(details)]
                explained = True
            settings = _copy(settings)  # inherited values are shared between their heirs
            for path in dict.fromkeys(_path(detail) for detail in reversed(details)):
                _leave_out(model, settings, path)
        else:
            problems += without_ignored(problems_between_values(spec), spec)
            return spec, trace_to_origin(problems, written)


def without_ignored(problems: Iterable[Problem], spec: Spec) -> list[Problem]:
    """The `ignore_rules` that is nearest to a finding's place decides."""

    def is_ignored(problem: Problem) -> bool:
        value: object = spec
        names = ignored_rules(spec) or []
        for step in problem.path:
            value = dig(vars(value) if isinstance(value, Spec) else value, step)
            names = own if (own := ignored_rules(value)) is not None else names
        return problem.rule in names

    return [problem for problem in problems if not is_ignored(problem)]


def trace_to_origin(problems: Iterable[Problem], written: Mapping[str, object]) -> list[Problem]:
    """Report a problem with an inherited value once, at the place that set the value."""

    def origin(path: KeyPath) -> KeyPath:
        moved = (path[:end] + path[start:] for end, start in _cuts(len(path)))
        return next((each for each in (path, *moved) if dig(written, *each) is not None), path)

    return list(dict.fromkeys(replace(each, path=origin(each.path)) for each in problems))


def _cuts(length: int) -> Iterator[tuple[int, int]]:
    """Every way to drop the middle of a path, keeping as much of both ends as possible first."""
    for size in range(1, length):
        for end in range(length - size):
            yield end, end + size


@functools.cache
def nested(model: type[Spec]) -> dict[str, tuple[type[Spec], bool]]:
    """The fields that hold models: the model, and whether the field maps names to several."""
    found = {}
    for key, field in model.model_fields.items():
        for part in (field.annotation, *typing.get_args(field.annotation)):
            if (
                typing.get_origin(part) is None
                and isinstance(part, type)
                and issubclass(part, Spec)
            ):
                found[key] = (part, typing.get_origin(field.annotation) is dict)
    return found


def _children(model: type[Spec], settings: Json) -> Iterator[tuple[type[Spec], Json, str, KeyPath]]:
    """Each nested model that is set: its class, the mapping that holds it, its key and its path."""
    for key, (child, several) in nested(model).items():
        if several and isinstance(settings.get(key), dict):
            yield from ((child, settings[key], name, (key, name)) for name in settings[key])
        elif key in settings and not several:
            yield child, settings, key, (key,)


def _copy(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list | tuple) else value


def _known_keys(model: type[Spec], value: Any, path: KeyPath, problems: list[Problem]) -> Any:
    """Report unknown keys and go on with what was meant. A null counts as not written."""
    if not isinstance(value, dict):
        return {} if value is None else value
    settings = {}
    for key, item in value.items():
        meant = key if key in model.model_fields else closest_match(key, model.model_fields)
        if meant != key:
            fix = choices(key, model.model_fields)
            problems.append(Problem((*path, key), "is not a known setting.", fix))
            item = None if meant in value or not _fits(model, meant, item) else item
        if meant and item is not None:
            settings[meant] = item
    for child, holder, key, steps in _children(model, settings):
        holder[key] = _known_keys(child, holder[key], (*path, *steps), problems)
    return settings


def _fits(model: type[Spec], key: str | None, value: object) -> bool:
    """Whether the guess at a misspelt key can take its value. If not, it would only add noise."""
    try:
        model.model_validate({key: value})
    except ValidationError as failure:
        return all(detail["loc"] != (key,) for detail in failure.errors())
    return True


def _inherit(model: type[Spec], settings: Any, enclosing: Json) -> Any:
    if not isinstance(settings, dict):
        return settings
    inherited = {key: enclosing[key] for key in model.inherits if key in enclosing}
    own, settings = settings, merge(inherited, settings)
    for child, holder, key, path in _children(model, settings):
        if child.is_whole and dig(own, *path) is not None:
            holder[key] = dig(own, *path)
    for key, (child, several) in nested(model).items():
        if child.inherits and not several and model.model_fields[key].default is not None:
            settings.setdefault(key, {})
    for child, holder, key, _ in _children(model, settings):
        holder[key] = _inherit(child, holder[key], {**enclosing, **settings})
    return settings


def _causes(details: list[ErrorDetails]) -> list[ErrorDetails]:
    """What is missing at the top is missing in every heir too, which is not worth saying."""
    missing = {detail["loc"] for detail in details if detail["type"] == "missing"}
    inherited = {
        path
        for path in missing
        if any(path[:end] + path[start:] in missing for end, start in _cuts(len(path)))
    }
    return [detail for detail in details if detail["loc"] not in inherited]


def _path(detail: ErrorDetails) -> KeyPath:
    return tuple(step for step in detail["loc"] if step != "[key]")


def _example(model: type[Spec], path: KeyPath) -> object:
    """The example value of the field at a path, which every required field has."""
    key, *rest = path
    if not rest:
        return (model.model_fields[str(key)].examples or [{}])[0]
    child, several = nested(model)[str(key)]
    return _example(child, tuple(rest[several:]))


def _leave_out(model: type[Spec], settings: Json, path: KeyPath) -> None:
    holder, key = dig(settings, *path[:-1]), path[-1]
    if isinstance(holder, dict) and key not in holder:
        holder[key] = _example(model, path)
    elif holder is not None:
        del holder[key]


def _explain(model: type[Spec], detail: ErrorDetails) -> Problem:
    if detail["type"] != "missing":
        return explain(detail)
    path = _path(detail)
    return Problem(path, "is required.", f"Set it, for example to {_example(model, path)}.")


def must_be_plain(path: KeyPath) -> Problem:
    message = "is an Output, but it decides what is deployed and must be known at preview."
    return Problem(path, message, "Pass a plain value.")


def explain(detail: ErrorDetails) -> Problem:
    """What pydantic has found wrong with a value, in our words."""
    path, kind, found = _path(detail), detail["type"], detail["input"]
    context = detail.get("ctx", {})
    if isinstance(found, Unknown):
        return must_be_plain(path)
    if isinstance(cause := context.get("error"), InvalidValueError):
        return Problem(path, cause.message, cause.fix)
    if kind == "literal_error":
        message = f"{describe(found)} is not one of the choices."
        return Problem(path, message, f"Use {context['expected']}.")
    if expected := _EXPECTED.get(kind.split("_")[0]):
        return Problem(path, f"expected {expected[0]}, but found {describe(found)}.", expected[1])
    wanted = detail["msg"].replace("Input should be", "Make it").removesuffix(".")
    return Problem(path, f"{describe(found)} is out of range.", f"{wanted}.")


def problems_between_values(spec: Spec) -> Iterator[Problem]:
    yield from spec.problems()
    for key, (_, several) in nested(type(spec)).items():
        value = getattr(spec, key)
        children = {(key, name): value[name] for name in value} if several else {(key,): value}
        for steps, child in children.items():
            if child is not None:
                yield from (problem.under(*steps) for problem in problems_between_values(child))
