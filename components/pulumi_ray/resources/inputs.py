"""Swaps `pulumi.Input` values for placeholders, and puts them back."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pulumi
from pydantic import ValidationError

from pulumi_ray.core.placeholders import (
    Late,
    LateEntry,
    LateItems,
    Unknown,
    fill,
    placeholder,
    unknowns,
)
from pulumi_ray.core.problems import Path, Problem, dotted
from pulumi_ray.resources.refusal import Refused, report
from pulumi_ray.review import Review
from pulumi_ray.spec.base import Invalid, Spec
from pulumi_ray.spec.parse import S, explain, problems_between_values

_TO_SEE_WHY = "To see why, pass it through pulumi.Output.unsecret, where no log is kept."


def with_unknowns(owner: str, value: object, path: Path = ()) -> Any:
    """A component's settings with each Output as an `Unknown`, labelled with its place."""
    if isinstance(value, pulumi.Output) or inspect.isawaitable(value):
        return Unknown(dotted(path), pulumi.Output.from_input(value), owner)
    if isinstance(value, Mapping):
        return {key: with_unknowns(owner, item, (*path, str(key))) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_unknowns(owner, item, (*path, index)) for index, item in enumerate(value)]
    return value


def as_placeholder(label: str, output: pulumi.Output[Any]) -> str:
    """An Output as text that render can work with."""
    return placeholder(Unknown(label, output))


def with_outputs(value: object) -> Any:
    """Rendered data with Outputs for its placeholders.

    Each Output is as small as it can be, so that one unknown or secret value hides nothing else.
    """
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    if isinstance(value, Late) or any(isinstance(each, LateItems | LateEntry) for each in parts):
        needed = list(dict.fromkeys(unknowns(value)))
        sources = pulumi.Output.all(*map(resolved, needed))
        return sources.apply(lambda known: fill([value], dict(zip(needed, known, strict=True)))[0])
    if isinstance(value, dict):
        return {key: with_outputs(item) for key, item in value.items()}
    return [with_outputs(item) for item in value] if isinstance(value, list) else value


def resolved(unknown: Unknown) -> pulumi.Output[Any]:
    """An Output's value, checked and spelt as a plain one would be."""
    source = pulumi.Output.from_input(unknown.source)

    async def parse(value: object) -> object:
        try:
            return unknown.parse(value)
        except Invalid as error:
            found = [Problem((), error.message, error.fix)]
        except ValidationError as error:
            found = [explain(detail) for detail in error.errors()]
        if value is not None and await source.is_secret():  # the messages quote the value
            found = [
                Problem((), "is a secret Output, with a value that cannot be used.", _TO_SEE_WHY)
            ]
        raise Refused(unknown.owner, [each.under(unknown.label) for each in found])

    return source.apply(parse) if unknown.owner else source


def unknowns_in(value: object) -> Iterator[Unknown]:
    """Every unknown in a spec."""
    if isinstance(value, Spec | dict):
        for item in dict(value).values():
            yield from unknowns_in(item)
    else:
        yield from unknowns(value)


def judged_when_known(name: str, spec: S, review: Review[S]) -> pulumi.Output[Any] | None:
    """An empty list to depend on, which fails if the rules refuse what the Outputs turn out to be.

    No finding quotes a secret.
    """

    async def judge() -> list[pulumi.Resource]:
        outputs = {each: resolved(each) for each in needed}
        known = {each: await out.future() for each, out in outputs.items() if await out.is_known()}
        public = {each: known[each] for each in known if not await outputs[each].is_secret()}
        whole, found = _filled(spec, known), list(review(_filled(spec, public)))
        if len(public) < len(known):
            found += [_withheld(each) for each in review(whole) if each not in found]
        reported = [*problems_between_values(spec), *review(spec)]
        found += problems_between_values(whole)
        report(name, [each for each in found if each not in reported])
        return []

    needed = [each for each in unknowns_in(spec) if each.owner]
    return pulumi.Output.from_input(judge()) if needed else None


def _withheld(problem: Problem) -> Problem:
    message = f"breaks the rule {problem.rule} with the value of a secret Output."
    return replace(problem, message=message, fix=_TO_SEE_WHY)


def _filled(value: Any, known: Mapping[Unknown, object]) -> Any:
    if isinstance(value, Spec):
        late = {key: _filled(item, known) for key, item in value if any(unknowns_in(item))}
        return value.model_copy(update=late)
    if isinstance(value, dict):
        return {key: _filled(item, known) for key, item in value.items()}
    if all(each in known for each in unknowns(value)):
        return fill(value, known)
    return [_filled(item, known) for item in value] if isinstance(value, list) else value
