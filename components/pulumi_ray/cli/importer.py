"""`pulumi-ray import`: the stack file for a launcher YAML or for manifests."""

import argparse
import math
import re
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pulumi_ray.cli import files
from pulumi_ray.cli.check import check_file
from pulumi_ray.cli.files import FileError, Finding
from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import SETTING, dotted
from pulumi_ray.core.yaml_reader import as_written
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.formats.dialects import dialect_of
from pulumi_ray.formats.launcher import Launcher, is_launcher
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import ClusterContext, context_of_manifests, workload_or_queue
from pulumi_ray.importer.kubernetes.environment import manifests_environment
from pulumi_ray.importer.launcher.environment import launcher_environment
from pulumi_ray.importer.notes import Notes
from pulumi_ray.importer.outcomes import Outcome, misshapen, outcome
from pulumi_ray.importer.retyping import retype
from pulumi_ray.rules import check_document
from pulumi_ray.settings import CONFIG_KEY
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.aws import REGION

_HEADER = "# This deploys a new environment: what is running now is not adopted.\n"
_INSTALLS = (
    "# It installs KubeRay. If the cluster has it, add kubernetes.operator.existing: true.\n"
)
_UNFINISHED = "# It is not ready: first see to the errors that `pulumi-ray import` reported.\n"


def run(arguments: argparse.Namespace) -> int:
    file = arguments.file
    objects = files.read_objects(file)
    _refuse_infinity(file, objects)
    documents = [Notes(each) for each in objects]
    surroundings = context_of_manifests(objects, versions.DEFAULT_KUBERAY)
    found = [check_document(each, surroundings) for each in objects]
    for each in objects:
        retype(each, partial(misshapen, each, surroundings))
    config = _config(file, documents, surroundings)
    header = _HEADER + (_INSTALLS if "kubernetes" in config[CONFIG_KEY] else "")
    stack = to_yaml({"config": config})
    printed = yaml_reader.load(stack.encode(), dialect_of)
    reviewed = [each._replace(file=file) for each in check_file(files.STDIN, printed, surroundings)]

    outcomes: dict[Finding, Outcome] = {}
    for notes, problems in zip(documents, found, strict=True):
        locate = partial(files.finding_in, file, notes.document)
        unread = misshapen(notes.document, surroundings)
        outcomes |= {locate(each): outcome(each, notes, unread) for each in problems}
        outcomes |= {locate(each): "left" for each in notes.problems}
    untold = [finding for finding, end in outcomes.items() if end != "told"]
    for finding in _still_wrong(reviewed, untold):
        outcomes[finding] = "left"
    mended, left = ([f for f in outcomes if outcomes[f] == end] for end in ("gone", "left"))

    status = files.exit_status(left)
    print(header + (_UNFINISHED if status else "") + stack, end="")
    for line, text in sorted(
        dict.fromkeys(_notes_by_line(documents, mended)), key=lambda pair: pair[0]
    ):
        print(f"{file}:{line}: {text}", file=sys.stderr)
    for finding in sorted(left, key=lambda each: each.line or 0):
        print(finding, file=sys.stderr)
    return status


def _refuse_infinity(file: str, objects: list[Json]) -> None:
    for path, source, value in (each for document in objects for each in as_written(document)):
        if isinstance(value, float) and not math.isfinite(value):
            message = f"{dotted(path)}: is {source.value.text}, which Pulumi cannot read."
            raise FileError(file, message, "Write a plain number.", source.value.line)


def _config(file: str, documents: list[Notes], surroundings: ClusterContext) -> Json:
    if not any(is_launcher(each.document) for each in documents):
        if not any(workload_or_queue(each.document, surroundings) for each in documents):
            message = "holds no launcher YAML, Ray workload or Volcano queue."
            raise FileError(file, message, "Check the path.")
        return {CONFIG_KEY: manifests_environment(documents, surroundings)}
    if documents[1:]:
        raise FileError(file, "holds other documents beside a launcher's.", "Import each alone.")
    launcher = Launcher(Located(documents[0].document))
    if not launcher.on_aws:
        line = yaml_reader.line_of(launcher.root.value, ("provider", "type"))
        raise FileError(
            file, "provider.type is not aws.", "Only AWS clusters can be imported.", line
        )
    region = launcher.root.at("provider", "region").text
    config = {"aws:region": region} if re.fullmatch(REGION, region) else {}
    if not config:
        documents[0].left_out.append(("provider", "region"))
    # `render` writes ec2/NAME/cluster.yaml.
    return config | {CONFIG_KEY: launcher_environment(documents[0], Path(file).parent.name)}


def _notes_by_line(documents: list[Notes], mended: list[Finding]) -> Iterator[tuple[int, str]]:
    """Each line that is not carried over as it was, and what became of it."""
    yield from ((each.line or 1, f"mended: {each.message} [{each.rule}]") for each in mended)
    for each in documents:
        for verb, path, text in each.notes:
            line, place = yaml_reader.line_of(each.document, path), dotted(path)
            yield line, f"{verb}: {place}: {text}" if place else f"{verb}: {text}"


def _still_wrong(reviewed: list[Finding], before: list[Finding]) -> Iterator[Finding]:
    """The stack file's findings, in the original's words and lines wherever it has them too."""
    if any((each.rule, each.severity) == (SETTING, "error") for each in reviewed):
        yield from before  # a refused setting is not rendered, so nothing shows what is mended
    for finding in reviewed:
        reported = [each for each in before if each.rule == finding.rule != SETTING]
        words = finding.message.rpartition(": ")[2]
        # Where the words differ, any finding of the rule may be the one that stays.
        reported = [each for each in reported if each.message.endswith(words)] or reported
        yield from reported
        if not any(each.severity in (finding.severity, "error") for each in reported):
            yield finding._replace(line=None, message=f"in the stack file, {finding.message}")
