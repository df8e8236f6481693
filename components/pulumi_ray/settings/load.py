"""Renders a spec, runs the rules over the result, and traces each finding back to its setting.

So raw overrides are judged too, and no rule is stated a second time for settings.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.placeholders import as_preview, is_pending
from pulumi_ray.core.problems import Problem
from pulumi_ray.formats.located import is_within
from pulumi_ray.settings.credentials import credential_problems, redacted
from pulumi_ray.settings.parse import (
    S,
    parse,
    trace_to_origin,
    without_ignored,
)

Validator = Callable[[S], Iterable[Problem]]


def load(
    model: type[S], written: Mapping[str, object], validator: Validator[S]
) -> tuple[S, list[Problem]]:
    """A spec, and everything that is wrong with it or with what it renders."""
    credentials = credential_problems(written)
    places = [problem.path for problem in credentials]
    settings = redacted(written, places)
    spec, problems = parse(model, settings)
    problems += trace_to_origin(without_ignored(validator(spec), spec), settings)
    # A finding about the text that stands in for a credential would only mislead.
    stand_ins = [place for place in places if isinstance(dig(settings, *place), str)]
    return spec, credentials + [
        problem
        for problem in problems
        if not any(is_within(problem.path, place) for place in stand_ins)
    ]


def drop_placeholder_problems(problems: Iterable[Problem], rendered: Json) -> Iterator[Problem]:
    """Without the findings against a placeholder itself. Its value is judged once it is known."""
    for problem in problems:
        if not is_pending(as_preview(dig(rendered, *problem.path))):
            yield problem
