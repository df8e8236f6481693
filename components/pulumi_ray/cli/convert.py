"""`pulumi-ray import`: the stack file for a launcher YAML or for manifests."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from pulumi_ray.cli import files
from pulumi_ray.cli.check import judge
from pulumi_ray.cli.files import Finding, Unusable
from pulumi_ray.convert.kubernetes.environment import manifests_environment
from pulumi_ray.convert.launcher.environment import launcher_environment
from pulumi_ray.convert.notes import Notes
from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import SETTING, dotted, errors
from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.documents.launcher import Launcher, is_launcher
from pulumi_ray.documents.manifest import Surroundings, surroundings_in, view
from pulumi_ray.documents.part import Part
from pulumi_ray.review import load
from pulumi_ray.review.environment import environment_problems
from pulumi_ray.spec import CONFIG_KEY
from pulumi_ray.spec.environment import EnvironmentSpec
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.aws import REGION

_HEADER = "# This deploys a new environment: what is running now is not adopted.\n"
_INSTALLS = (
    "# It installs KubeRay. If the cluster has it, add kubernetes.operator.existing: true.\n"
)
# The stack file gets rid of these only by taking the user's word for something.
_NEVER_MENDED = ("queue-unknown", "queue-parent")


def run(arguments: argparse.Namespace) -> int:
    file = arguments.file
    objects = files.objects(file)
    documents = [Notes(each) for each in objects]
    surroundings = surroundings_in(objects, versions.DEFAULT_KUBERAY)
    found = [judge(file, [each], surroundings) for each in objects]
    config = _config(file, documents, surroundings)
    header = _HEADER + (_INSTALLS if "kubernetes" in config[CONFIG_KEY] else "")
    print(header + to_yaml({"config": config}), end="")

    before = [each for findings in found for each in findings]
    left = [
        each
        for notes, findings in zip(documents, found, strict=True)
        for each in _unconverted(file, notes, findings)
    ]
    left = list(dict.fromkeys([*left, *_still_wrong(file, config[CONFIG_KEY], before)]))
    mended = [each for each in before if each not in left]
    for line, text in sorted(
        dict.fromkeys(_notes_by_line(documents, mended)), key=lambda pair: pair[0]
    ):
        print(f"{file}:{line}: {text}", file=sys.stderr)
    for finding in left:
        print(finding, file=sys.stderr)
    return files.status_of(left)


def _config(file: str, documents: list[Notes], surroundings: Surroundings) -> Json:
    if not any(is_launcher(each.document) for each in documents):
        if not any(view(each.document, surroundings) for each in documents):
            message = "holds no launcher YAML, Ray workload or Volcano queue."
            raise Unusable(file, message, "Check the path.")
        return {CONFIG_KEY: manifests_environment(documents, surroundings)}
    if documents[1:]:
        raise Unusable(file, "holds other documents beside a launcher's.", "Import each alone.")
    launcher = Launcher(Part(documents[0].document))
    if not launcher.on_aws:
        line = yaml_reader.line_of(launcher.root.value, ("provider", "type"))
        raise Unusable(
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
    faulty = {(each.line, each.message.partition(": ")[0]) for each in mended}
    for each in documents:
        for verb, path, text in each.notes:
            line, place = yaml_reader.line_of(each.document, path), dotted(path)
            if verb != "dropped" or (line, place) not in faulty:
                yield line, f"{verb}: {place}: {text}" if place else f"{verb}: {text}"


def _unconverted(file: str, notes: Notes, before: list[Finding]) -> Iterator[Finding]:
    places = tuple(map(dotted, notes.left_out))
    yield from (f for f in before if f.rule in _NEVER_MENDED or f.message.startswith(places))
    yield from (files.located(file, notes.document, problem) for problem in notes.problems)


def _still_wrong(file: str, settings: Json, before: list[Finding]) -> Iterator[Finding]:
    """What is still wrong, in the words and at the lines of `check` wherever it has said it."""
    problems = load(EnvironmentSpec, settings, environment_problems)[1]
    if any(problem.rule == SETTING for problem in errors(problems)):
        yield from before  # a refused setting is not rendered, so nothing shows what is mended
    for problem in problems:
        reported = [each for each in before if each.rule == problem.rule != SETTING]
        # Where the words differ, any finding of the rule may be the one that stays.
        reported = [each for each in reported if each.message.endswith(problem.message)] or reported
        yield from reported
        if not any(each.severity in (problem.severity, "error") for each in reported):
            message = f"in the stack file, {dotted(problem.path)}: {problem.message}"
            yield Finding(file, None, problem.severity, problem.rule, message, problem.fix)
