"""Rules over cluster YAML and manifests: users' own files and what is rendered here alike."""

import functools
import importlib
import pkgutil
from collections.abc import Collection, Iterable
from dataclasses import replace

from pulumi_ray.core import rules as registry
from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import SETTING, Problem
from pulumi_ray.core.rules import FIELD_RULES
from pulumi_ray.formats.launcher import Launcher, is_launcher, restore_placeholders
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import ClusterContext
from pulumi_ray.formats.node_ports import start_subjects
from pulumi_ray.upstream.names import Name

__all__ = ["FIELD_RULES", "check_document", "check_launcher", "check_manifest", "run_rules"]

_FOR_MANIFESTS = ("kuberay", "volcano", "manifests", "overlaps")


@functools.cache
def load_rules(skipping: tuple[str, ...] = ()) -> None:
    """Fill the registry. A launcher file is checked sooner without the folders for manifests."""
    for found in pkgutil.iter_modules(__path__):
        if found.name not in skipping:
            module = importlib.import_module(f"{__name__}.{found.name}")
            for each in pkgutil.walk_packages(
                getattr(module, "__path__", []), f"{module.__name__}."
            ):
                importlib.import_module(each.name)


def run_rules(subjects: Iterable[object], ignore: Collection[str] = ()) -> list[Problem]:
    load_rules()
    return registry.run_rules(subjects, ignore)


def name_problems(name: Name) -> list[Problem]:
    """For a name that resources are named after, so that `ignore_rules` does not apply."""
    return [replace(problem, rule=SETTING) for problem in run_rules([name])]


def check_document(document: Json, surroundings: ClusterContext) -> list[Problem]:
    if is_launcher(document):
        return check_launcher(restore_placeholders(document))
    return check_manifest(document, surroundings)


def check_manifest(
    document: Json, surroundings: ClusterContext, ignore: Collection[str] = ()
) -> list[Problem]:
    from pulumi_ray.rules.manifests import manifest_problems  # no launcher file waits for these

    load_rules()
    return [each for each in manifest_problems(document, surroundings) if each.rule not in ignore]


def check_launcher(document: Json, ignore: Collection[str] = ()) -> list[Problem]:
    launcher = Launcher(Located(document))
    load_rules(skipping=_FOR_MANIFESTS)
    starts = start_subjects([launcher.head_start, *launcher.worker_starts])
    return registry.run_rules([launcher, *starts], ignore)
