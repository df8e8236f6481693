"""The environment in a stack file or a project file, as Pulumi hands it to the program."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import Json, dig, json_object
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.core.yaml_reader import line_of
from pulumi_ray.formats.dialects import dialect_of, is_project

_NAMESPACE = "ray"
_SCHEMA_KEYS = {"type", "description", "secret", "items"}
_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class ConfigValue:
    """A value under `config`."""

    raw: Any
    path: KeyPath
    duplicate_keys: tuple[str, ...] = ()  # other spellings of its key, which the file has too

    @property
    def settings(self) -> Json | None:
        """The mapping that the program gets. Pulumi sorts its keys, unless it is JSON text."""
        if isinstance(self.raw, str):
            return json_object(self.raw)
        return _sorted(self.raw) if isinstance(self.raw, dict) else None


class Place(NamedTuple):
    file: str
    line: int | None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class Environment(NamedTuple):
    """An environment, and the file and the document that it is written in."""

    file: str
    document: object
    value: ConfigValue

    def place_of(self, setting: KeyPath) -> Place:
        return Place(self.file, line_of(self.document, (*self.value.path, *setting)))


def _sorted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return [_sorted(item) for item in value] if isinstance(value, list) else value


def config_value(
    document: object, namespace: str, name: str, project: object
) -> ConfigValue | None:
    """Returns a key's value under its last spelling. A key may leave out its project's name."""
    spellings = {f"{namespace}:{name}", f"{namespace}:config:{name}"}
    if project == namespace:
        spellings.add(name)
    config = dig(document, "config")
    keys = [key for key in config if key in spellings] if isinstance(config, dict) else []
    if not keys:
        return None
    value = ConfigValue(dig(config, keys[-1]), ("config", keys[-1]), tuple(keys[:-1]))
    return _project_value(value) if isinstance(document, dict) and is_project(document) else value


def _project_value(key: ConfigValue) -> ConfigValue | None:
    """In a project file, a mapping describes the key, and may hold a value for it."""
    if not isinstance(key.raw, dict):
        return key
    for field in ("default", "value"):
        if field in key.raw:
            return ConfigValue(key.raw[field], (*key.path, field), key.duplicate_keys)
    return None if key.raw.keys() <= _SCHEMA_KEYS else ConfigValue(None, key.path)


def environment_in(document: object, project: object = None) -> ConfigValue | None:
    """Returns `ray:environment`. `project` is the project's name, where that is known."""
    project = dig(document, "name") or project
    if value := config_value(document, _NAMESPACE, "environment", project):
        return value
    # Many projects have a key `environment` of their own, which is seldom a mapping.
    guess = None if project else config_value(document, _NAMESPACE, "environment", _NAMESPACE)
    return guess if guess and guess.settings is not None else None


def is_stack_file(file: Path) -> bool:
    return bool(re.fullmatch(r"Pulumi\..+", file.stem)) and file.suffix in _SUFFIXES


def project_file(folder: Path) -> Path | None:
    """Returns the nearest Pulumi.yaml, in this folder or above it."""
    folder = folder.absolute()
    parents = (folder, *folder.parents)
    files = (parent / f"Pulumi{suffix}" for parent in parents for suffix in _SUFFIXES)
    return next(filter(Path.is_file, files), None)


def first_document(file: Path) -> object:
    return dig(yaml_reader.load(file.read_bytes(), dialect_of), 0)


def program_folder(within: Path) -> Path:
    """Returns where Pulumi runs the program and its providers, for a folder in a project."""
    if not (project := project_file(within)):
        return within
    main = project.parent / str(dig(first_document(project), "main") or "")
    return main if main.is_dir() else main.parent
