"""Judges a spec a second time, once its Outputs are known."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pulumi

from pulumi_ray.core.data import Json, differences, dig, without_nulls
from pulumi_ray.core.placeholders import ABSENT, DeferredItems, Unknown, fill, unknowns
from pulumi_ray.core.problems import Problem, dotted, listed
from pulumi_ray.runtime.inputs import deployable_output, is_sdk_type, unknowns_in
from pulumi_ray.runtime.reporting import report
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.load import Validator
from pulumi_ray.settings.parse import S, problems_between_values


def validate_when_resolved(
    name: str,
    spec: S,
    review: Validator[S] = lambda _: (),
    render: Callable[[S], Json] = lambda _: {},
) -> pulumi.Output[Any] | None:
    """An empty list to depend on, which fails if the rules refuse the values of the Outputs."""

    async def judge() -> list[pulumi.Resource]:
        outputs = {each: deployable_output(each) for each in needed}
        known = {each: await out.future() for each, out in outputs.items() if await out.is_known()}
        known = {each: value for each, value in known.items() if not _has_provider_type(value)}
        whole = _filled(spec, known)
        found = [*review(whole), *problems_between_values(whole)]
        found += _unlike_plain(_filled(render(spec), known), render(whole))
        reported = [*problems_between_values(spec), *review(spec)]
        report(name, [each for each in dict.fromkeys(found) if each not in reported])
        return []

    # What may be secret goes only to a provider, and no finding may quote it.
    needed = [given for given in unknowns_in(spec) if given.owner and not given.may_be_secret]
    return pulumi.Output.from_input(judge()) if needed else None


def _has_provider_type(value: object) -> bool:
    """Pulumi spells such a value for the API, so the rules see a placeholder."""
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return is_sdk_type(value) or any(map(_has_provider_type, parts))


def _unlike_plain(deployed: Json, plain: Json) -> Iterator[Problem]:
    """An Output in an override cannot be merged, nor can anything be derived from its parts."""
    paths = [
        dotted(path)
        for path in differences(without_nulls(deployed), without_nulls(plain))
        if not any(unknowns([dig(deployed, *path), dig(plain, *path)]))
    ]
    if paths:
        yield Problem(
            (),
            "an Output in an override is deployed as it stands, so the result differs from that "
            f"of a plain value at {listed(paths[:3])}{' and more' if paths[3:] else ''}.",
            "Make that part of the override plain, or state those values in it yourself.",
            severity="warning",
        )


def _filled(value: Any, known: Mapping[Unknown, object]) -> Any:
    """As `fill`, but it enters specs, and what is not known stays a placeholder."""
    if isinstance(value, Spec):
        late = {key: _filled(item, known) for key, item in value if any(unknowns_in(item))}
        return value.model_copy(update=late)
    if isinstance(value, dict):
        entries = {key: _filled(item, known) for key, item in value.items()}
        return {key: item for key, item in entries.items() if item is not ABSENT}
    if isinstance(value, list):
        items: list[object] = []
        for item in value:
            filled = _filled(item, known)
            items += filled if isinstance(item, DeferredItems) and filled is not item else [filled]
        return items
    return fill(value, known) if all(each in known for each in unknowns(value)) else value
