"""Turns settings as written into a spec, and finds everything that is wrong in one go."""

import functools
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from pulumi_ray.core.data import Json, dig, merge
from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.placeholders import Unknown
from pulumi_ray.core.problems import KeyPath, Problem, choices, closest_match
from pulumi_ray.core.rules import error
from pulumi_ray.settings.base import Spec, ignored_rules
from pulumi_ray.settings.types import subject

S = TypeVar("S", bound=Spec)

Validator = Callable[[S], Iterable[Problem]]

_EXPECTED = {
    "bool": ("true or false", "Write true or false."),
    "int": ("a whole number", "Write a whole number."),
    "float": ("a number", "Write a number."),
    "string": ("text", "Put it in quotes."),
    "list": ("a list", "Write it as [first, second]."),
    "dict": ("a mapping", "Write it as {key: value}."),
    "model": ("a mapping", "Write it as {key: value}."),
}


def parse(
    model: type[S], written: Mapping[str, object], validator: Validator[S] = lambda _: ()
) -> tuple[S, list[Problem]]:
    """Returns the spec, with its own problems and those that the validator finds in it.

    An unknown key or an invalid value is reported and left out, and an example stands in for a
    required value, so that the rest can still be validated. A spec that comes with errors is
    therefore good for finding more of them, and for nothing else.
    """
    unknown: list[Problem] = []
    settings = _known_keys(model, _copy(written), (), unknown)
    spec, invalid = _build(model, settings)
    findings = [*problems_between_values(spec), *validator(spec)]
    if unknown or invalid:
        # Only what is wrong whatever the user meant is reported. A second reading corrects the
        # typos and uses other examples. It can remove findings, and never adds one. An error
        # always stays: an unknown key does, and without one both readings reject the same values.
        corrected = _known_keys(model, _copy(written), (), [], correct_typos=True)
        other, still_invalid = _build(model, corrected, example_index=-1)
        confirmed = {*invalid, *findings}
        if other != spec or still_invalid != invalid:
            confirmed = {*still_invalid, *problems_between_values(other), *validator(other)}
        rejected = {problem.path for problem in (*invalid, *trace_to_origin(invalid, written))}
        invalid = [problem for problem in invalid if problem in confirmed]
        findings = [
            problem
            for problem in findings
            if problem in confirmed and not _follows_from(problem, rejected, written)
        ]
    return spec, trace_to_origin([*unknown, *invalid, *without_ignored(findings, spec)], written)


def _build(model: type[S], settings: Json, example_index: int = 0) -> tuple[S, list[Problem]]:
    """Returns a spec without the invalid values, and the error of each."""
    problems: list[Problem] = []
    while True:
        settings = _inherit(model, settings, {})
        try:
            return model.model_validate(settings), problems
        except ValidationError as failure:
            details = failure.errors()
        # Later failures only follow from what was left out.
        problems = problems or [_explain(model, detail) for detail in _root_causes(details)]
        settings = _copy(settings)  # inherited values are shared between their heirs
        for path in dict.fromkeys(_path(detail) for detail in reversed(details)):
            parent, key = dig(settings, *path[:-1]), path[-1]
            if isinstance(parent, dict) and key not in parent:
                parent[key] = _examples(model, path)[example_index]
            elif parent is not None:
                del parent[key]


def _follows_from(
    problem: Problem, rejected: Iterable[KeyPath], written: Mapping[str, object]
) -> bool:
    """Whether a finding is about a rejected value, or about an unwritten key beside one."""
    origin = _origin(problem.path, written)
    for path in rejected:
        start = origin[: len(path)]
        if path in (start, problem.path[: len(path)]):
            return True
        if start[:-1] == path[:-1] and dig(written, *start) is None:
            return True
    return False


def without_ignored(problems: Iterable[Problem], spec: Spec) -> list[Problem]:
    """Drops the findings that are switched off. The `ignore_rules` nearest to each one decides."""

    def is_ignored(problem: Problem) -> bool:
        value: object = spec
        names = ignored_rules(spec) or []
        for step in problem.path:
            value = dig(vars(value) if isinstance(value, Spec) else value, step)
            if (own_names := ignored_rules(value)) is not None:
                names = own_names
        return problem.rule in names

    return [problem for problem in problems if not is_ignored(problem)]


def trace_to_origin(problems: Iterable[Problem], written: Mapping[str, object]) -> list[Problem]:
    """Reports a problem with an inherited value once, at the place that set the value."""
    traced = (replace(problem, path=_origin(problem.path, written)) for problem in problems)
    return list(dict.fromkeys(traced))


def _origin(path: KeyPath, written: Mapping[str, object]) -> KeyPath:
    candidates = (path, *_inherited_from(path))
    return next((origin for origin in candidates if dig(written, *origin) is not None), path)


def _inherited_from(path: KeyPath) -> Iterator[KeyPath]:
    """Yields the paths that a value may be inherited from: its own less a part, longest first."""
    for size in range(1, len(path)):
        for start in range(len(path) - size):
            yield path[:start] + path[start + size :]


@functools.cache
def nested(model: type[Spec]) -> dict[str, tuple[type[Spec], bool]]:
    """Returns each field that holds a model: the model, and whether it holds several by name."""
    fields = {}
    for key, field in model.model_fields.items():
        for hint in (field.annotation, *typing.get_args(field.annotation)):
            if not typing.get_origin(hint) and isinstance(hint, type) and issubclass(hint, Spec):
                fields[key] = (hint, typing.get_origin(field.annotation) is dict)
    return fields


def _children(model: type[Spec], settings: Json) -> Iterator[tuple[type[Spec], Json, str, KeyPath]]:
    """Yields each nested model that is set: its class, its parent mapping, its key and its path."""
    for key, (child, several) in nested(model).items():
        if several and isinstance(settings.get(key), dict):
            yield from ((child, settings[key], name, (key, name)) for name in settings[key])
        elif key in settings and not several:
            yield child, settings, key, (key,)


def _copy(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list | tuple) else value


def _known_keys(
    model: type[Spec],
    value: Any,
    path: KeyPath,
    problems: list[Problem],
    correct_typos: bool = False,
) -> Any:
    """Returns the settings without nulls and unknown keys, and adds a problem for each such key."""
    if not isinstance(value, dict):
        return {} if value is None else value
    fields, settings = model.model_fields, {}
    for key, item in value.items():
        name: str | None = key
        if key not in fields:
            problems.append(
                error((*path, key), f"{key} is not a known setting.", choices(key, fields))
            )
            meant = closest_match(key, fields) if correct_typos else None
            name = None if meant in value else meant
        if name and item is not None:
            settings[name] = item
    for child, parent, key, steps in _children(model, settings):
        parent[key] = _known_keys(child, parent[key], (*path, *steps), problems, correct_typos)
    return settings


def _inherit(model: type[Spec], settings: Any, enclosing: Json) -> Any:
    """Merges what each model inherits from the settings around it into its own."""
    if not isinstance(settings, dict):
        return settings
    inherited = {key: enclosing[key] for key in model.inherits if key in enclosing}
    own, settings = settings, merge(inherited, settings)
    for child, parent, key, path in _children(model, settings):
        if child.is_whole and dig(own, *path) is not None:
            parent[key] = dig(own, *path)
    for key, (child, several) in nested(model).items():
        if child.inherits and not several and model.model_fields[key].default is not None:
            settings.setdefault(key, {})
    for child, parent, key, _ in _children(model, settings):
        parent[key] = _inherit(child, parent[key], {**enclosing, **settings})
    return settings


def _root_causes(details: list[ErrorDetails]) -> list[ErrorDetails]:
    """Drops the errors of keys that are missing only because they are missing further up."""
    missing = {detail["loc"] for detail in details if detail["type"] == "missing"}
    inherited = {path for path in missing if not missing.isdisjoint(_inherited_from(path))}
    return [detail for detail in details if detail["loc"] not in inherited]


def _path(detail: ErrorDetails) -> KeyPath:
    return tuple(step for step in detail["loc"] if step != "[key]")


def _examples(model: type[Spec], path: KeyPath) -> list[object]:
    """Returns the example values of the field at a path. Every required field has at least one."""
    key, *rest = path
    if not rest:
        return model.model_fields[str(key)].examples or [{}]
    child, several = nested(model)[str(key)]
    return _examples(child, tuple(rest[several:]))


def _explain(model: type[Spec], detail: ErrorDetails) -> Problem:
    if detail["type"] != "missing":
        return explain(detail)
    path = _path(detail)
    fix = f"Set it, for example to {_examples(model, path)[0]}."
    return error(path, f"{path[-1]} is required.", fix)


def must_be_plain(path: KeyPath) -> Problem:
    message = (
        "This value is an Output, but it decides what is deployed and must be known at preview."
    )
    return error(path, message, "Pass a plain value.")


def explain(detail: ErrorDetails) -> Problem:
    """Turns one of pydantic's errors into a problem."""
    path, kind, value = _path(detail), detail["type"], detail["input"]
    context = detail.get("ctx", {})
    if isinstance(value, Unknown):
        return must_be_plain(path)
    if isinstance(cause := context.get("error"), InvalidValueError):
        return error(path, cause.message, cause.fix)
    if kind == "literal_error":
        message = f"{subject(value)} is not one of the choices."
        return error(path, message, f"Use {context['expected']}.")
    if expected := _EXPECTED.get(kind.split("_")[0]):
        return error(path, f"{subject(value)} is not {expected[0]}.", expected[1])
    fix = detail["msg"].replace("Input should be", "Use a value that is").removesuffix(".")
    return error(path, f"{subject(value)} is out of range.", f"{fix}.")


def problems_between_values(spec: Spec) -> Iterator[Problem]:
    """Yields the `problems` of a spec and of every model inside it."""
    yield from spec.problems()
    for key, (_, several) in nested(type(spec)).items():
        value = getattr(spec, key)
        children = {(key, name): value[name] for name in value} if several else {(key,): value}
        for steps, child in children.items():
            if child is not None:
                yield from (problem.under(*steps) for problem in problems_between_values(child))
