"""Holds what a component needs against the cluster or the account, at every preview and update.

What is missing is refused before the component changes. If another resource of the program may
create it, the verdict waits for that resource instead, and holds nothing back.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

import pulumi

from pulumi_ray.core.problems import Problem, errors
from pulumi_ray.runtime import siblings
from pulumi_ray.runtime.component import declared_so_far
from pulumi_ray.runtime.outputs import in_background
from pulumi_ray.runtime.per_run import once_per_run
from pulumi_ray.runtime.reporting import IGNORED_RULES, RefusedError, as_warning, report

# How long a controller may take to create an object, once its own resource has been deployed.
GRACE_SECONDS, _POLL_SECONDS = 60, 2
_SECONDS_FOR_OTHER_CHECKS = 2
_MAY_BE_CREATED = "If this update does not create it, `pulumi up` will fail."


@dataclass(frozen=True)
class Suppliers:
    """How to recognise the resources that would meet a need."""

    is_candidate: Callable[[pulumi.Resource], bool]
    supplies: Callable[[pulumi.Resource], Awaitable[bool | None]]  # None if it is not known yet
    inert: str  # a pattern for the other types that cannot


@dataclass(frozen=True)
class Need:
    check: Callable[[bool], Awaitable[list[Problem]]]  # with True, it uses no earlier answer
    suppliers: Suppliers | None = None
    is_dormant: bool = False  # nothing runs that has this need, so it cannot fail yet

    async def problems(self, anew: bool = False) -> list[Problem]:
        found = [item for item in await self.check(anew) if item.rule not in IGNORED_RULES.get()]
        return list(map(as_warning, found)) if self.is_dormant else found


def require(name: str, needs: Callable[[], Awaitable[Iterable[Need]]]) -> Awaitable[None]:
    """Starts the checks. The result raises for the errors of this and of the other components."""
    siblings.watch_program()
    _checks().append(check := asyncio.ensure_future(_check(name, needs)))
    return _with_other_refusals(check)


def require_in_background(name: str, component: pulumi.Resource, need: Need) -> None:
    """Checks one need, after all that the component depends on."""

    async def after_dependencies() -> list[Need]:
        await component.urn.future()
        return [need]

    in_background(require(name, after_dependencies))


@once_per_run
def _checks() -> list[asyncio.Future[None]]:
    return []


async def _with_other_refusals(check: asyncio.Future[None]) -> None:
    """Pulumi prints only the first error of a program."""
    try:
        await check
    except RefusedError as refusal:
        await asyncio.wait(_checks(), timeout=_SECONDS_FOR_OTHER_CHECKS)  # some wait for this one
        outcomes = (other.exception() for other in _checks() if other.done())
        combined = RefusedError(refusal.name, refusal.problems)
        combined.args = ("\n\n".join(str(it) for it in outcomes if isinstance(it, RefusedError)),)
        raise combined from None


async def _check(name: str, list_needs: Callable[[], Awaitable[Iterable[Need]]]) -> None:
    needs = list(await list_needs())
    results = await asyncio.gather(*(need.problems() for need in needs))
    certain: list[Problem] = []
    pending = []
    for need, problems in zip(needs, results, strict=True):
        if problems and need.suppliers and (supply := await _Supply.of(need.suppliers)):
            pending.append(partial(supply.verdict, need, problems))
        else:
            certain += problems

    async def report_pending() -> None:
        verdicts = await asyncio.gather(*(verdict() for verdict in pending))
        report(name, dict.fromkeys(problem for verdict in verdicts for problem in verdict))

    report(name, dict.fromkeys(certain))
    if pending:
        in_background(report_pending())


@dataclass(frozen=True)
class _Supply:
    """The resources of the program that may meet a need."""

    suppliers: Suppliers
    candidates: list[pulumi.Resource]
    opaque: list[pulumi.Resource]

    @classmethod
    async def of(cls, suppliers: Suppliers) -> "_Supply | None":
        resources = await siblings.program_resources()
        candidates = list(filter(suppliers.is_candidate, resources))
        others = resources - {*candidates, *declared_so_far()}
        opaque = [other for other in others if siblings.may_create_anything(other, suppliers.inert)]
        if candidates or opaque or not siblings.sees_whole_program():
            return cls(suppliers, candidates, opaque)
        return None

    async def verdict(self, need: Need, problems: list[Problem]) -> list[Problem]:
        """Returns the problems that are left once these resources have had their turn."""
        answers = await asyncio.gather(*map(self.suppliers.supplies, self.candidates))
        is_unsure = bool(None in answers or self.opaque or not siblings.sees_whole_program())
        if pulumi.runtime.is_dry_run():
            if True in answers:
                return []
            return [provisional(problem) for problem in problems] if is_unsure else problems
        await asyncio.gather(*(resource.urn.future() for resource in self.opaque))
        deadline = time.monotonic() + (GRACE_SECONDS if is_unsure else 0)
        while errors(problems := await need.problems(anew=True)) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        return problems


def provisional(problem: Problem) -> Problem:
    """Returns what a preview says of something that the update may yet create."""
    if problem.severity == "warning":
        return problem
    return as_warning(replace(problem, message=f"{problem.message} {_MAY_BE_CREATED}"))
