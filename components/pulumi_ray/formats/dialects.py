"""Tells which program reads a document, and so what its unquoted values mean."""

from collections.abc import Collection

from pulumi_ray.core.yaml_dialects import AS_TYPED, KUBERNETES, PULUMI, RAY, Dialect
from pulumi_ray.formats.launcher import is_launcher


def dialect_of(keys: Collection[str]) -> Dialect:
    if is_launcher(dict.fromkeys(keys)):
        return RAY
    if "kind" in keys or "apiVersion" in keys:
        return KUBERNETES
    return PULUMI if "config" in keys or is_project(keys) else AS_TYPED


def is_project(keys: Collection[str]) -> bool:
    """Whether a document with these keys is a Pulumi.yaml."""
    return "name" in keys and "runtime" in keys
