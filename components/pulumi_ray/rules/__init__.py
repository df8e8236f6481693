"""The rules for launcher files, manifests and settings, whether a user or a component wrote them.

A rule needs no registration: a folder's modules are imported when their subject is first checked.
"""

import functools
import importlib
import pkgutil
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from pulumi_ray.core import rules
from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import SETTING, Problem
from pulumi_ray.core.rules import FIELD_RULES
from pulumi_ray.formats.cluster_context import ClusterContext
from pulumi_ray.formats.launcher import Launcher, is_launcher, restore_placeholders
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.node_ports import start_subjects

if TYPE_CHECKING:
    from pulumi_ray.upstream.names import Name

__all__ = ["FIELD_RULES", "check_document", "check_launcher", "check_manifest", "run_rules"]


def run_rules(subjects: Iterable[object]) -> list[Problem]:
    """Validates parts of a component's settings."""
    _import_modules(__name__)
    return rules.run_rules(subjects)


def check_document(document: Json, context: ClusterContext) -> list[Problem]:
    if is_launcher(document):
        return check_launcher(restore_placeholders(document))
    return check_manifest(document, context)


def check_launcher(document: Json) -> list[Problem]:
    importlib.import_module(f"{__name__}.ray_start")
    _import_modules(f"{__name__}.launcher")
    launcher = Launcher(Located(document))
    starts = start_subjects([launcher.head_start, *launcher.worker_starts])
    return rules.run_rules([launcher, *starts])


def check_manifest(document: Json, context: ClusterContext) -> list[Problem]:
    from pulumi_ray.rules import manifests

    _import_modules(__name__)
    _import_modules(manifests.__name__)
    return manifests.manifest_problems(document, context)


def name_problems(name: "Name") -> list[Problem]:
    """Validates a name that resources are named after. `ignore_rules` does not apply to it."""
    return [replace(problem, rule=SETTING) for problem in run_rules([name])]


@functools.cache
def _import_modules(package: str) -> None:
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        if not module.ispkg:
            importlib.import_module(f"{package}.{module.name}")
