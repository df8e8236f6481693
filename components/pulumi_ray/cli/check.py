"""`pulumi-ray check`: finds what would break in stack files, launcher YAML and manifests."""

import argparse
import atexit
import gc
import json
import re
import sys
from collections import ChainMap
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from pulumi_ray import rules
from pulumi_ray.cli import files
from pulumi_ray.cli.files import FileError, Finding
from pulumi_ray.cli.terminal import print_line
from pulumi_ray.core.data import dig
from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.problems import counted
from pulumi_ray.core.rules import optional_rule
from pulumi_ray.formats.cluster_context import ClusterContext, context_of_manifests
from pulumi_ray.formats.launcher import is_launcher

_SUFFIXES = (".yaml", ".yml")
_BASE_KEYS = {"extends", "ray_version", "network", "ec2", "kubernetes"}


def run(arguments: argparse.Namespace) -> int:
    atexit.register(gc.freeze)  # collecting garbage at exit would only delay a commit hook
    try:
        ignored = set(map(optional_rule, arguments.ignore))
    except InvalidValueError as error:
        raise FileError("--ignore", error.message, error.fix) from None
    documents, unusable = _read_all(arguments.files)

    # A workload may well be in one file and its queue in another.
    context = context_of_manifests(chain.from_iterable(documents.values()), arguments.kuberay)
    findings, all_queues = [*unusable], dict(context.queues)
    for file, objects in documents.items():
        # Files for several clusters may each have a queue of the same name.
        own_queues = dict(context_of_manifests(objects, arguments.kuberay).queues)
        in_file = check_file(
            file, objects, context._replace(queues=ChainMap(own_queues, all_queues))
        )
        findings += (finding for finding in in_file if finding.rule not in ignored)
    findings = list(dict.fromkeys(findings))  # several stacks may share their project's settings
    _print_findings(findings, arguments.format, len(documents) + len(unusable))
    return files.UNUSABLE if unusable else files.exit_status(findings)


def check_file(file: str, objects: list[Any], context: ClusterContext) -> list[Finding]:
    findings = []
    for document in objects:
        if environment := files.environment_of(file, document):
            from pulumi_ray.cli import stack_file  # it loads every model, which takes a while

            findings += stack_file.load_stack(environment)[1]
        else:
            problems = rules.check_document(document, context)
            findings += [files.finding_in(file, document, problem) for problem in problems]
    return sorted(findings, key=Finding.order)


def _read_all(paths: list[str]) -> tuple[dict[str, list[Any]], list[Finding]]:
    """Return the objects in each file, and a finding for each file that cannot be used."""
    documents, unusable = {}, []
    for path in paths:
        is_folder = path != files.STDIN and Path(path).is_dir()
        names = list(_files_in(Path(path))) if is_folder else [path]
        if not names:
            unusable.append(
                FileError(path, "The folder has no YAML file.", "Check the path.").finding
            )
        for file in names:
            try:
                files.project_of(file)  # an unreadable project must not stop the whole run later
                documents[file] = files.read_objects(file) if is_folder else _read_named_file(file)
            except FileError as error:
                unusable.append(error.finding)
    bases = [path for path in dict.fromkeys(paths) if _is_base(documents.get(path, []))]
    if bases and not any(_has_base(file, objects) for file, objects in documents.items()):
        for file in bases:
            del documents[file]
            message = "The file has only settings, as a base does, so it cannot be checked alone."
            fix = "Check the stack files that extend it, or put them under config, ray:environment."
            unusable.append(FileError(file, message, fix).finding)
    return documents, unusable


def _files_in(folder: Path) -> Iterator[str]:
    for path in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        is_config = path.suffix in _SUFFIXES or path.match("Pulumi*.json")
        if is_config and path.is_file() and not is_hidden:
            yield str(path)


def _is_base(objects: list[Any]) -> bool:
    return len(objects) == 1 and "kind" not in objects[0] and bool(_BASE_KEYS & objects[0].keys())


def _has_base(file: str, objects: list[Any]) -> bool:
    environment = files.environment_of(file, dig(objects, 0))
    return bool(environment and dig(environment.value.settings, "extends"))


def _read_named_file(file: str) -> list[Any]:
    """Read a file, and raise if it is of no known kind. Otherwise a wrong path would pass."""
    objects = files.read_objects(file)
    is_settings = files.environment_of(file, dig(objects, 0)) or _is_base(objects)
    if not is_settings and not any(is_launcher(obj) or "kind" in obj for obj in objects):
        subject = "The file" if objects else "The file is empty or has no keys, so it"
        raise FileError(
            file,
            f"{subject} is not a stack file with ray:environment, a launcher YAML or a Kubernetes "
            "manifest.",
            "Check that this is the file you meant. For a Helm chart's values, check the output "
            "of `helm template`.",
        )
    return objects or [{}]  # an empty stack file has its project's settings


def _print_findings(findings: list[Finding], output_format: str, file_count: int) -> None:
    if output_format == "json":
        print(json.dumps([finding._asdict() for finding in findings], indent=2))
        return
    for finding in findings:
        if output_format == "github":
            print(_github_annotation(finding))
        else:
            print_line(*finding.spans)
    errors = sum(finding.severity == "error" for finding in findings)
    totals = f"{counted(errors, 'error')} and {counted(len(findings) - errors, 'warning')}"
    print(f"{totals} in {counted(file_count, 'file')}.", file=sys.stderr)


def _github_annotation(finding: Finding) -> str:
    """Return the workflow command that makes GitHub show a finding at its line."""

    def escape(text: object, also: str = "") -> str:
        return re.sub(f"[%\r\n{also}]", lambda match: f"%{ord(match[0]):02X}", str(text))

    fields = {"file": finding.file, "line": finding.line, "title": finding.rule}
    location = ",".join(f"{key}={escape(value, ':,')}" for key, value in fields.items() if value)
    return f"::{finding.severity} {location}::{escape(finding.message)}%0A{escape(finding.fix)}"
