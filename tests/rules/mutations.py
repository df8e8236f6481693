"""Every way to break one field of a valid document."""

import copy
import os
import random
from typing import NamedTuple

import yaml

from pulumi_ray.core.data import dig
from pulumi_ray.core.problems import dotted
from tests.support import DATA

MANIFESTS = list(yaml.safe_load_all((DATA / "valid/manifests.yaml").read_text()))
_OF_EACH_TYPE = ["text", 7, 0.5, True, ["text"], {"name": "text"}]


class Mutation(NamedTuple):
    original: dict
    path: tuple
    change: str  # drop, repeat, rename, move or set
    argument: object = None

    def __str__(self):
        kind = self.original.get("kind", "")
        return f"{kind} {dotted(self.path)}: {self.change} {self.argument!r}"

    def applied(self):
        document = copy.deepcopy(self.original)
        holder, key = dig(document, *self.path[:-1]), self.path[-1]
        match self.change:
            case "drop":
                del holder[key]
            case "repeat":
                holder.append(holder[key])
            case "rename":
                holder[self.argument] = holder.pop(key)
            case "move":
                dig(document, *self.argument)[key] = holder.pop(key)
            case "set" if isinstance(self.argument, list | dict):
                holder[key] = self.argument.copy()  # Ray edits what it is given
            case "set":
                holder[key] = self.argument
        return document


def places(value, path=()):
    steps = (
        range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ()
    )
    for step in steps:
        yield (*path, step)
        yield from places(value[step], (*path, step))


def sample(every, count):
    """A seeded one. With MUTATIONS=all, it is all of them."""
    every = list(every)
    return every if os.environ.get("MUTATIONS") == "all" else random.Random(12).sample(every, count)


def mutations(document, values=None):
    """Each field is set to each of `values`, or else to other types and to values near its own."""
    for path in places(document):
        value, key = dig(document, *path), path[-1]
        yield Mutation(document, path, "drop")
        if isinstance(key, int):
            yield Mutation(document, path, "repeat")
        else:
            yield Mutation(document, path, "rename", key[:-1] + "_")
            for place in _mappings_near(document, path):
                yield Mutation(document, path, "move", place)
        yield from (Mutation(document, path, "set", other) for other in values or _others(value))


def manifest_mutations():
    """But for the fields that say where a request goes."""
    return [
        mutation
        for manifest in MANIFESTS
        for mutation in mutations(manifest)
        if mutation.path[0] not in ("apiVersion", "kind")
        and mutation.path not in (("metadata",), ("metadata", "name"))
    ]


def _others(value):
    others = [other for other in _OF_EACH_TYPE if type(other) is not type(value)]
    if isinstance(value, str):
        others += [value.swapcase(), value[:-1], f"{value} !", ""]
    elif type(value) is int:
        others += [str(value), -1, 0, value + 1, 70000]
    return [*others, None]


def _mappings_near(document, path):
    """The one above and the one before, where a slip in indentation would put a field."""
    above = [path[:end] for end in range(len(path) - 1) if type(dig(document, *path[:end])) is dict]
    holder = dig(document, *path[:-1])
    before = list(holder)[: list(holder).index(path[-1])][-1:]
    below = [(*path[:-1], key) for key in before if isinstance(holder[key], dict)]
    return [place for place in (*above[-1:], *below) if path[-1] not in dig(document, *place)]
