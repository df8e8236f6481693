"""Rules over cluster YAML and manifests: users' own files and what is rendered here alike."""

import functools
import importlib
import pkgutil
from collections.abc import Collection, Iterable

from pulumi_ray.check import registry, rules
from pulumi_ray.check.overlaps import FIELD_RULES, without_overlaps
from pulumi_ray.check.registry import RULES
from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import Problem, suggestion
from pulumi_ray.documents.cron import cron_job, in_template
from pulumi_ray.documents.launcher import Launcher
from pulumi_ray.documents.made import made_from
from pulumi_ray.documents.manifest import (
    Manifest,
    Queue,
    QueueReference,
    Surroundings,
    Workload,
    view,
)
from pulumi_ray.documents.node_ports import claimed_by
from pulumi_ray.documents.part import Part
from pulumi_ray.documents.ray_start import Start
from pulumi_ray.documents.resource import CustomResource, custom_resource
from pulumi_ray.documents.runtime_env import runtime_envs_of
from pulumi_ray.documents.serve import serve_config_of
from pulumi_ray.upstream.crds import OBJECTS
from pulumi_ray.upstream.kinds import GROUP, JOB

__all__ = ["FIELD_RULES", "check_launcher", "check_manifest", "judge", "unknown_rules"]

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


def check_manifest(
    document: Json, surroundings: Surroundings, ignore: Collection[str] = ()
) -> list[Problem]:
    resource = custom_resource(document, surroundings.kuberay)
    problems = judge([Manifest(Part(document))], ())
    if resource:
        problems += without_overlaps(_problems_of(resource, surroundings), resource)
    return [each for each in problems if each.rule not in ignore]


def _problems_of(resource: CustomResource, surroundings: Surroundings) -> list[Problem]:
    document = resource.root.value
    if not (cron := cron_job(document, surroundings.kuberay)):
        return judge([resource, *_subjects(view(document, surroundings), resource)], ())
    job = CustomResource(Part(cron.job), OBJECTS[GROUP, JOB.name], surroundings.kuberay)
    of_job = judge(_subjects(Workload(job.root, surroundings), job), ())
    return [*judge([resource, cron], ()), *map(in_template, of_job)]


def _subjects(subject: Workload | Queue | None, resource: CustomResource) -> list[object]:
    if not isinstance(subject, Workload):
        return [subject]
    starts = _of_starts(group.start for group in subject.groups)
    subjects = [subject, subject.own_name, *starts, *made_from(subject, resource)]
    serve = serve_config_of(subject)
    subjects += [serve, *runtime_envs_of(subject, serve)]
    if (surroundings := subject.surroundings).from_files:
        subjects.append(QueueReference(subject.queue, surroundings.queues, is_complete=False))
    return subjects


def check_launcher(document: Json, ignore: Collection[str] = ()) -> list[Problem]:
    launcher = Launcher(Part(document))
    load_rules(skipping=_FOR_MANIFESTS)
    starts = _of_starts([launcher.head_start, *launcher.worker_starts])
    return registry.judge([launcher, *starts], ignore)


def _of_starts(starts: Iterable[Start | None]) -> list[object]:
    return [subject for start in starts if start for subject in (start, claimed_by(start))]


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
