"""The registry of rules."""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.problems import Path, Problem
from pulumi_ray.documents.part import Part

Subject = TypeVar("Subject")
Judge = Callable[[Subject], Iterator[Problem]]


@dataclass(frozen=True)
class Rule(Generic[Subject]):
    name: str
    subject: type[Subject]
    judge: Judge[Subject]

    @property
    def description(self) -> str:
        return inspect.getdoc(self.judge) or ""


RULES: list[Rule[Any]] = []
# These judge any field, and each value as a whole.
FIELD_RULES = ("field-invalid", "pod-refused", "service-refused")


def rule(name: str, subject: type[Subject]) -> Callable[[Judge[Subject]], Judge[Subject]]:
    """Register a function that judges one kind of subject. Its docstring goes into the manual."""

    def register(judge: Judge[Subject]) -> Judge[Subject]:
        RULES.append(Rule(name, subject, judge))
        return judge

    return register


def error(path: Path, message: str, fix: str) -> Problem:
    """It will fail."""
    return Problem(path, message, fix, "error")


def warning(path: Path, message: str, fix: str) -> Problem:
    """It may fail, or does not do what it seems to."""
    return Problem(path, message, fix, "warning")


def refused(part: Part, when: str, fix: str = "Remove it.") -> Iterator[Problem]:
    """An error for a field, if it is there, that the operator's validation turns down."""
    if part and part.value != "":  # to Go, empty text is a field that was left out
        yield error(part.path, f"KubeRay refuses this {when}, and starts nothing.", fix)


def embedded_mapping(part: Part) -> Iterator[Problem]:
    """An error for a field whose text should be a YAML mapping, and is not."""
    try:
        if not isinstance(part.parsed().value, dict | None):
            yield error(part.path, "is not a YAML mapping.", "Write it as `key: value` lines.")
    except yaml_reader.Unreadable as fault:
        report = warning if isinstance(fault, yaml_reader.DuplicateKey) else error
        yield report(part.path, f"on line {fault.line} of this text, {fault.message}", fault.fix)


def judge(subjects: Iterable[object], ignore: Collection[str]) -> list[Problem]:
    found = (
        replace(problem, rule=each.name)
        for subject in subjects
        for each in RULES
        if isinstance(subject, each.subject) and each.name not in ignore
        for problem in each.judge(subject)
    )
    return list(dict.fromkeys(found))
