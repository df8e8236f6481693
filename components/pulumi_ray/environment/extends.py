"""`extends`: settings that are merged over those of a base file, which may have a base too."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import Json, dig, merge, walk
from pulumi_ray.core.errors import InputError
from pulumi_ray.core.problems import KeyPath, Problem, suggestion
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.core.yaml_dialects import PULUMI, Misread
from pulumi_ray.environment.settings import EnvironmentSpec
from pulumi_ray.formats import stack
from pulumi_ray.formats.located import Located
from pulumi_ray.settings import CONFIG_KEY
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.files import local_folder
from pulumi_ray.settings.parse import nested

EXTENDS = "extends"
_REMOVABLE: Any = "something for a null to remove"


class Layer(NamedTuple):
    """Settings whose paths are relative to the top layer's folder."""

    settings: Json
    source: stack.Environment | None  # None if they come from no file that is known


class ExtendsError(InputError):
    def __init__(self, problem: Problem, place: stack.Place | None) -> None:
        super().__init__(problem.message, problem.fix)
        self.problem, self.place = problem, place


def load_layers(top: Layer) -> list[Layer]:
    """Returns the top layer, followed by each base that it extends."""
    layers = [top]
    seen = {Path(top.source.file).resolve()} if top.source else set()
    while (named := layers[-1].settings.get(EXTENDS)) is not None:
        referrer = layers[-1].source
        place = referrer.place_of((EXTENDS,)) if referrer else None
        if not isinstance(named, str) or not named.strip() or not named.isprintable():
            fix = "Name one file, such as base.yaml. That file may extend another."
            raise ExtendsError(error((EXTENDS,), "extends is not the path of a file.", fix), place)
        file = local_folder() / os.path.expanduser(named)  # noqa: PTH111, as for every other path
        source = _read_base(file, place)
        if file.resolve() in seen:
            message = f"extends leads back to {source.file}, in a circle."
            raise ExtendsError(error((EXTENDS,), message, "Remove one of the links."), place)
        seen.add(file.resolve())
        settings = _rebase_paths(EnvironmentSpec, source.value.settings, os.path.dirname(named))  # noqa: PTH120
        layers.append(Layer(settings, source))
    return layers


def _read_base(file: Path, named_at: stack.Place | None) -> stack.Environment:
    """Reads a base as Pulumi would. It holds the settings alone, or is a stack file."""
    shown = os.path.normpath(file)
    try:
        with file.open("rb") as stream:
            documents = yaml_reader.load(stream.read(yaml_reader.MOST_BYTES + 1), lambda _: PULUMI)
    except OSError as failure:
        message = f"{shown} cannot be read: {failure.strerror}."
        fix = "Write the path from the folder of the file that names it."
        raise ExtendsError(error((EXTENDS,), message, fix), named_at) from None
    except yaml_reader.YamlError as failure:
        problem = error((), failure.message, failure.fix)
        raise ExtendsError(problem, stack.Place(shown, failure.line)) from None
    document = dig(documents, 0)
    is_stack_file = isinstance(document, dict) and "config" in document
    value = stack.environment_in(document) if is_stack_file else stack.ConfigValue(document, ())
    if len(documents) != 1 or not value or value.settings is None:
        message = f"{shown} does not hold one mapping of settings."
        fix = f"Write in it what would go under {CONFIG_KEY}, or name a stack file."
        raise ExtendsError(error((EXTENDS,), message, fix), named_at)
    source = stack.Environment(shown, document, value)
    for path, item in walk(value.settings):
        if isinstance(item, Misread) or (path and isinstance(path[-1], Misread)):
            message = "In a stack file Pulumi would change this date or key, so it is ambiguous."
            raise ExtendsError(error(path, message, "Put it in quotes."), source.place_of(path))
    return source


def _rebase_paths(model: type[Spec], settings: Any, folder: str) -> Any:
    """Prefixes `folder` to the relative paths in the settings of a file in that folder."""

    def path(value: object) -> object:
        is_relative = isinstance(value, str) and value and value[0] != "~" and "://" not in value
        return os.path.join(folder, str(value)) if is_relative else value  # noqa: PTH118

    def rebase(key: str, value: Any) -> Any:
        child, several = nested(model).get(key, (None, False))
        if child and several and isinstance(value, dict):
            return {name: _rebase_paths(child, item, folder) for name, item in value.items()}
        if child:
            return _rebase_paths(child, value, folder)
        if key == "files" and isinstance(value, dict):
            return {place: path(local) for place, local in value.items()}
        return path(value) if key in (EXTENDS, "working_dir") else value

    if not isinstance(settings, dict):
        return settings
    return {key: rebase(key, value) for key, value in settings.items()}


def merge_layers(layers: Sequence[Layer]) -> Json:
    settings = layers[-1].settings
    for layer in reversed(layers[:-1]):
        for path in _named_nulls(EnvironmentSpec, layer.settings):
            settings = merge(
                settings, reduce(lambda value, key: {key: value}, path[::-1], _REMOVABLE)
            )
        settings = _overlay(settings, layer.settings)
    return {key: value for key, value in settings.items() if key != EXTENDS}


def _overlay(base: Any, top: Any) -> Any:
    """A null that has nothing to remove stays, since a raw override gives it a meaning too."""
    if not (isinstance(base, Mapping) and isinstance(top, Mapping)):
        return top
    return {
        key: _overlay(base.get(key), top[key]) if key in top else base[key]
        for key in sorted({*base, *top}, key=str)  # as Pulumi hands over a single file's
        if key not in top or top[key] is not None or base.get(key) is None
    }


def _named_nulls(model: type[Spec], settings: object, path: KeyPath = ()) -> Iterator[KeyPath]:
    """Yields the paths of the clusters, groups and the like that are null.

    In a single file such a null creates one with its defaults. Over a base it never does.
    """
    for key, (child, several) in nested(model).items():
        if not isinstance(value := dig(settings, key), dict):
            continue
        if not several:
            yield from _named_nulls(child, value, (*path, key))
            continue
        for name, item in value.items():
            if item is None:
                yield (*path, key, name)
            yield from _named_nulls(child, item, (*path, key, name))


@rule("null-removes-nothing")
def null_removes_nothing(layers: Sequence[Layer]) -> Iterator[Problem]:
    """In a file with `extends`, a null cluster, group or queue names one that the base has."""
    for index, layer in enumerate(layers[:-1], 1):
        for path in _named_nulls(EnvironmentSpec, layer.settings):
            known = Located(merge_layers(layers[index:])).at(*path[:-1]).entries
            if path[-1] not in known:
                fix = suggestion(path[-1], known, "Remove it, or write {} to create one.")
                yield warning(path, f"{path[-1]} is null, but the base has none to remove.", fix)


def layer_that_set(path: KeyPath, layers: Sequence[Layer]) -> Layer:
    """Returns the layer that set the value at `path`, or else the nearest value around it."""
    candidates = [(layer, layer.settings) for layer in layers]
    for step in path:
        deeper = [
            (layer, value[step])
            for layer, value in candidates
            if isinstance(value, dict) and step in value
        ]
        if not deeper:
            break
        candidates = deeper
        if not isinstance(candidates[0][1], dict):  # it replaces the values of the layers below
            break
    return candidates[0][0]
