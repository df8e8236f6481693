"""The stack's own file. Only there can one see what Pulumi has changed in the configuration."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

import pulumi

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import Json, dig
from pulumi_ray.formats import stack
from pulumi_ray.settings.files import paths_relative_to


class Origin(NamedTuple):
    folder: Path  # of the file with the settings, which their paths are relative to
    source: stack.Environment | None = None


SOURCE: ContextVar[stack.Environment | None] = ContextVar("source", default=None)


@contextmanager
def configured_as(settings: Json) -> Iterator[None]:
    """For the environment that is made inside, whose settings are the stack's configuration."""
    folder, source = _origin_of(settings)
    token = SOURCE.set(source)
    try:
        with paths_relative_to(folder):
            yield
    finally:
        SOURCE.reset(token)


def _origin_of(settings: Json) -> Origin:
    """With no source if they come from elsewhere, as with `--config-file` or Pulumi ESC."""
    folder = Path()
    with suppress(OSError, yaml_reader.YamlError):
        if not (project_file := stack.project_file(folder)):
            return Origin(folder)
        project_file = Path(os.path.relpath(project_file))
        project = stack.first_document(project_file)
        folder = project_file.parent / str(dig(project, "stackConfigDir") or "")
        own_file = folder / f"Pulumi.{pulumi.get_stack()}{project_file.suffix}"
        own = stack.first_document(own_file) if own_file.exists() else None
        found = stack.environment_in(own, pulumi.get_project())
        if found and found.settings == settings:
            return Origin(folder, stack.Environment(str(own_file), own, found))
        if not found and (found := stack.environment_in(project)) and found.settings == settings:
            return Origin(project_file.parent, stack.Environment(str(project_file), project, found))
    return Origin(folder)
