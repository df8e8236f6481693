"""Rules over cluster YAML and manifests: users' own files and what is rendered here alike."""

from collections.abc import Collection, Iterable

from pulumi_ray.check import autoscaler, queues, volcano  # noqa: F401 (importing registers their rules)
from pulumi_ray.check.manifest import Part, Surroundings, is_queue, view
from pulumi_ray.check.rules import apply
from pulumi_ray.data import Json
from pulumi_ray.problems import Problem


def surroundings(
    documents: Iterable[Json], kuberay: str, gangs: bool | None = None
) -> Surroundings:
    found = (Part(document) for document in documents if is_queue(document))
    return Surroundings(kuberay, {each.at("metadata", "name").text: each for each in found}, gangs)


def check_manifest(
    document: Json, around: Surroundings, ignore: Collection[str] = ()
) -> list[Problem]:
    return list(apply(view(document, around), ignore))
