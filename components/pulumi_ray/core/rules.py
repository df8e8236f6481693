"""Rules: named functions that yield findings, about settings, a file or an account alike."""

import functools
import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, ParamSpec

from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.problems import SETTING, KeyPath, Problem, suggestion

P = ParamSpec("P")


class Rule(NamedTuple):
    name: str
    check: Callable[..., Iterator[Problem]]
    subject: type | None
    mandatory: bool

    @property
    def description(self) -> str:
        return inspect.getdoc(self.check) or ""


RULES: list[Rule] = []
# These validate any field, and each value as a whole.
FIELD_RULES = ("field-invalid", "pod-refused", "service-refused")


def rule(
    name: str, subject: type | None = None, *, mandatory: bool = False
) -> Callable[[Callable[P, Iterable[Problem]]], Callable[P, Iterator[Problem]]]:
    """Give a function's findings a name, and its docstring a row in the manual.

    `run_rules` calls a rule that has a `subject`, on each object of that type. Call any other rule
    yourself. `ignore_rules` cannot switch off a `mandatory` rule, so it yields only errors.
    """

    def register(function: Callable[P, Iterable[Problem]]) -> Callable[P, Iterator[Problem]]:
        @functools.wraps(function)
        def check(*args: P.args, **kwargs: P.kwargs) -> Iterator[Problem]:
            for problem in function(*args, **kwargs):
                yield replace(problem, rule=name) if problem.rule == SETTING else problem

        RULES.append(Rule(name, check, subject, mandatory))
        return check

    return register


def error(path: KeyPath, message: str, fix: str) -> Problem:
    """Returns a finding about something that will fail."""
    return Problem(path, message, fix, "error")


def warning(path: KeyPath, message: str, fix: str) -> Problem:
    """Returns a finding about something that may fail, or does not do what it seems to."""
    return Problem(path, message, fix, "warning")


def run_rules(subjects: Iterable[object]) -> list[Problem]:
    """Runs each registered rule on every object of its subject's type."""
    problems = (
        problem
        for subject in subjects
        for registered in RULES
        if registered.subject and isinstance(subject, registered.subject)
        for problem in registered.check(subject)
    )
    return list(dict.fromkeys(problems))


def optional_rule(name: str) -> str:
    """Returns the name, if it is that of a rule which can be switched off."""
    # `make generate` lists them, since some rules are in modules that import Pulumi.
    known = Path(__file__).with_name("optional_rules.txt").read_text(encoding="utf-8").split()
    if name not in known:
        fix = suggestion(name, known, "Use the name in a warning's brackets.")
        raise InvalidValueError(f"{name} is not a rule that can be switched off.", fix)
    return name
