"""Reads a command's input files, and gives each problem its file and line."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from pulumi_ray.core import templates, yaml_reader
from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.errors import InputError
from pulumi_ray.core.problems import Problem, Severity, dotted
from pulumi_ray.formats import stack
from pulumi_ray.formats.dialects import dialect_of
from pulumi_ray.formats.launcher import is_launcher
from pulumi_ray.upstream import kinds, volcano

FINE, ERRORS, UNUSABLE = 0, 1, 2
STDIN = "-"


class Finding(NamedTuple):
    """A problem at a line of a file."""

    file: str
    line: int | None
    severity: Severity
    rule: str
    message: str
    fix: str

    def __str__(self) -> str:
        return "".join(text for text, _ in self.spans)

    @property
    def spans(self) -> list[tuple[str, str]]:
        """The pieces of its text, each with its style."""
        return [
            (f"{stack.Place(self.file, self.line)}: ", "bold"),
            (f"{self.severity}: ", "bold red" if self.severity == "error" else "yellow"),
            (self.message, ""),
            (f" [{self.rule}]", "dim"),
            (f"\n  {self.fix}", ""),
        ]

    def order(self) -> tuple[str, int]:
        return self.file, self.line or 0


class FileError(InputError):
    """A file cannot be used at all."""

    def __init__(self, file: object, message: str, fix: str, line: int | None = None) -> None:
        self.finding = Finding(str(file), line, "error", "unreadable", message, fix)
        super().__init__(message, fix)

    def __str__(self) -> str:
        return str(self.finding)


def finding_in(file: str, document: object, problem: Problem) -> Finding:
    """Return a problem as a finding at its line in a document."""
    return finding_at(stack.Place(file, yaml_reader.line_of(document, problem.path)), problem)


def finding_at(place: stack.Place, problem: Problem) -> Finding:
    message = f"{dotted(problem.path)}: {problem.message}" if problem.path else problem.message
    return Finding(*place, problem.severity, problem.rule, message, problem.fix)


def exit_status(findings: Iterable[Finding]) -> int:
    return ERRORS if any(finding.severity == "error" for finding in findings) else FINE


def read(file: str, max_bytes: int = yaml_reader.MOST_BYTES) -> bytes:
    """Read at most one byte more than the limit, so that an endless input cannot hang us."""
    try:
        if file == STDIN:
            if not sys.stdin:
                raise FileError(file, "Standard input is closed.", "Name a file.")
            return sys.stdin.buffer.read(max_bytes + 1)
        with Path(file).open("rb") as stream:
            return stream.read(max_bytes + 1)
    except OSError as error:
        message = f"The file cannot be read: {error.strerror}."
        raise FileError(file, message, "Check the path.") from None


def read_documents(file: str) -> list[Any]:
    try:
        return yaml_reader.load(read(file), dialect_of)
    except yaml_reader.YamlError as error:
        raise FileError(file, error.message, error.fix, error.line) from None


def read_objects(file: str) -> list[Any]:
    """Return the mappings in a file, with each Kubernetes List replaced by its items."""
    values = []
    for document in read_documents(file):
        is_list = str(dig(document, "kind")).endswith("List")
        items = dig(document, "items") if is_list else document
        values += items if isinstance(items, list) else [document]
    mappings = [value for value in values if isinstance(value, dict)]
    for mapping in filter(_has_rules, mappings):
        for path, placeholder in templates.unfilled(mapping):
            error = placeholder.refusal(yaml_reader.line_of(mapping, path))
            raise FileError(file, f"{dotted(path)}: {error.message}", error.fix, error.line)
    return mappings


def _has_rules(document: Json) -> bool:
    group = str(document.get("apiVersion")).partition("/")[0]
    return is_launcher(document) or group in (kinds.GROUP, volcano.GROUP)


def environment_of(file: str, document: object) -> stack.Environment | None:
    """Return a stack's environment, or its project's if it has none of its own."""
    project_file, project = project_of(file)
    if own := stack.environment_in(document, dig(project, "name")):
        return stack.Environment(file, document, own)
    inherited = stack.environment_in(project)
    return stack.Environment(project_file, project, inherited) if inherited else None


def project_of(file: str) -> tuple[str, object]:
    """Return the path and the content of a stack file's Pulumi.yaml, if it has one."""
    project = stack.is_stack_file(Path(file)) and stack.project_file(Path(file).parent)
    if not project:
        return file, None
    name = str(project) if Path(file).is_absolute() else os.path.relpath(project)
    return name, dig(read_documents(name), 0)
