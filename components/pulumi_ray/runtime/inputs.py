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
from pulumi_ray.core.rules import error, rule
from pulumi_ray.runtime.outputs import as_output
from pulumi_ray.runtime.python_values import plain_data
from pulumi_ray.runtime.reporting import RefusedError, report
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.credentials import credential_problems
from pulumi_ray.settings.parse import explain

_UNUSABLE_SECRET = Problem(
    (),
    "The value is a secret Output, with a value that cannot be used here.",
    "To see why, pass it through pulumi.Output.unsecret, where no log is kept.",
)


@rule("secret-in-plain-text", mandatory=True)
def _secret_in_plain_text(path: KeyPath) -> Iterator[Problem]:
    """A secret Output is passed only to a setting that is stored as a secret."""
    yield error(
        path,
        "The value is a secret Output, but this setting is stored as plain text, such as in a "
        "manifest, user data or a tag.",
        "Have the code read it from an environment variable. On Kubernetes, pass the Output in "
        "env, which puts it in a Secret. On EC2, store it in SSM or Secrets Manager and name that "
        "in secret_env. If it is not a secret, wrap it in pulumi.Output.unsecret.",
    )


def with_unknowns(owner: str, value: object, path: KeyPath = ()) -> Any:
    """Returns a component's settings as plain data, with each Output as an `Unknown`."""

    def wrap_outputs(value: object, path: KeyPath) -> object:
        if _is_output(value):
            return Unknown(dotted(path), pulumi.Output.from_input(value), owner, path)
        if isinstance(value, dict):
            return {key: wrap_outputs(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [wrap_outputs(item, (*path, index)) for index, item in enumerate(value)]
        return value

    data, problems = plain_data(value, path, keep=_is_output)
    report(owner, problems)
    return wrap_outputs(data, path)


def _is_output(value: object) -> bool:
    return isinstance(value, pulumi.Output) or inspect.isawaitable(value)


def is_sdk_type(value: object) -> bool:
    """True for a value that only Pulumi can serialize, such as `VolumeArgs` or an asset."""
    of_sdk = type(value).__module__.startswith(("pulumi_kubernetes.", "pulumi_aws."))
    is_args = of_sdk and not isinstance(value, pulumi.Resource)
    return is_args or isinstance(value, pulumi.Asset | pulumi.Archive)


def as_placeholder(label: str, output: pulumi.Output[Any]) -> str:
    """Returns text that stands for an Output, which rendering can work with."""
    return placeholder(Unknown(label, output))


def name_suffixes(values: Sequence[str]) -> list[str]:
    """Returns a suffix for the name of each value's resource, so that reordering replaces none.

    An Output has no text yet, so those are numbered.
    """
    outputs: list[str] = [value for value in values if isinstance(value, DeferredText)]
    return [
        f"output-{outputs.index(value)}" if value in outputs else value.split("::", 1)[-1]
        for value in values
    ]


def with_outputs(value: object) -> Any:
    """Returns rendered data with Outputs in place of its placeholders.

    Each Output is as small as it can be, so that one unknown or secret value hides nothing else.
    """
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    waits_whole = any(isinstance(item, DeferredItems | DeferredEntry) for item in items)
    if waits_whole or isinstance(value, DeferredText):
        needed = list(dict.fromkeys(unknowns(value)))
        sources = pulumi.Output.all(*map(deployable_output, needed))
        return sources.apply(lambda known: fill(value, dict(zip(needed, known, strict=True))))
    if isinstance(value, dict):
        return {key: with_outputs(item) for key, item in value.items()}
    return [with_outputs(item) for item in value] if isinstance(value, list) else value


def deployable_output(unknown: Unknown) -> pulumi.Output[Any]:
    """Like `parsed_output`, but fails for a secret that would be stored as plain text."""

    async def refuse_secret() -> None:
        if await pulumi.Output.from_input(unknown.source).is_secret():  # even while it is unknown
            report(unknown.owner, _secret_in_plain_text(unknown.path))

    if unknown.may_be_secret or not unknown.owner:
        return parsed_output(unknown)
    return as_output(refuse_secret()).apply(lambda _: parsed_output(unknown))


def parsed_output(unknown: Unknown) -> pulumi.Output[Any]:
    """Returns the Output behind an unknown, validated and normalized as a plain value would be."""
    source = pulumi.Output.from_input(unknown.source)

    async def parse(value: object) -> object:
        if not await source.is_secret():
            report(unknown.owner, credential_problems(value, unknown.path))
        data, problems = plain_data(value, (), keep=is_sdk_type)
        try:
            if not problems:
                return unknown.parse(data)
        except InvalidValueError as failure:
            problems = [Problem((), failure.message, failure.fix)]
        except ValidationError as failure:
            problems = [explain(detail) for detail in failure.errors()]
        if value is not None and await source.is_secret():  # the messages quote the value
            problems = [_UNUSABLE_SECRET]
        raise RefusedError(unknown.owner, [problem.under(*unknown.path) for problem in problems])

    return source.apply(parse) if unknown.owner else source


def unknowns_in(value: object) -> Iterator[Unknown]:
    """Like `unknowns`, for a spec and the specs inside it."""
    if isinstance(value, Spec | dict):
        for item in dict(value).values():
            yield from unknowns_in(item)
    else:
        yield from unknowns(value)
