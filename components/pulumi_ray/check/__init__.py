"""Rules over cluster YAML and manifests: users' own files and what is rendered here alike."""

from collections.abc import Collection, Iterable

# Importing a module registers its rules.
from pulumi_ray.check import (  # noqa: F401
    autoscaler,
    cluster_spec,
    job_spec,
    launcher_aws,
    launcher_keys,
    launcher_start,
    pods,
    ports,
    probes,
    queues,
    serve,
    service_spec,
    starts,
    volcano,
)
from pulumi_ray.check.kinds import Manifest
from pulumi_ray.check.launcher import Launcher
from pulumi_ray.check.manifest import Surroundings, Workload, is_queue, view
from pulumi_ray.check.part import Part
from pulumi_ray.check.rules import RULES, apply
from pulumi_ray.data import Json
from pulumi_ray.problems import Problem, suggestion


def surroundings(
    documents: Iterable[Json], kuberay: str, gangs: bool | None = None
) -> Surroundings:
    found = (Part(document) for document in documents if is_queue(document))
    return Surroundings(kuberay, {each.at("metadata", "name").text: each for each in found}, gangs)


def check_manifest(
    document: Json, around: Surroundings, ignore: Collection[str] = ()
) -> list[Problem]:
    subject = view(document, around)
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
