"""Finds the stack's own file, which alone shows what Pulumi has changed in the configuration."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import pulumi

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.yaml_dialects import Misread
from pulumi_ray.formats import stack
from pulumi_ray.settings.files import paths_relative_to

SOURCE: ContextVar[stack.Environment | None] = ContextVar("source", default=None)


@contextmanager
def configured_as(settings: Json) -> Iterator[None]:
    """Tells the environment that is declared inside which file its settings come from."""
    folder, source = _origin_of(settings)
    token = SOURCE.set(source)
    try:
        with paths_relative_to(folder):
            yield
    finally:
        SOURCE.reset(token)


def _origin_of(settings: Json) -> tuple[Path, stack.Environment | None]:
    """Returns the settings' folder, and their file unless they come from `--config-file` or ESC."""
    folder = Path()
    with suppress(OSError, yaml_reader.YamlError):
        if not (project_file := stack.project_file(folder)):
            return folder, None
        project_file = Path(os.path.relpath(project_file))
        project = stack.first_document(project_file)
        folder = project_file.parent / str(dig(project, "stackConfigDir") or "")
        file = folder / f"Pulumi.{pulumi.get_stack()}{project_file.suffix}"
        document = stack.first_document(file) if file.exists() else None
        if not (value := stack.environment_in(document, pulumi.get_project())):
            file, document, value = project_file, project, stack.environment_in(project)
        if value and _matches(value.settings, settings):
            return file.parent, stack.Environment(str(file), document, value)
    return folder, None


def _matches(written: object, received: object) -> bool:
    """Whether a file's value is the one that Pulumi passed, but for text that Pulumi misreads."""
    if isinstance(written, dict) and isinstance(received, dict):
        keys = [key for key in written if not isinstance(key, Misread)]
        return len(written) == len(received) and all(
            key in received and _matches(written[key], received[key]) for key in keys
        )
    if isinstance(written, list) and isinstance(received, list):
        return len(written) == len(received) and all(map(_matches, written, received))
    return isinstance(written, Misread) or written == received
