"""Findings that the rules for KubeRay's own validation share."""

from collections.abc import Iterator

from pulumi_ray.core import yaml_reader
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, warning
from pulumi_ray.formats.located import Located


def refused(part: Located, when: str, fix: str = "Remove it.") -> Iterator[Problem]:
    """An error for a field, if it is there, that the operator's validation turns down."""
    if part and part.value != "":  # to Go, empty text is a field that was left out
        yield error(part.path, f"KubeRay refuses this {when}, and starts nothing.", fix)


def embedded_mapping(part: Located) -> Iterator[Problem]:
    """An error for a field whose text should be a YAML mapping, and is not."""
    try:
        if not isinstance(part.parsed().value, dict | None):
            yield error(part.path, "is not a YAML mapping.", "Write it as `key: value` lines.")
    except yaml_reader.YamlError as fault:
        report = warning if isinstance(fault, yaml_reader.DuplicateKeyError) else error
        yield report(part.path, f"On line {fault.line} of this text: {fault.message}", fault.fix)
