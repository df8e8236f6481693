"""The stack's own file. Only there can one see what Pulumi has changed in the configuration."""

from contextlib import suppress
from pathlib import Path

import pulumi

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.data import Json, dig
from pulumi_ray.documents import stack
from pulumi_ray.documents.dialects import dialect_of


def source_of(settings: Json) -> stack.Configured | None:
    """None if they come from elsewhere, as they do with `--config-file` or Pulumi ESC."""
    with suppress(OSError, yaml_reader.Unreadable):
        if not (project_file := stack.project_file(Path())):
            return None
        project = _first_document(project_file)
        folder = project_file.parent / str(dig(project, "stackConfigDir") or "")
        own = _first_document(folder / f"Pulumi.{pulumi.get_stack()}{project_file.suffix}")
        found = stack.environment_in(own, pulumi.get_project()) or stack.environment_in(project)
        if found and found.settings == settings:
            return found
    return None


def _first_document(file: Path) -> object:
    return dig(yaml_reader.load(file.read_bytes(), dialect_of), 0)
