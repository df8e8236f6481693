"""How a component reports its warnings and errors."""

from collections.abc import Awaitable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

import pulumi

from pulumi_ray.core.errors import ExternalError, InputError
from pulumi_ray.core.problems import Problem, counted, errors
from pulumi_ray.runtime.outputs import in_background
from pulumi_ray.settings.base import Spec, ignored_rules
from pulumi_ray.settings.parse import without_ignored

# The `ignore_rules` of the component that is being declared. Its tasks and its `apply` calls each
# start with a copy of the context, so they see it too.
IGNORED_RULES: ContextVar[Sequence[str]] = ContextVar("ignored_rules", default=())


class RefusedError(InputError, pulumi.RunError):
    """Settings that cannot work. Pulumi prints the message with no traceback."""

    def __init__(self, name: str, problems: Sequence[Problem]) -> None:
        count = counted(len(problems), "error")
        super().__init__("\n\n".join([f"{name} is refused, with {count}:", *map(str, problems)]))
        self.name, self.problems = name, problems


class UpdateError(ExternalError, pulumi.RunError):
    """An update or a preview cannot go on. Pulumi prints the message with no traceback."""

    def __str__(self) -> str:
        return f"{self.message}\n  {self.fix}"


def apply_ignore_rules(spec: Spec) -> Sequence[str]:
    """Applies a spec's `ignore_rules`, if it has any. Returns the rules that applied until now."""
    outer = IGNORED_RULES.get()
    if (names := ignored_rules(spec)) is not None:
        IGNORED_RULES.set(names)
    return outer


@contextmanager
def ignoring_rules_of(spec: Spec) -> Iterator[None]:
    """Applies a spec's `ignore_rules`, if it has any, to the block and the tasks that it starts."""
    outer = apply_ignore_rules(spec)
    try:
        yield
    finally:
        IGNORED_RULES.set(outer)


def report(name: str, problems: Iterable[Problem], spec: Spec | None = None) -> None:
    """Logs the warnings, and raises for the errors.

    Pass an environment's `spec` for findings about its parts, whose own `ignore_rules` then win.
    """
    if spec:
        problems = without_ignored(problems, spec)
    else:
        problems = [problem for problem in problems if problem.rule not in IGNORED_RULES.get()]
    for problem in problems:
        if problem.severity == "warning":
            pulumi.log.warn(f"{name}: {problem}")
    if refusals := errors(problems):
        raise RefusedError(name, refusals)


def as_warning(problem: Problem) -> Problem:
    """Returns an optional rule's error as a warning, where it is not certain to happen."""
    return replace(problem, severity="warning")


def report_later(name: str, problems: Awaitable[Iterable[Problem]]) -> None:
    """Reports the problems in the background, once they are known."""

    async def report_when_known() -> None:
        report(name, await problems)

    in_background(report_when_known())
