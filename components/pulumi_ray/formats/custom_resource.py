"""A view of a KubeRay or Volcano object, together with the schema of its CRD."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import KeyPath, closest_match
from pulumi_ray.core.shapes import ListOf, Record, Shape, Violation, loaded, violations
from pulumi_ray.formats.located import Located, is_within
from pulumi_ray.upstream.crds import OBJECTS
from pulumi_ray.upstream.kubernetes_types import Type

TypedMapping = tuple[Type, Located]


def _instances(located: Located, shape: Shape) -> Iterator[TypedMapping]:
    match loaded(shape), located.value:
        case ListOf(item), list():
            for element in located.items:
                yield from _instances(element, item)
        case Record(fields) as record, dict(entries):
            if isinstance(record, Type):
                yield record, located
            for key, value in entries.items():
                if isinstance(value, dict | list) and key in fields:
                    yield from _instances(located.at(key), fields[key])


@dataclass(frozen=True)
class CustomResource:
    root: Located
    shape: Shape
    kuberay: str

    @cached_property
    def violations(self) -> list[Violation]:
        return list(violations(self.root.value, self.shape))

    @cached_property
    def instances(self) -> list[TypedMapping]:
        """Each mapping in the object that has a named Kubernetes type."""
        return list(_instances(self.root, self.shape))

    def instances_in(self, parent: Located) -> list[TypedMapping]:
        return [pair for pair in self.instances if is_within(pair[1].path, parent.path)]

    @cached_property
    def paths_emptied_by_typos(self) -> list[KeyPath]:
        """The empty places whose contents seem to be under a misspelt or misplaced key."""
        unknown = [violation.path for violation in self.violations if violation.kind == "unknown"]
        intended = []
        for *parent, key in unknown:
            for record, mapping in self.instances:
                is_in_line = all(a == b for a, b in zip(mapping.path, parent, strict=False))
                is_near = is_in_line and abs(len(mapping.path) - len(parent)) <= 2
                if mapping.path == tuple(parent):
                    intended.append(mapping.at(closest_match(key, record.fields) or key))
                elif is_near and key in record.fields:
                    intended.append(mapping.at(key))
        return [field.path for field in intended if not field]


def custom_resource(document: Json, kuberay: str) -> CustomResource | None:
    root = Located(document)
    shape = OBJECTS.get((root.at("apiVersion").text.partition("/")[0], root.at("kind").text))
    return CustomResource(root, shape, kuberay) if shape else None
