"""Views of KubeRay and Volcano manifests for the rules. They take data of any shape."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pulumi_ray.data import Json, dig
from pulumi_ray.problems import Path

_CLUSTER_SPEC: dict[str, Path] = {
    "RayCluster": ("spec",),
    "RayJob": ("spec", "rayClusterSpec"),
    "RayService": ("spec", "rayClusterConfig"),
}
UNLIMITED = 2**31 - 1
QUEUE_LABEL: Path = ("metadata", "labels", "volcano.sh/queue-name")


@dataclass(frozen=True)
class Part:
    """A value in a document, or the place where it would be."""

    value: Any
    path: Path = ()

    def at(self, *steps: str | int) -> "Part":
        return Part(dig(self.value, *steps), (*self.path, *steps))

    def __bool__(self) -> bool:
        return self.value is not None

    @property
    def items(self) -> list["Part"]:
        return [self.at(i) for i in range(len(self.value))] if isinstance(self.value, list) else []

    @property
    def entries(self) -> dict[str, "Part"]:
        return {key: self.at(key) for key in self.value} if isinstance(self.value, dict) else {}

    @property
    def text(self) -> str:
        if isinstance(self.value, str):
            return self.value
        return str(self.value).lower() if isinstance(self.value, int | float) else ""

    @property
    def true(self) -> bool:
        return self.text.lower() == "true"

    def number(self, default: int) -> int:
        """A whole number, quoted or not."""
        found = re.fullmatch(r"""\s*["']?(-?\d{1,20})["']?\s*""", self.text, re.ASCII)
        return int(found[1]) if found else default


@dataclass(frozen=True)
class Surroundings:
    """What is known of the Kubernetes cluster."""

    kuberay: str
    queues: Mapping[str, Part]
    volcano: bool | None = None  # None where only a manifest's own labels can tell

    @property
    def from_files(self) -> bool:
        """Whether these are someone's files, which may be only a part of what the cluster has."""
        return self.volcano is None


@dataclass(frozen=True)
class Group:
    """The head group or a worker group."""

    spec: Part
    is_head: bool = False

    @property
    def name(self) -> str:
        return "the head" if self.is_head else f"worker group {self.spec.at('groupName').text}"

    @property
    def pod(self) -> Part:
        return self.spec.at("template", "spec")

    @property
    def container(self) -> Part:
        """KubeRay takes the first container for Ray's."""
        return self.pod.at("containers", 0)

    def parameter(self, flag: str) -> Part:
        return self.spec.at("rayStartParams", flag)

    @property
    def fewest(self) -> int:
        return self.spec.at("minReplicas").number(0)

    @property
    def most(self) -> int:
        return self.spec.at("maxReplicas").number(UNLIMITED)

    @property
    def hosts(self) -> int:
        return self.spec.at("numOfHosts").number(1)


@dataclass(frozen=True)
class Workload:
    """A RayCluster, RayJob or RayService."""

    root: Part
    around: Surroundings

    @property
    def kind(self) -> str:
        return self.root.at("kind").text

    @property
    def name(self) -> str:
        return self.root.at("metadata", "name").text

    @cached_property
    def cluster(self) -> Part:
        return self.root.at(*_CLUSTER_SPEC[self.kind])

    @cached_property
    def head(self) -> Group:
        return Group(self.cluster.at("headGroupSpec"), is_head=True)

    @cached_property
    def workers(self) -> list[Group]:
        return [Group(spec) for spec in self.cluster.at("workerGroupSpecs").items]

    @property
    def autoscales(self) -> bool:
        return self.cluster.at("enableInTreeAutoscaling").true

    @cached_property
    def ray_version(self) -> str | None:
        """The version that runs: the head image's if its tag tells, else the one that is stated."""
        image, stated = self.head.container.at("image").text, self.cluster.at("rayVersion").text
        found = re.search(r"(?:^|/)rayproject/ray[\w-]*:(\d+\.\d+\.\d+)", image, re.ASCII)
        found = found or re.fullmatch(r"(\d+\.\d+(?:\.\d+)?)", stated, re.ASCII)
        return found[1] if found else None

    @property
    def queue(self) -> Part:
        return self.root.at(*QUEUE_LABEL)


@dataclass(frozen=True)
class Queue:
    """A Volcano queue."""

    root: Part
    around: Surroundings

    @property
    def name(self) -> str:
        return self.root.at("metadata", "name").text


def is_queue(document: object) -> bool:
    group = str(dig(document, "apiVersion")).partition("/")[0]
    return group == "scheduling.volcano.sh" and dig(document, "kind") == "Queue"


def view(document: Json, around: Surroundings) -> Workload | Queue | None:
    root = Part(document)
    if root.at("apiVersion").text.startswith("ray.io/") and root.at("kind").text in _CLUSTER_SPEC:
        return Workload(root, around)
    return Queue(root, around) if is_queue(document) else None


def lineage(name: str, queues: Mapping[str, Part]) -> dict[str, Part]:
    """A queue and its ancestors, nearest first, as far as they are known."""
    line: dict[str, Part] = {}
    while name in queues and name not in line:
        line[name] = queues[name]
        name = queues[name].at("spec", "parent").text
    return line


def children_of(name: str, queues: Mapping[str, Part]) -> dict[str, Part]:
    return {key: each for key, each in queues.items() if each.at("spec", "parent").text == name}
