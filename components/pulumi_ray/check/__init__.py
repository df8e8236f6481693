"""Rules over cluster YAML and manifests: users' own files and what is rendered here alike."""

import importlib
import pkgutil
from collections.abc import Collection, Iterable

from pulumi_ray.check import rules
from pulumi_ray.check.registry import RULES, apply
from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import Problem, suggestion
from pulumi_ray.documents.launcher import Launcher
from pulumi_ray.documents.manifest import Manifest, Surroundings, Workload, view
from pulumi_ray.documents.part import Part

for _module in pkgutil.walk_packages(rules.__path__, f"{rules.__name__}."):
    importlib.import_module(_module.name)


def check_manifest(
    document: Json, surroundings: Surroundings, ignore: Collection[str] = ()
) -> list[Problem]:
    subject = view(document, surroundings)
    groups = subject.groups if isinstance(subject, Workload) else []
    return apply([Manifest(Part(document)), subject, *(group.start for group in groups)], ignore)


def check_launcher(document: Json, ignore: Collection[str] = ()) -> list[Problem]:
    launcher = Launcher(Part(document))
    return apply([launcher, launcher.head_start, *launcher.worker_starts], ignore)


def unknown_rules(names: Iterable[str]) -> list[Problem]:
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
