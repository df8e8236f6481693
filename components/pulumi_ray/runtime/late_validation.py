"""Validates a spec a second time, once its Outputs are known."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pulumi

from pulumi_ray.core.data import Json, differences, dig, without_nulls
from pulumi_ray.core.placeholders import Unknown, fill, unknowns
from pulumi_ray.core.problems import Problem, dotted, listed
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.runtime.inputs import deployable_output, is_sdk_type, unknowns_in
from pulumi_ray.runtime.outputs import as_output
from pulumi_ray.runtime.reporting import report
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.load import Validator
from pulumi_ray.settings.parse import S, problems_between_values


def validate_when_resolved(
    name: str,
    spec: S,
    validate: Validator[S] = lambda _: (),
    render: Callable[[S], Json] = lambda _: {},
) -> pulumi.Output[Any] | None:
    """Returns an Output for `depends_on`, which fails if the rules refuse the resolved values.

    Returns None if the spec has no Outputs.
    """
    # A value that may be secret goes only to a provider, and no finding may quote it.
    pending = [item for item in unknowns_in(spec) if item.owner and not item.may_be_secret]

    async def validate_again() -> list[pulumi.Resource]:
        outputs = {unknown: deployable_output(unknown) for unknown in pending}
        values = {}
        for unknown, output in outputs.items():
            if await output.is_known() and not _has_sdk_type(value := await output.future()):
                values[unknown] = value
        resolved = _fill_spec(spec, values)
        problems = [*validate(resolved), *problems_between_values(resolved)]
        problems += _unmerged_outputs(fill(render(spec), values), render(resolved))
        reported = [*problems_between_values(spec), *validate(spec)]
        report(name, [problem for problem in dict.fromkeys(problems) if problem not in reported])
        return []

    return as_output(validate_again()) if pending else None


def _has_sdk_type(value: object) -> bool:
    """Only Pulumi can serialize such a value, so the rules go on seeing its placeholder."""
    if isinstance(value, dict | list):
        return any(map(_has_sdk_type, value.values() if isinstance(value, dict) else value))
    return is_sdk_type(value)


@rule("output-in-override")
def _unmerged_outputs(deployed: Json, plain: Json) -> Iterator[Problem]:
    """An Output in a raw override gives the result that its plain value would.

    An Output that stands for a whole mapping is not merged, and nothing is generated from its keys.
    """
    paths = [
        dotted(path)
        for path in differences(without_nulls(deployed), without_nulls(plain))
        if not any(unknowns([dig(deployed, *path), dig(plain, *path)]))
    ]
    if paths:
        yield warning(
            (),
            "An Output in an override is deployed without being merged, so the result differs from "
            f"that of a plain value at {listed(paths[:3])}{' and more' if paths[3:] else ''}.",
            "Make that part of the override plain, or set those values in it yourself.",
        )


def _fill_spec(value: Any, values: Mapping[Unknown, object]) -> Any:
    """Like `fill`, for a spec and the specs inside it."""
    if isinstance(value, Spec):
        filled = {key: _fill_spec(item, values) for key, item in value if any(unknowns_in(item))}
        return value.model_copy(update=filled)
    if isinstance(value, dict) and any(isinstance(item, Spec) for item in value.values()):
        return {name: _fill_spec(spec, values) for name, spec in value.items()}
    return fill(value, values)
