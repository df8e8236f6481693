"""One of KubeRay's or Volcano's objects, seen through the shape of its CRD."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import KeyPath, closest_match
from pulumi_ray.core.shapes import ListOf, Misfit, Record, Shape, loaded, misfits
from pulumi_ray.formats.located import Located, is_within
from pulumi_ray.upstream import kinds
from pulumi_ray.upstream.crd_versions import ALPHA_VERSION
from pulumi_ray.upstream.crds import OBJECTS
from pulumi_ray.upstream.kubernetes_types import Type

TypedMapping = tuple[Type, Located]


def _instances(part: Located, shape: Shape) -> Iterator[TypedMapping]:
    match loaded(shape), part.value:
        case ListOf(item), list():
            for each in part.items:
                yield from _instances(each, item)
        case Record(fields) as record, dict(entries):
            if isinstance(record, Type):
                yield record, part
            for key, value in entries.items():
                if isinstance(value, dict | list) and key in fields:
                    yield from _instances(part.at(key), fields[key])


@dataclass(frozen=True)
class CustomResource:
    root: Located
    shape: Shape
    kuberay: str

    @cached_property
    def misfits(self) -> list[Misfit]:
        return list(misfits(self.root.value, self.shape))

    @cached_property
    def instances(self) -> list[TypedMapping]:
        """Each mapping in it that is of a named type."""
        return list(_instances(self.root, self.shape))

    def instances_in(self, part: Located) -> list[TypedMapping]:
        return [each for each in self.instances if is_within(each[1].path, part.path)]

    @cached_property
    def paths_emptied_by_typos(self) -> list[KeyPath]:
        """The empty places whose contents seem to be under a misspelt or misplaced key."""
        unknown = [each.path for each in self.misfits if each.kind == "unknown"]
        places = []
        for *holder, key in unknown:
            for record, part in self.instances:
                distance = abs(len(part.path) - len(holder))
                if part.path == tuple(holder):
                    places.append(part.at(closest_match(key, record.fields) or key))
                elif distance <= 2 and all(a == b for a, b in zip(part.path, holder, strict=False)):
                    places += [part.at(key)] if key in record.fields else []
        return [each.path for each in places if not each]

    @property
    def is_alpha(self) -> bool:
        return self.root.at("apiVersion").text == f"{kinds.GROUP}/{ALPHA_VERSION}"


def custom_resource(document: Json, kuberay: str) -> CustomResource | None:
    root = Located(document)
    shape = OBJECTS.get((root.at("apiVersion").text.partition("/")[0], root.at("kind").text))
    return CustomResource(root, shape, kuberay) if shape else None
