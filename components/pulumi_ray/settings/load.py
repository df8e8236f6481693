"""Loads settings: refuses credentials, parses the rest, and runs a subject's validator.

A validator renders the spec, runs the rules for files over the result, and traces each finding back
to its setting. So raw overrides are validated too, and no rule is written a second time.
"""

from collections.abc import Iterable, Iterator, Mapping

from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.placeholders import as_preview, is_pending
from pulumi_ray.core.problems import Problem
from pulumi_ray.formats.located import is_within
from pulumi_ray.settings.credentials import credential_problems, redacted
from pulumi_ray.settings.parse import S, Validator, parse

__all__ = ["Validator", "drop_placeholder_problems", "load"]


def load(
    model: type[S], written: Mapping[str, object], validator: Validator[S]
) -> tuple[S, list[Problem]]:
    """Returns a spec, and everything that is wrong with it or with what it renders."""
    credentials = list(credential_problems(written))
    paths = [problem.path for problem in credentials]
    settings = redacted(written, paths)
    spec, problems = parse(model, settings, validator)
    # A finding about the text that stands in for a credential would only mislead.
    stand_ins = [path for path in paths if isinstance(dig(settings, *path), str)]
    return spec, credentials + [
        problem
        for problem in problems
        if not any(is_within(problem.path, path) for path in stand_ins)
    ]


def drop_placeholder_problems(problems: Iterable[Problem], rendered: Json) -> Iterator[Problem]:
    """Drops the findings about a placeholder. Its value is validated once it is known."""
    for problem in problems:
        if not is_pending(as_preview(dig(rendered, *problem.path))):
            yield problem
