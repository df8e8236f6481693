"""Reads YAML as the program that it is meant for does, and records where each value was written.

The text is first parsed into nodes, under limits on size, depth and aliases. A `Dialect` then gives
each unquoted scalar its value.
"""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeVar

import yaml
from yaml.reader import Reader, ReaderError

from pulumi_ray.core import templates
from pulumi_ray.core.errors import YamlError
from pulumi_ray.core.problems import KeyPath
from pulumi_ray.core.yaml_dialects import AS_TYPED, TAG, Dialect

__all__ = [
    "MOST_BYTES",
    "DuplicateKeyError",
    "YamlError",
    "as_written",
    "line_of",
    "load",
    "load_text",
    "safe_load",
]

T = TypeVar("T")

MOST_BYTES = 16 * 2**20
MOST_DEPTH = 100
MOST_ALIASED = 200_000  # values that aliases add to one file
_CHARACTERS_PER_VALUE = 100  # so that a long text counts as many values

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAGGED_TYPES: dict[str, tuple[type, ...]] = {
    f"{TAG}null": (type(None),),
    f"{TAG}bool": (bool,),
    f"{TAG}int": (int,),
    f"{TAG}float": (int, float),
    f"{TAG}timestamp": (str,),
}


class DuplicateKeyError(YamlError):
    """A mapping has one key twice. Ray and Kubernetes read such a file and drop the first value."""


@dataclass(slots=True)
class Node:
    kind: Literal["plain", "quoted", "block", "sequence", "mapping"]
    line: int
    text: str = ""
    tag: str | None = None
    children: list["Node"] = field(default_factory=list)  # a mapping's keys and values in turn
    size: int = 1
    height: int = 0
    is_flow: bool = False  # whether it is in brackets or braces

    @property
    def pairs(self) -> Iterator[tuple["Node", "Node"]]:
        return zip(self.children[::2], self.children[1::2], strict=True)


class Source(NamedTuple):
    """How an entry of a mapping, or an item of a list, was written."""

    key: Node | None
    value: Node


class _Mapping(dict[str, Any]):
    sources: dict[Any, Source]


class _Sequence(list[Any]):
    sources: dict[Any, Source]


def load(content: bytes, dialect_of: Callable[[Collection[str]], Dialect]) -> list[Any]:
    """Returns a file's documents, without the empty ones. Top-level keys choose each dialect."""
    documents = []
    text = _decode(content)
    lines = text.splitlines()
    for root in _parse(text):
        keys = _top_level_keys(root)
        _refuse_template(root, lines, is_manifest="apiVersion" in keys)
        documents.append(_construct(root, dialect_of(keys)))
    return [document for document in documents if document is not None]


def load_text(text: str, dialect: Dialect) -> Any:
    """Returns the first document of YAML that is held in a string, where its readers stop too."""
    for root in _parse(_decode(text.encode(errors="replace"))):
        _refuse_template(root, text.splitlines(), is_manifest=False)
        return _construct(root, dialect)
    return None


def safe_load(text: str) -> Any:
    """Returns what PyYAML reads, dates and duplicate keys included, but under our limits."""
    list(_parse(_decode(text.encode(errors="replace"))))
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        raise YamlError("This is not valid YAML.", "Fix the syntax.") from None


def line_of(document: object, path: KeyPath) -> int:
    """Returns the line of the value at a path, or of its nearest ancestor that is in the file."""
    line = min(map(_first_line, getattr(document, "sources", {}).values()), default=1)
    for step in path:
        if not isinstance(document, _Mapping | _Sequence) or step not in document.sources:
            break
        line, document = _first_line(document.sources[step]), document[step]  # type: ignore[index]
    return line


def _first_line(source: Source) -> int:
    return (source.key or source.value).line


def as_written(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Source, Any]]:
    """Yields the path, the source and the value of everything inside a value from a file."""
    for step, source in getattr(value, "sources", {}).items():
        yield (*path, step), source, value[step]
        yield from as_written(value[step], (*path, step))


def _decode(content: bytes) -> str:
    """PyYAML's reader takes UTF-8, and UTF-16 with a byte order mark, as YAML specifies."""
    if len(content) > MOST_BYTES:
        raise YamlError(f"The YAML is larger than {MOST_BYTES >> 20} MiB.", "Split it.", 1)
    try:
        text: str = Reader(content).prefix(len(content))
    except ReaderError as error:
        if error.encoding != "unicode":
            line = content.count(b"\n", 0, error.position) + 1
            raise YamlError("This is not UTF-8 text.", "Save the file as UTF-8.", line) from None
        raise YamlError(
            f"This is not YAML text, because it has the character U+{error.character:04X}.",
            "Remove that control character, or save the file as UTF-8.",
            content.partition(chr(error.character).encode())[0].count(b"\n") + 1,
        ) from None
    return text.removeprefix("\ufeff").removesuffix("\0")


def _parse(text: str) -> Iterator[Node]:
    """Yields each document's root. Nothing recurses, so the limits apply before any harm."""
    anchors: dict[str | None, Node] = {}
    open_nodes: list[tuple[Node, str | None]] = []
    aliased = 0
    for event in _events(text):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.AliasEvent):
            node, anchor = _resolve_alias(anchors, event.anchor, line), None
            aliased += node.size
        elif isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent):
            node, anchor = _new_node(event, line), event.anchor
            node.is_flow |= bool(open_nodes) and open_nodes[-1][0].is_flow
        elif isinstance(event, yaml.CollectionEndEvent):
            node, anchor = open_nodes.pop()
        else:
            continue
        if len(open_nodes) + node.height > MOST_DEPTH:
            raise YamlError(f"The nesting is deeper than {MOST_DEPTH} levels.", "Flatten it.", line)
        if aliased > MOST_ALIASED:
            message = f"The aliases expand to more than {MOST_ALIASED:,} values."
            raise YamlError(message, "Use fewer aliases inside aliases.", line)
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((node, anchor))
        elif open_nodes:
            anchors[anchor] = node
            parent = open_nodes[-1][0]
            parent.children.append(node)
            parent.size += node.size
            parent.height = max(parent.height, node.height + 1)
        else:
            anchors.clear()
            yield node


def _events(text: str) -> Iterator[yaml.Event]:
    try:
        yield from yaml.parse(text, _Loader)
    except yaml.MarkedYAMLError as error:
        raise _explain_syntax_error(text, error) from None


def _explain_syntax_error(text: str, error: yaml.MarkedYAMLError) -> YamlError:
    """Names the usual causes: a tab, a template, a Markdown fence, a no-break space, an emoji."""
    marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
    suspects = [mark.line + 1 for mark in marks]
    lines = dict(enumerate(text.split("\n"), 1))
    for number, mark in zip(suspects, marks, strict=True):
        # JSON may be indented with tabs, so one is the cause only if the parser stopped at it.
        if re.fullmatch(r"[ -]*\t", lines.get(number, "")[: mark.column + 1]):
            return YamlError("This line is indented with a tab.", "Indent with spaces.", number)
    for number in suspects:
        placeholder = templates.placeholder_in(lines.get(number, ""))
        if placeholder and "{" in placeholder.text:  # a bare $VAR breaks no syntax
            return placeholder.refusal(number)
    for number, line in lines.items():
        if line.startswith("```"):
            return YamlError("This line is a Markdown code fence.", "Remove the fences.", number)
        # The parser fails only on a later line.
        if number <= max(suspects, default=0) and re.match(r"[ -]*([\w./-]+:)?\xa0", line):
            message = "This line has a no-break space, as text that is copied from a web page does."
            return YamlError(message, "Replace it with a plain space.", number)
    if "Unicode character escape" in str(error.problem):  # json.dumps writes an emoji in two halves
        fix = "Write the character itself, as json.dumps does with ensure_ascii=False."
        return YamlError("This line has an escape that is no whole character.", fix, suspects[0])
    message = f"This is not valid YAML: {error.problem}."
    return YamlError(message, "Fix the syntax on or before this line.", next(iter(suspects), 1))


def _new_node(event: yaml.ScalarEvent | yaml.CollectionStartEvent, line: int) -> Node:
    if isinstance(event, yaml.CollectionStartEvent):
        is_mapping = isinstance(event, yaml.MappingStartEvent)
        kind: Literal["mapping", "sequence"] = "mapping" if is_mapping else "sequence"
        return Node(kind, line, tag=event.tag, height=1, is_flow=bool(event.flow_style))
    size = 1 + len(event.value) // _CHARACTERS_PER_VALUE
    if event.style in ("|", ">"):
        return Node("block", line, event.value, event.tag, size=size)
    return Node("quoted" if event.style else "plain", line, event.value, event.tag, size=size)


def _resolve_alias(anchors: dict[str | None, Node], anchor: str | None, line: int) -> Node:
    if anchor not in anchors:
        message = f"The alias *{anchor} has no complete anchor before it."
        raise YamlError(message, f"Define &{anchor} earlier, or quote the text.", line)
    return replace(anchors[anchor], line=line)


def _top_level_keys(root: Node) -> set[str]:
    """For a list, returns the keys of the mappings in it."""
    nodes = root.children if root.kind == "sequence" else [root]
    return {key.text for node in nodes if node.kind == "mapping" for key, _ in node.pairs}


def _refuse_template(node: Node, lines: list[str], is_manifest: bool) -> None:
    """Quoted placeholders count only in a manifest: a chart's values may hold them on purpose."""
    placeholder = None
    if is_manifest and node.kind != "block":
        placeholder = templates.chart_value_in(node.text)
    # {{ x }} parses as a mapping whose key is a mapping.
    if node.kind == "mapping" and any(key.kind == "mapping" for key, _ in node.pairs):
        placeholder = templates.placeholder_in("".join(lines[node.line - 1 : node.line]))
    if placeholder:
        raise placeholder.refusal(node.line)
    for child in node.children:
        _refuse_template(child, lines, is_manifest)


def _construct(node: Node, dialect: Dialect) -> Any:
    if node.tag and not node.tag.startswith(TAG) and node.tag != "!" and not dialect.allows_any_tag:
        raise YamlError(f"{dialect.reader} knows no tag {node.tag}.", "Remove it.", node.line)
    if node.kind == "mapping":
        return _construct_mapping(node, dialect)
    if node.kind == "sequence":
        items = _Sequence(_construct(child, dialect) for child in node.children)
        items.sources = {index: Source(None, child) for index, child in enumerate(node.children)}
        return items
    value = _construct_scalar(node, dialect.value, dialect)
    if dialect is not AS_TYPED and not isinstance(value, _TAGGED_TYPES.get(node.tag or "", object)):
        kind = str(node.tag).removeprefix(TAG)
        message = f"This value is tagged !!{kind}, but it is not a valid {kind}."
        raise YamlError(message, "Remove the tag, or fix the value.", node.line)
    return value


def _construct_scalar(node: Node, parse: Callable[[str], T], dialect: Dialect) -> T | str:
    if node.tag not in _TAGGED_TYPES and (node.kind != "plain" or node.tag not in (None, "!")):
        return node.text
    if dialect is not AS_TYPED and node.is_flow and node.kind == "plain" and "?" in node.text:
        # libyaml accepts it, though none of the three readers does.
        message = f"{dialect.reader} cannot read the ? in {node.text[:60]} inside brackets."
        raise YamlError(message, "Put it in quotes.", node.line)
    try:
        return parse(node.text)
    except (ValueError, OverflowError):
        message = f"{dialect.reader} cannot read {node.text[:60] or 'an empty key'} with no quotes."
        raise YamlError(message, "Put it in quotes.", node.line) from None


def _construct_mapping(node: Node, dialect: Dialect) -> _Mapping:
    mapping = _Mapping()
    mapping.sources = {}
    key_lines: dict[str, int] = {}
    for key, value in node.pairs:
        if key.kind in ("mapping", "sequence"):
            what = "A list" if key.kind == "sequence" else "A mapping"
            raise YamlError(f"{what} is used as a key.", "Put the key in quotes.", key.line)
        name = _construct_scalar(key, dialect.key, dialect) if key.text != "<<" else key.text
        is_merge = name == "<<" and key.kind == "plain"
        if name in key_lines and not (is_merge and dialect.allows_repeated_merge):
            raise _duplicate_key_error(key, name, key_lines[name])
        key_lines[name] = key.line
        if not is_merge:
            mapping[name], mapping.sources[name] = _construct(value, dialect), Source(key, value)
            continue
        for merged in _mappings_to_merge(value, dialect):
            for name, source in merged.sources.items():
                if dialect.merge_overwrites or name not in key_lines:
                    mapping[name], mapping.sources[name] = merged[name], source
    return mapping


def _mappings_to_merge(node: Node, dialect: Dialect) -> Iterator[_Mapping]:
    """Yields the mappings that a `<<` names. The one that wins comes last."""
    for child in reversed(node.children) if node.kind == "sequence" else [node]:
        if child.kind != "mapping":
            fix = "Point it at a mapping's anchor."
            raise YamlError("The key << merges only mappings.", fix, node.line)
        yield _construct_mapping(child, dialect)


def _duplicate_key_error(key: Node, name: str, first_line: int) -> DuplicateKeyError:
    spelling = name if name == key.text else f"{key.text}, which is read as {name}"
    message = f"This line has the duplicate key {spelling}: it is already on line {first_line}."
    fix = "Keep one of the two. Most tools would silently use the last."
    if name == "<<":
        fix = "Write one, with a list: `<<: [*first, *second]`."
    return DuplicateKeyError(message, fix, key.line)
