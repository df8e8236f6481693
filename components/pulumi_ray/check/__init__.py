"""Rules over cluster YAML and manifests: users' own files and what is rendered here alike."""

import functools
import importlib
import pkgutil
from collections.abc import Collection, Iterable

from pulumi_ray.check import registry, rules
from pulumi_ray.check.registry import FIELD_RULES, RULES
from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import Problem, suggestion
from pulumi_ray.documents.launcher import Launcher, is_launcher
from pulumi_ray.documents.manifest import Surroundings
from pulumi_ray.documents.node_ports import start_subjects
from pulumi_ray.documents.part import Part
from pulumi_ray.documents.rendered import read_placeholders

__all__ = [
    "FIELD_RULES",
    "check_document",
    "check_launcher",
    "check_manifest",
    "judge",
    "unknown_rules",
]

_FOR_MANIFESTS = ("kuberay", "volcano")


@functools.cache
def load_rules(skipping: tuple[str, ...] = ()) -> None:
    """Fill the registry. A launcher file is checked sooner without the folders for manifests."""
    for found in pkgutil.iter_modules(rules.__path__):
        if found.name not in skipping:
            module = importlib.import_module(f"{rules.__name__}.{found.name}")
            for each in pkgutil.walk_packages(
                getattr(module, "__path__", []), f"{module.__name__}."
            ):
                importlib.import_module(each.name)


def judge(subjects: Iterable[object], ignore: Collection[str]) -> list[Problem]:
    load_rules()
    return registry.judge(subjects, ignore)


def check_document(document: Json, surroundings: Surroundings) -> list[Problem]:
    if is_launcher(document):
        return check_launcher(read_placeholders(document))
    return check_manifest(document, surroundings)


def check_manifest(
    document: Json, surroundings: Surroundings, ignore: Collection[str] = ()
) -> list[Problem]:
    from pulumi_ray.check.manifests import manifest_problems  # no launcher file waits for these

    load_rules()
    return [each for each in manifest_problems(document, surroundings) if each.rule not in ignore]


def check_launcher(document: Json, ignore: Collection[str] = ()) -> list[Problem]:
    launcher = Launcher(Part(document))
    load_rules(skipping=_FOR_MANIFESTS)
    starts = start_subjects([launcher.head_start, *launcher.worker_starts])
    return registry.judge([launcher, *starts], ignore)


def unknown_rules(names: Iterable[str]) -> list[Problem]:
    if names := list(names):
        load_rules()
    known = {rule.name for rule in RULES}
    return [
        Problem(
            ("ignore_rules",),
            f"{name} is no rule that can be switched off.",
            suggestion(name, known, "Use the name in a finding's brackets."),
        )
        for name in names
        if name not in known
    ]
