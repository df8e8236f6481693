"""The structure of YAML text, under limits, before any value in it has a meaning."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Literal

import yaml

from pulumi_ray.core.errors import InputError

MOST_DEPTH = 100
MOST_ALIASED = 200_000  # values that aliases add to one file
_CHARACTERS_PER_VALUE = 100  # so that a long text counts as many values

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class YamlError(InputError):
    """A file that cannot be used at all."""

    def __init__(self, message: str, fix: str, line: int | None = None) -> None:
        super().__init__(message, fix)
        self.line = line


@dataclass(slots=True)
class Node:
    kind: Literal["plain", "quoted", "block", "sequence", "mapping"]
    line: int
    text: str = ""
    tag: str | None = None
    children: list["Node"] = field(default_factory=list)  # a mapping's keys and values in turn
    size: int = 1
    height: int = 0
    is_flow: bool = False  # it is in brackets or braces

    @property
    def pairs(self) -> Iterator[tuple["Node", "Node"]]:
        return zip(self.children[::2], self.children[1::2], strict=True)


def too_deep(line: int) -> YamlError:
    return YamlError(f"nesting is deeper than {MOST_DEPTH} levels.", "Flatten it.", line)


def roots(text: str) -> Iterator[Node]:
    """Each document. It is built with no recursion, so the limits apply before any harm."""
    anchors: dict[str | None, Node] = {}
    unfinished: list[tuple[Node, str | None]] = []
    aliased = 0
    for event in yaml.parse(text, _Loader):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.AliasEvent):
            node, anchor = _alias(anchors, event.anchor, line), None
            aliased += node.size
        elif isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent):
            node, anchor = _node(event, line), event.anchor
            node.is_flow |= bool(unfinished) and unfinished[-1][0].is_flow
        elif isinstance(event, yaml.CollectionEndEvent):
            node, anchor = unfinished.pop()
        else:
            continue
        if len(unfinished) + node.height > MOST_DEPTH:
            raise too_deep(line)
        if aliased > MOST_ALIASED:
            message = f"aliases expand to more than {MOST_ALIASED:,} values."
            raise YamlError(message, "Use fewer aliases inside aliases.", line)
        if isinstance(event, yaml.CollectionStartEvent):
            unfinished.append((node, anchor))
        elif unfinished:
            anchors[anchor] = node
            parent = unfinished[-1][0]
            parent.children.append(node)
            parent.size += node.size
            parent.height = max(parent.height, node.height + 1)
        else:
            anchors.clear()
            yield node


def _node(event: yaml.ScalarEvent | yaml.CollectionStartEvent, line: int) -> Node:
    if isinstance(event, yaml.CollectionStartEvent):
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        kind: Literal["mapping", "sequence"] = "mapping" if is_mapping else "sequence"
        return Node(kind, line, tag=event.tag, height=1, is_flow=bool(event.flow_style))
    size = 1 + len(event.value) // _CHARACTERS_PER_VALUE
    if event.style in ("|", ">"):
        return Node("block", line, event.value, event.tag, size=size)
    return Node("quoted" if event.style else "plain", line, event.value, event.tag, size=size)


def _alias(anchors: dict[str | None, Node], anchor: str | None, line: int) -> Node:
    if anchor not in anchors:
        message = f"the alias *{anchor} has no complete anchor before it."
        raise YamlError(message, f"Define &{anchor} earlier, or quote the text.", line)
    return replace(anchors[anchor], line=line)
