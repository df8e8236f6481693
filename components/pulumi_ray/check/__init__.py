"""Rules over cluster YAML and manifests: users' own files and what is rendered here alike."""

import importlib
import pkgutil
from collections.abc import Collection, Iterable

from pulumi_ray.check import rules
from pulumi_ray.check.registry import RULES, judge
from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import Problem, suggestion
from pulumi_ray.documents.launcher import Launcher
from pulumi_ray.documents.manifest import Manifest, QueueReference, Surroundings, Workload, view
from pulumi_ray.documents.node_ports import claimed_by
from pulumi_ray.documents.part import Part
from pulumi_ray.documents.ray_start import Start

__all__ = ["check_launcher", "check_manifest", "judge", "unknown_rules"]

for _module in pkgutil.walk_packages(rules.__path__, f"{rules.__name__}."):
    importlib.import_module(_module.name)


def check_manifest(
    document: Json, surroundings: Surroundings, ignore: Collection[str] = ()
) -> list[Problem]:
    subject = view(document, surroundings)
    subjects: list[object] = [Manifest(Part(document)), subject]
    if isinstance(subject, Workload):
        subjects += [subject.own_name, *_of_starts(group.start for group in subject.groups)]
        if surroundings.from_files:
            subjects.append(QueueReference(subject.queue, surroundings.queues, is_complete=False))
    return judge(subjects, ignore)


def check_launcher(document: Json, ignore: Collection[str] = ()) -> list[Problem]:
    launcher = Launcher(Part(document))
    return judge([launcher, *_of_starts([launcher.head_start, *launcher.worker_starts])], ignore)


def _of_starts(starts: Iterable[Start | None]) -> list[object]:
    return [subject for start in starts if start for subject in (start, claimed_by(start))]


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
