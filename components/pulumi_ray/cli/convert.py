"""`pulumi-ray import`: the stack file for a launcher YAML or for manifests."""

import argparse
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from pulumi_ray import check, versions, yamlfile
from pulumi_ray.check.launcher import Launcher, is_launcher
from pulumi_ray.check.launcher_aws import REGION
from pulumi_ray.check.manifest import Surroundings, view
from pulumi_ray.check.part import Part
from pulumi_ray.cli import files
from pulumi_ray.cli.check import judge
from pulumi_ray.cli.files import Finding, Unusable
from pulumi_ray.convert.launcher import launcher_environment
from pulumi_ray.convert.manifests import manifests_environment
from pulumi_ray.convert.notes import Notes
from pulumi_ray.data import Json
from pulumi_ray.problems import SETTING, dotted, errors
from pulumi_ray.review import environment_problems, load
from pulumi_ray.spec import CONFIG_KEY
from pulumi_ray.spec.environment import EnvironmentSpec
from pulumi_ray.yamltext import to_yaml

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
    around = check.surroundings(objects, versions.DEFAULT_KUBERAY)
    before = judge(file, objects, around)
    config = _config(file, documents, around)
    header = _HEADER + (_INSTALLS if "kubernetes" in config[CONFIG_KEY] else "")
    print(header + to_yaml({"config": config}), end="")

    left = list(dict.fromkeys(_left(file, documents, config[CONFIG_KEY], before)))
    mended = [each for each in before if each.rule not in {finding.rule for finding in left}]
    for line, text in sorted(dict.fromkeys(_said(documents, mended)), key=lambda pair: pair[0]):
        print(f"{file}:{line}: {text}", file=sys.stderr)
    for finding in left:
        print(finding, file=sys.stderr)
    return files.status_of(left)


def _config(file: str, documents: list[Notes], around: Surroundings) -> Json:
    if not any(is_launcher(each.document) for each in documents):
        if not any(view(each.document, around) for each in documents):
            message = "holds no launcher YAML, Ray workload or Volcano queue."
            raise Unusable(file, message, "Check the path.")
        return {CONFIG_KEY: manifests_environment(documents, around)}
    if documents[1:]:
        raise Unusable(file, "holds other documents beside a launcher's.", "Import each alone.")
    launcher = Launcher(Part(documents[0].document))
    if not launcher.on_aws:
        line = yamlfile.line_of(launcher.root.value, ("provider", "type"))
        raise Unusable(
            file, "provider.type is not aws.", "Only AWS clusters can be imported.", line
        )
    region = launcher.root.at("provider", "region").text
    config = {"aws:region": region} if re.fullmatch(REGION, region) else {}
    # `render` writes ec2/NAME/cluster.yaml.
    return config | {CONFIG_KEY: launcher_environment(documents[0], Path(file).parent.name)}


def _said(documents: list[Notes], mended: list[Finding]) -> Iterator[tuple[int, str]]:
    """Each line that is not carried over as it was, and what became of it."""
    yield from ((each.line or 1, f"mended: {each.message} [{each.rule}]") for each in mended)
    faulty = {(each.line, each.message.partition(": ")[0]) for each in mended}
    for each in documents:
        for verb, path, text in each.notes:
            line, place = yamlfile.line_of(each.document, path), dotted(path)
            if verb != "dropped" or (line, place) not in faulty:
                yield line, f"{verb}: {place}: {text}" if place else f"{verb}: {text}"


def _left(
    file: str, documents: list[Notes], settings: Json, before: list[Finding]
) -> Iterator[Finding]:
    """What is still wrong, in the words and at the lines of `check` wherever it has said it."""
    for each in documents:
        yield from (files.located(file, each.document, problem) for problem in each.problems)
    problems = load(EnvironmentSpec, settings, environment_problems)[1]
    if any(problem.rule == SETTING for problem in errors(problems)):
        yield from before  # a refused setting is not rendered, so nothing shows what is mended
    for problem in problems:
        said = [each for each in before if each.rule == problem.rule != SETTING]
        yield from said
        if not any(each.severity in (problem.severity, "error") for each in said):
            message = f"in the stack file, {dotted(problem.path)}: {problem.message}"
            yield Finding(file, None, problem.severity, problem.rule, message, problem.fix)
    yield from (each for each in before if each.rule in _NEVER_MENDED)
