"""`extends`: settings that are laid over those of a base file, which may have a base too."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import Json, dig, merge
from pulumi_ray.core.errors import InputError
from pulumi_ray.core.problems import KeyPath, Problem, suggestion
from pulumi_ray.core.yaml_dialects import PULUMI
from pulumi_ray.environment.settings import EnvironmentSpec
from pulumi_ray.formats import stack
from pulumi_ray.formats.located import Located
from pulumi_ray.settings import CONFIG_KEY
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.files import local_folder
from pulumi_ray.settings.parse import nested

EXTENDS = "extends"
_ANY: Any = "something for a null to remove"


class Layer(NamedTuple):
    """Settings whose paths are relative to the top layer's folder."""

    settings: Json
    source: stack.Environment | None  # None if they come from no file that is known


class ExtendsError(InputError):
    def __init__(self, problem: Problem, place: stack.Place | None) -> None:
        super().__init__(problem.message, problem.fix)
        self.problem, self.place = problem, place


def layers_of(top: Layer) -> list[Layer]:
    """The top one first."""
    layers = [top]
    seen = {Path(top.source.file).resolve()} if top.source else set()
    while (named := layers[-1].settings.get(EXTENDS)) is not None:
        naming = layers[-1].source
        place = naming.place_of((EXTENDS,)) if naming else None
        if not isinstance(named, str) or not named.strip() or not named.isprintable():
            fix = "Name one file, such as base.yaml. That file may extend another."
            raise ExtendsError(Problem((EXTENDS,), "is not the path of a file.", fix), place)
        file = local_folder() / os.path.expanduser(named)  # noqa: PTH111, as for every other path
        source = _read(file, place)
        if file.resolve() in seen:
            message = f"leads back to {source.file}, in a circle."
            raise ExtendsError(Problem((EXTENDS,), message, "Remove one of the links."), place)
        seen.add(file.resolve())
        settings = _moved(EnvironmentSpec, source.value.settings, os.path.dirname(named))  # noqa: PTH120
        layers.append(Layer(settings, source))
    return layers


def _read(file: Path, named_at: stack.Place | None) -> stack.Environment:
    """A base holds the settings alone, or is a stack file. Either way it reads as Pulumi would."""
    shown = os.path.normpath(file)
    try:
        with file.open("rb") as stream:
            documents = yaml_reader.load(stream.read(yaml_reader.MOST_BYTES + 1), lambda _: PULUMI)
    except OSError as error:
        message = f"{shown} cannot be read: {error.strerror}."
        fix = "Write the path from the folder of the file that names it."
        raise ExtendsError(Problem((EXTENDS,), message, fix), named_at) from None
    except yaml_reader.YamlError as error:
        problem = Problem((), error.message, error.fix)
        raise ExtendsError(problem, stack.Place(shown, error.line)) from None
    document = dig(documents, 0)
    is_stack_file = isinstance(document, dict) and "config" in document
    value = stack.environment_in(document) if is_stack_file else stack.ConfigValue(document, ())
    if len(documents) != 1 or not value or value.settings is None:
        message = f"{shown} does not hold one mapping of settings."
        fix = f"Write in it what would stand under {CONFIG_KEY}, or name a stack file."
        raise ExtendsError(Problem((EXTENDS,), message, fix), named_at)
    return stack.Environment(shown, document, value)


def _moved(model: type[Spec], settings: Any, folder: str) -> Any:
    """The settings of a file in `folder`, with their local paths as seen from outside it."""

    def path(value: object) -> object:
        is_relative = isinstance(value, str) and value and value[0] != "~" and "://" not in value
        return os.path.join(folder, str(value)) if is_relative else value  # noqa: PTH118

    def moved(key: str, value: Any) -> Any:
        child, several = nested(model).get(key, (None, False))
        if child and several and isinstance(value, dict):
            return {name: _moved(child, each, folder) for name, each in value.items()}
        if child:
            return _moved(child, value, folder)
        if key == "files" and isinstance(value, dict):
            return {place: path(each) for place, each in value.items()}
        return path(value) if key in (EXTENDS, "working_dir") else value

    if not isinstance(settings, dict):
        return settings
    return {key: moved(key, value) for key, value in settings.items()}


def merged(layers: Sequence[Layer]) -> Json:
    settings = layers[-1].settings
    for layer in reversed(layers[:-1]):
        for path in _named_nulls(EnvironmentSpec, layer.settings):
            settings = merge(settings, reduce(lambda value, key: {key: value}, path[::-1], _ANY))
        settings = _over(settings, layer.settings)
    return {key: value for key, value in settings.items() if key != EXTENDS}


def _over(base: Any, top: Any) -> Any:
    """A null that has nothing to remove stays, since a raw override gives it a meaning too."""
    if not (isinstance(base, Mapping) and isinstance(top, Mapping)):
        return top
    return {
        key: _over(base.get(key), top[key]) if key in top else base[key]
        for key in sorted({*base, *top}, key=str)  # as Pulumi hands over a single file's
        if key not in top or top[key] is not None or base.get(key) is None
    }


def _named_nulls(model: type[Spec], settings: object, path: KeyPath = ()) -> Iterator[KeyPath]:
    """In a single file such a null makes a cluster or a group. Over a base it never does."""
    for key, (child, several) in nested(model).items():
        if not isinstance(value := dig(settings, key), dict):
            continue
        inner = {(key, name): each for name, each in value.items()} if several else {(key,): value}
        for steps, each in inner.items():
            place = (*path, *steps)
            yield from [place] if each is None else _named_nulls(child, each, place)


def idle_removals(layers: Sequence[Layer]) -> Iterator[Problem]:
    for index, layer in enumerate(layers[:-1], 1):
        for path in _named_nulls(EnvironmentSpec, layer.settings):
            known = Located(merged(layers[index:])).at(*path[:-1]).entries
            if path[-1] not in known:
                fix = suggestion(path[-1], known, "Remove it, or write {} to make one.")
                yield Problem(path, "is null, but the base has none to remove.", fix, "warning")


def writer_of(path: KeyPath, layers: Sequence[Layer]) -> Layer:
    """The topmost of those that go furthest along the path."""
    left = [(layer, layer.settings) for layer in layers]
    for step in path:
        further = [(each, at[step]) for each, at in left if isinstance(at, dict) and step in at]
        if not further:
            break
        left = further
        if not isinstance(left[0][1], dict):  # it replaces all that lies under it
            break
    return left[0][0]
