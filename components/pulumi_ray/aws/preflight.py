"""Turns the settings that name something in AWS into needs. No secret's value is ever fetched."""

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import pulumi

from pulumi_ray.aws.account import Account, AwsError, account_of
from pulumi_ray.core.placeholders import placeholders_in
from pulumi_ray.core.problems import KeyPath, Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.runtime import preflight
from pulumi_ray.runtime.component import declared_so_far
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.outputs import known, known_unless_secret
from pulumi_ray.runtime.preflight import Need, Suppliers

# These create nothing in AWS but themselves.
_INERT = "aws:(?!cloudformation|cloudcontrol|codebuild|lambda/invocation)|kubernetes:"


class Kind(NamedTuple):
    """Something that a setting can name."""

    noun: str
    action: str  # the permission that the check needs
    check: Callable[..., Awaitable[Iterable[Problem]]]  # of the account, the name and the context
    absent: tuple[str, ...] = ()  # AWS's codes for "there is none"
    resource: str = ""  # the type of the resource that declares it
    output: str = "name"  # the one of that resource that has the name


@dataclass(frozen=True)
class Named:
    kind: Kind
    path: KeyPath
    value: Any  # a name or a list of names, which may be Outputs
    context: dict[str, Any] = field(default_factory=dict)  # Inputs that it must fit
    is_dormant: bool = False


class AbsentError(AwsError):
    """Raised by a check where AWS answers with an empty list."""


async def require_named(
    name: str, named: Iterable[Named], provider: pulumi.ProviderResource | None
) -> list[Problem]:
    """Raises for what is missing or does not fit. Returns `[]`, to stand among other checks."""
    if items := [item for item in named if item.value]:
        await preflight.require(name, lambda: needs_of(items, provider))
    return []


async def needs_of(named: Iterable[Named], provider: pulumi.ProviderResource | None) -> list[Need]:
    """Returns a need for each name that is known, once however many settings inherit it."""
    needs: dict[str, Need] = {}
    for item in sorted(named, key=lambda item: item.is_dormant):
        inputs = with_outputs(item.value)
        values = inputs if isinstance(inputs, list) else [inputs]
        context = {key: await known_unless_secret(value) for key, value in item.context.items()}
        for resolved in [await known_unless_secret(value) for value in values]:
            for name in resolved if isinstance(resolved, list) else [resolved]:
                if name and isinstance(name, str) and not placeholders_in(name):
                    check = partial(_check, item, name, context, provider)
                    need = Need(check, _suppliers(item.kind, name), item.is_dormant)
                    needs.setdefault(repr((item.kind.noun, name, context)), need)
    return list(needs.values())


async def _check(
    item: Named,
    name: str,
    context: dict[str, Any],
    provider: pulumi.ProviderResource | None,
    anew: bool,
) -> list[Problem]:
    try:
        if not (account := await account_of(provider)):
            return []
        if anew:
            account.forget()
        problems = await item.kind.check(account, name, **context)
    except AwsError as failure:
        is_absent = isinstance(failure, AbsentError) or failure.code in item.kind.absent
        problems = (
            _not_found(item.kind, name) if is_absent else _unchecked(item.kind, name, failure)
        )
    return [problem.under(*item.path) for problem in problems]


@rule("not-found")
def _not_found(kind: Kind, name: str) -> Iterator[Problem]:
    """The account has each subnet, security group, prefix list, key pair, snapshot, KMS key,
    policy, parameter, secret, ECR image, file system, reservation and certificate that is named."""
    message = f"AWS has no {kind.noun} {name}, so what needs it would fail."
    yield error((), message, "Create it, or correct the name, the region or the account.")


@rule("lookup-failed")
def _unchecked(kind: Kind, name: str, failure: AwsError) -> Iterator[Problem]:
    """The same holds for the look-ups of what a setting names."""
    message = f"The {kind.noun} {name} is not checked. The look-up failed with: {failure}"
    yield warning((), message, f"To check it, allow {kind.action}.")


@rule("unusable")
def unusable(message: str, fix: str) -> Iterator[Problem]:
    """What a setting names is in a state to be used, and fits the node's VPC, zones, instance type
    and architecture."""
    yield error((), message, fix)


def _suppliers(kind: Kind, name: str) -> Suppliers:
    async def supplies(resource: pulumi.Resource) -> bool | None:
        if not (own := (await known(getattr(resource, kind.output)) or "").lstrip("/")):
            return None
        if name.startswith("s3://"):
            return name.split("/")[2] == own
        if name.startswith("arn:"):  # that of a secret ends in six characters of its own
            return bool(re.search(rf"(^|[:/]){re.escape(own)}(-\w{{6}})?$", name))
        return name.lstrip("/") == own

    def is_candidate(resource: pulumi.Resource) -> bool:  # no setting can know our own names
        return resource.pulumi_resource_type == kind.resource and resource not in declared_so_far()

    return Suppliers(is_candidate, supplies, _INERT)


def place_of(name: str, account: Account) -> tuple[str, str]:
    """Returns the region and the account of a name, which may be an ARN."""
    parts = name.split(":")
    is_arn = name.startswith("arn:") and len(parts) > 5
    return (parts[3], parts[4]) if is_arn else (account.region, account.id)
