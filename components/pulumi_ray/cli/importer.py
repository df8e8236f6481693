"""`pulumi-ray import`: prints the stack file for a launcher YAML or for manifests."""

import argparse
import math
import re
import sys
from collections.abc import Iterator

from pulumi_ray.cli import files
from pulumi_ray.cli.check import check_file
from pulumi_ray.cli.files import FileError, Finding
from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import dotted
from pulumi_ray.core.yaml_reader import as_written
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.environment.load import NOT_READY
from pulumi_ray.formats.cluster_context import ClusterContext, context_of_manifests
from pulumi_ray.formats.dialects import dialect_of
from pulumi_ray.formats.launcher import Launcher, is_launcher
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import workload_or_queue
from pulumi_ray.importer.kubernetes.environment import convert_manifests
from pulumi_ray.importer.launcher.environment import convert_launcher
from pulumi_ray.importer.notes import Notes, conversion_errors
from pulumi_ray.importer.unreadable import unreadable_values
from pulumi_ray.kubernetes import labels
from pulumi_ray.settings import CONFIG_KEY
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.aws import REGION

_NOT_ADOPTED = "# This deploys a new environment: what is running now is not adopted.\n"
_INSTALLS_KUBERAY = (
    "# It installs KubeRay. If the cluster has it, add kubernetes.operator.existing: true.\n"
)
_HAS_ERRORS = "# It is not ready until `pulumi-ray check` passes. That lists what is left to do.\n"


def run(arguments: argparse.Namespace) -> int:
    file = arguments.file
    objects = files.read_objects(file)
    context = context_of_manifests(objects, versions.DEFAULT_KUBERAY)
    for document in objects:
        _refuse_rendered(file, document)
        _refuse_infinity(file, document)
    documents = [Notes(document) for document in objects]
    config = _convert(file, documents, context)

    in_original = sorted(dict.fromkeys(_lost_values(file, documents, context)), key=Finding.order)
    stack_file = yaml_reader.load(to_yaml({"config": config}).encode(), dialect_of)
    in_result = [
        finding._replace(file="the stack file", line=None)
        for finding in check_file(files.STDIN, stack_file, context)
    ]
    status = files.exit_status([*in_original, *in_result])

    header = _NOT_ADOPTED
    if "kubernetes" in config[CONFIG_KEY]:
        header += _INSTALLS_KUBERAY
    if status:
        header += _HAS_ERRORS
    # `check` finds the result's own errors again, but it cannot know what the original had.
    if points := [f"{lost.message} {lost.fix}" for lost in in_original if lost.severity == "error"]:
        config[CONFIG_KEY] = {NOT_READY: list(dict.fromkeys(points))} | config[CONFIG_KEY]
    print(header + to_yaml({"config": config}), end="")
    for line, text in sorted(dict.fromkeys(_note_lines(documents)), key=lambda note: note[0]):
        print(f"{file}:{line}: {text}", file=sys.stderr)
    for finding in (*in_original, *in_result):
        print(finding, file=sys.stderr)
    return status


def _refuse_rendered(file: str, document: Json) -> None:
    root = Located(document)
    if Launcher(root).is_rendered_by_us or root.at("metadata", "labels", labels.WORKLOAD):
        message = "This was rendered from a stack file, and does not hold all of its settings."
        raise FileError(file, message, "Copy that stack file instead of importing its output.")


def _refuse_infinity(file: str, document: Json) -> None:
    for path, source, value in as_written(document):
        if isinstance(value, float) and not math.isfinite(value):
            message = f"{dotted(path)}: The value is {source.value.text}, which Pulumi cannot read."
            raise FileError(file, message, "Write a plain number.", source.value.line)


def _convert(file: str, documents: list[Notes], context: ClusterContext) -> Json:
    """Returns the stack file's `config`."""
    if not any(is_launcher(notes.document) for notes in documents):
        if not any(workload_or_queue(notes.document, context) for notes in documents):
            message = "The file holds no launcher YAML, Ray workload or Volcano queue."
            fix = "Check the path. For a Helm chart's values, import the output of `helm template`."
            raise FileError(file, message, fix)
        return {CONFIG_KEY: convert_manifests(documents, context)}
    notes, *others = documents
    if others:
        message = "The file holds other documents beside a launcher YAML."
        raise FileError(file, message, "Import each from a file of its own.")
    launcher = Launcher(Located(notes.document))
    if not launcher.on_aws:
        line = yaml_reader.line_of(notes.document, ("provider", "type"))
        fix = "Only AWS clusters can be imported."
        raise FileError(file, "provider.type is not aws.", fix, line)
    region = launcher.root.at("provider", "region")
    config = {CONFIG_KEY: convert_launcher(notes)}
    if re.fullmatch(REGION, region.text):
        return {"aws:region": region.text} | config
    message = f"{region.text!r} is not a region, so the stack file has none."
    notes.error(region.path, message, "Set aws:region in the stack file, such as eu-west-1.")
    return config


def _lost_values(file: str, documents: list[Notes], context: ClusterContext) -> Iterator[Finding]:
    for notes in documents:
        for problem in (*unreadable_values(notes.document, context), *conversion_errors(notes)):
            yield files.finding_in(file, notes.document, problem)


def _note_lines(documents: list[Notes]) -> Iterator[tuple[int, str]]:
    """Yields each note as text, with its line in the original."""
    for notes in documents:
        for verb, path, text in notes.notes:
            place = f"{dotted(path)}: " if path else ""
            yield yaml_reader.line_of(notes.document, path), f"{verb}: {place}{text}"
