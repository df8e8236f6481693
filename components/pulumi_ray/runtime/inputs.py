"""Swaps `pulumi.Input` values for placeholders, and puts them back."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import pulumi
from pydantic import ValidationError

from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.placeholders import (
    DeferredEntry,
    DeferredItems,
    DeferredText,
    Unknown,
    fill,
    placeholder,
    unknowns,
)
from pulumi_ray.core.problems import KeyPath, Problem, dotted
from pulumi_ray.runtime.outputs import as_output
from pulumi_ray.runtime.python_values import plain_data
from pulumi_ray.runtime.reporting import RefusedError, report
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.credentials import credential_problems
from pulumi_ray.settings.parse import explain

_IN_THE_CLEAR = Problem(
    (),
    "is a secret Output, but this setting is stored as plain text, such as in a manifest, user "
    "data or a tag.",
    "Have the code read it from an environment variable. On Kubernetes, pass the Output in env, "
    "which puts it in a Secret. On EC2, store it in SSM or Secrets Manager and name that in "
    "secret_env. If it is no secret, wrap it in pulumi.Output.unsecret.",
)
_UNUSABLE_SECRET = Problem(
    (),
    "is a secret Output, with a value that cannot be used.",
    "To see why, pass it through pulumi.Output.unsecret, where no log is kept.",
)


def with_unknowns(owner: str, value: object, path: KeyPath = ()) -> Any:
    """A component's settings as plain data, with each Output as an `Unknown`."""

    def labelled(value: object, path: KeyPath) -> object:
        if _is_output(value):
            return Unknown(dotted(path), pulumi.Output.from_input(value), owner, path)
        if isinstance(value, dict):
            return {key: labelled(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [labelled(item, (*path, index)) for index, item in enumerate(value)]
        return value

    data, problems = plain_data(value, path, keep=_is_output)
    report(owner, problems)
    return labelled(data, path)


def _is_output(value: object) -> bool:
    return isinstance(value, pulumi.Output) or inspect.isawaitable(value)


def is_sdk_type(value: object) -> bool:
    """Such as `VolumeArgs` or an asset, which only Pulumi can spell for the API."""
    of_sdk = type(value).__module__.startswith(("pulumi_kubernetes.", "pulumi_aws."))
    is_args = of_sdk and not isinstance(value, pulumi.Resource)
    return is_args or isinstance(value, pulumi.Asset | pulumi.Archive)


def as_placeholder(label: str, output: pulumi.Output[Any]) -> str:
    """An Output as text that render can work with."""
    return placeholder(Unknown(label, output))


def name_suffixes(values: Sequence[str]) -> list[str]:
    """For names of resources, so that reordering a list replaces none. An Output has no text."""
    outputs: list[str] = [each for each in values if isinstance(each, DeferredText)]
    return [
        f"output-{outputs.index(each)}" if each in outputs else each.split("::", 1)[-1]
        for each in values
    ]


def with_outputs(value: object) -> Any:
    """Rendered data with Outputs for its placeholders.

    Each Output is as small as it can be, so that one unknown or secret value hides nothing else.
    """
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    if isinstance(value, DeferredText) or any(
        isinstance(each, DeferredItems | DeferredEntry) for each in parts
    ):
        needed = list(dict.fromkeys(unknowns(value)))
        sources = pulumi.Output.all(*map(deployable_output, needed))
        return sources.apply(lambda known: fill(value, dict(zip(needed, known, strict=True))))
    if isinstance(value, dict):
        return {key: with_outputs(item) for key, item in value.items()}
    return [with_outputs(item) for item in value] if isinstance(value, list) else value


def deployable_output(unknown: Unknown) -> pulumi.Output[Any]:
    """An Output's value, ready to deploy. Every setting passes here, so no secret gets further."""

    async def refuse_secret() -> None:
        if await pulumi.Output.from_input(unknown.source).is_secret():  # even while it is unknown
            raise RefusedError(unknown.owner, [_IN_THE_CLEAR.under(*unknown.path)])

    if unknown.may_be_secret or not unknown.owner:
        return parsed_output(unknown)
    return as_output(refuse_secret()).apply(lambda _: parsed_output(unknown))


def parsed_output(unknown: Unknown) -> pulumi.Output[Any]:
    """An Output's value, checked and spelt as a plain one would be."""
    source = pulumi.Output.from_input(unknown.source)

    async def parse(value: object) -> object:
        if not await source.is_secret():
            report(unknown.owner, credential_problems(value, unknown.path))
        data, found = plain_data(value, (), keep=is_sdk_type)
        try:
            if not found:
                return unknown.parse(data)
        except InvalidValueError as error:
            found = [Problem((), error.message, error.fix)]
        except ValidationError as error:
            found = [explain(detail) for detail in error.errors()]
        if value is not None and await source.is_secret():  # the messages quote the value
            found = [_UNUSABLE_SECRET]
        raise RefusedError(unknown.owner, [each.under(*unknown.path) for each in found])

    return source.apply(parse) if unknown.owner else source


def unknowns_in(value: object) -> Iterator[Unknown]:
    """Every unknown in a spec."""
    if isinstance(value, Spec | dict):
        for item in dict(value).values():
            yield from unknowns_in(item)
    else:
        yield from unknowns(value)
