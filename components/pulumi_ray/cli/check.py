"""`pulumi-ray check`: what would break in stack files, launcher YAML and manifests."""

import argparse
import json
import re
import sys
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pulumi_ray import rules
from pulumi_ray.cli import files
from pulumi_ray.cli.files import FileError, Finding
from pulumi_ray.cli.terminal import say
from pulumi_ray.core.data import dig
from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.problems import counted
from pulumi_ray.core.rules import optional_rule
from pulumi_ray.formats.launcher import is_launcher
from pulumi_ray.formats.manifest import ClusterContext, context_of_manifests

_SUFFIXES = (".yaml", ".yml")
_BASE_KEYS = {"extends", "ray_version", "network", "ec2", "kubernetes"}


def run(arguments: argparse.Namespace) -> int:
    try:
        ignored = set(map(optional_rule, arguments.ignore))
    except InvalidValueError as error:
        raise FileError("--ignore", error.message, error.fix) from None
    unusable, documents = [], {}
    for given in arguments.files:
        is_folder = given != files.STDIN and Path(given).is_dir()
        named = list(_files_in(Path(given))) if is_folder else [given]
        if not named:
            unusable.append(FileError(given, "holds no YAML file.", "Check the path.").finding)
        for file in named:
            try:
                files.project_of(file)  # one that cannot be read must not end the whole run
                documents[file] = files.read_objects(file) if is_folder else _usable_objects(file)
            except FileError as error:
                unusable.append(error.finding)
    bases = [each for each in dict.fromkeys(arguments.files) if _is_base(documents.get(each, []))]
    if bases and not any(_extends(file, objects) for file, objects in documents.items()):
        for file in bases:
            del documents[file]
            message = "holds settings with no stack file around them, as a base does."
            fix = "Check the stack files that extend it, or put them under config, ray:environment."
            unusable.append(FileError(file, message, fix).finding)

    # A workload may well be in one file and its queue in another.
    everything = (each for objects in documents.values() for each in objects)
    surroundings = context_of_manifests(everything, arguments.kuberay)
    findings, shared = [*unusable], dict(surroundings.queues)
    for file, objects in documents.items():
        # Files for several clusters may each have a queue of the same name.
        own = dict(context_of_manifests(objects, arguments.kuberay).queues)
        near = replace(surroundings, queues=ChainMap(own, shared))
        findings += (f for f in check_file(file, objects, near) if f.rule not in ignored)
    findings = list(dict.fromkeys(findings))  # several stacks may share their project's settings
    if arguments.format == "json":
        print(json.dumps([finding._asdict() for finding in findings], indent=2))
    else:
        for finding in findings:
            if arguments.format == "github":
                print(_annotation(finding))
            else:
                say(*finding.spans)
        errors = sum(each.severity == "error" for each in findings)
        found = f"{counted(errors, 'error')} and {counted(len(findings) - errors, 'warning')}"
        print(f"{found} in {counted(len(documents) + len(unusable), 'file')}.", file=sys.stderr)
    return files.UNUSABLE if unusable else files.exit_status(findings)


def _annotation(finding: Finding) -> str:
    """A workflow command, which GitHub shows at the line."""

    def escaped(text: object, also: str = "") -> str:
        return re.sub(f"[%\r\n{also}]", lambda found: f"%{ord(found[0]):02X}", str(text))

    place = {"file": finding.file, "line": finding.line, "title": finding.rule}
    given = ",".join(f"{key}={escaped(value, ':,')}" for key, value in place.items() if value)
    return f"::{finding.severity} {given}::{escaped(finding.message)}%0A{escaped(finding.fix)}"


def check_file(file: str, objects: list[Any], surroundings: ClusterContext) -> list[Finding]:
    findings = []
    for document in objects:
        if environment := files.environment_of(file, document):
            from pulumi_ray.cli import stack_file  # it loads every model, which takes a while

            findings += stack_file.load_stack(environment)[1]
        else:
            problems = rules.check_document(document, surroundings)
            findings += [files.finding_in(file, document, problem) for problem in problems]
    return sorted(findings, key=Finding.order)


def _files_in(folder: Path) -> Iterator[str]:
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if (
            (path.suffix in _SUFFIXES or path.match("Pulumi*.json"))
            and path.is_file()
            and not hidden
        ):
            yield str(path)


def _is_base(objects: list[Any]) -> bool:
    return len(objects) == 1 and "kind" not in objects[0] and bool(_BASE_KEYS & objects[0].keys())


def _extends(file: str, objects: list[Any]) -> bool:
    environment = files.environment_of(file, dig(objects, 0))
    return bool(environment and dig(environment.value.settings, "extends"))


def _usable_objects(file: str) -> list[Any]:
    """A file that is named must be of a kind that is known, or a typo would pass for a success."""
    objects = files.read_objects(file)
    is_stack = files.environment_of(file, dig(objects, 0))
    is_known = is_stack or _is_base(objects)
    if not is_known and not any(is_launcher(each) or "kind" in each for each in objects):
        cause = "is no" if objects else "is empty or has no keys, so it is no"
        raise FileError(
            file,
            f"{cause} stack file with ray:environment, launcher YAML or Kubernetes manifest.",
            "Check that this is the file you meant.",
        )
    return objects or [{}]  # an empty stack file has its project's settings
