"""Recognises a template that was given in place of the file that it makes."""

import re

from pulumi_ray.core.yaml_nodes import Node, Unreadable

_HELM = re.compile(r"\{\{-?\s*(\$?\.(Values|Release|Chart)\.|include \")")


def unrendered(line: int) -> Unreadable:
    return Unreadable(
        "this looks like a Helm template that has not been rendered.",
        "Render it first: helm template CHART | pulumi-ray check -",
        line,
    )


def refuse_template(node: Node, is_manifest: bool) -> None:
    """A chart's values may hold templates on purpose, so only a manifest is refused for text."""
    if is_manifest and node.kind != "block" and _HELM.search(node.text):
        raise unrendered(node.line)
    if node.kind == "mapping" and any(key.kind == "mapping" for key, _ in node.pairs):
        raise unrendered(node.line)  # {{ x }} parses as a mapping whose key is a mapping
    for child in node.children:
        refuse_template(child, is_manifest)
