"""Reads YAML files as people save them, and as the program that they are meant for does."""

import codecs
import json
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeVar

import yaml

from pulumi_ray.core import templates
from pulumi_ray.core.data import json_object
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

MOST_BYTES = 16 * 2**20
_TWO_HALVES = re.compile(r"(?<!\\)\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}", re.IGNORECASE)
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


MOST_DEPTH = 100
MOST_ALIASED = 200_000  # values that aliases add to one file
_CHARACTERS_PER_VALUE = 100  # so that a long text counts as many values

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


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


T = TypeVar("T")
_TAGGED_TYPES: dict[str, tuple[type, ...]] = {
    f"{TAG}null": (type(None),),
    f"{TAG}bool": (bool,),
    f"{TAG}int": (int,),
    f"{TAG}float": (int, float),
    f"{TAG}timestamp": (str,),
}


class DuplicateKeyError(YamlError):
    """Ray and Kubernetes read such a file, and drop the first value."""


class Source(NamedTuple):
    """How an entry of a mapping, or an item of a list, was written."""

    key: Node | None
    value: Node


class _Mapping(dict[str, Any]):
    sources: dict[Any, Source]


class _Sequence(list[Any]):
    sources: dict[Any, Source]


def line_of(document: object, path: KeyPath) -> int:
    """The line of the value at a path, or of the nearest thing around it that is in the file."""
    line = min(map(_line, getattr(document, "sources", {}).values()), default=1)
    for step in path:
        if not isinstance(document, _Mapping | _Sequence) or step not in document.sources:
            break
        line, document = _line(document.sources[step]), document[step]  # type: ignore[index]
    return line


def _line(source: Source) -> int:
    return (source.key or source.value).line


def as_written(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Source, Any]]:
    """Everything inside a value that came from a file: its path, its source and its value."""
    for step, source in getattr(value, "sources", {}).items():
        yield (*path, step), source, value[step]
        yield from as_written(value[step], (*path, step))


def value_of(node: Node, dialect: Dialect) -> Any:
    if node.tag and not node.tag.startswith(TAG) and node.tag != "!" and not dialect.takes_any_tag:
        raise YamlError(f"{dialect.reader} knows no tag {node.tag}.", "Remove it.", node.line)
    if node.kind == "mapping":
        return _mapping(node, dialect)
    if node.kind == "sequence":
        items = _Sequence(value_of(each, dialect) for each in node.children)
        items.sources = {index: Source(None, each) for index, each in enumerate(node.children)}
        return items
    value = _scalar(node, dialect.value, dialect)
    if dialect is not AS_TYPED and not isinstance(value, _TAGGED_TYPES.get(node.tag or "", object)):
        kind = str(node.tag).removeprefix(TAG)
        raise YamlError(f"this is no usable {kind}.", "Put it in quotes.", node.line)
    return value


def _scalar(node: Node, read: Callable[[str], T], dialect: Dialect) -> T | str:
    if node.tag not in _TAGGED_TYPES and (node.kind != "plain" or node.tag not in (None, "!")):
        return node.text
    if dialect is not AS_TYPED and node.is_flow and node.kind == "plain" and "?" in node.text:
        # libyaml takes it, though none of the three readers does.
        message = f"{dialect.reader} cannot read the ? in {node.text[:60]} inside brackets."
        raise YamlError(message, "Put it in quotes.", node.line)
    try:
        return read(node.text)
    except (ValueError, OverflowError):
        message = f"{dialect.reader} cannot read {node.text[:60] or 'an empty key'} with no quotes."
        raise YamlError(message, "Put it in quotes.", node.line) from None


def _mapping(node: Node, dialect: Dialect) -> _Mapping:
    mapping = _Mapping()
    mapping.sources = {}
    written: dict[str, int] = {}
    for key, value in node.pairs:
        if key.kind in ("mapping", "sequence"):
            what = "a list" if key.kind == "sequence" else "a mapping"
            raise YamlError(f"{what} is used as a key.", "Put the key in quotes.", key.line)
        name = _scalar(key, dialect.key, dialect) if key.text != "<<" else key.text
        is_merge = name == "<<" and key.kind == "plain"
        if name in written and not (is_merge and dialect.merges_twice):
            raise _duplicate(key, name, written[name])
        written[name] = key.line
        if not is_merge:
            mapping[name], mapping.sources[name] = value_of(value, dialect), Source(key, value)
            continue
        for merged in _merged(value, dialect):
            for each in merged:
                if dialect.merge_overwrites or each not in written:
                    mapping[each], mapping.sources[each] = merged[each], merged.sources[each]
    return mapping


def _merged(node: Node, dialect: Dialect) -> Iterator[_Mapping]:
    """What `<<` brings, with the one that wins last."""
    for each in reversed(node.children) if node.kind == "sequence" else [node]:
        if each.kind != "mapping":
            fix = "Point it at a mapping's anchor."
            raise YamlError("<< merges only mappings.", fix, node.line)
        yield _mapping(each, dialect)


def _duplicate(key: Node, name: str, first: int) -> DuplicateKeyError:
    spelt = name if name == key.text else f"{key.text}, which is read as {name}"
    fix = "Keep one of the two. Most tools would silently use the last."
    if name == "<<":
        fix = "Write one, with a list: `<<: [*first, *second]`."
    return DuplicateKeyError(
        f"duplicate key {spelt}: it is already on line {first}.", fix, key.line
    )


def _refuse_template(node: Node, lines: list[str], is_manifest: bool) -> None:
    """A chart's values may hold templates on purpose, so only a manifest is refused for text."""
    if is_manifest and node.kind != "block" and (found := templates.chart_value_in(node.text)):
        raise found.refusal(node.line)
    # {{ x }} parses as a mapping whose key is a mapping.
    is_doubled = node.kind == "mapping" and any(key.kind == "mapping" for key, _ in node.pairs)
    if is_doubled and (
        placeholder := templates.placeholder_in("".join(lines[node.line - 1 : node.line]))
    ):
        raise placeholder.refusal(node.line)
    for child in node.children:
        _refuse_template(child, lines, is_manifest)


def load(content: bytes, dialect_of: Callable[[Collection[str]], Dialect]) -> list[Any]:
    """The documents in a file, without the empty ones. Each one's own keys give its dialect."""
    _limit_size(content, "file")
    documents = []
    text = _decode(content)
    lines = text.splitlines()
    for root in _roots(_with_whole_characters(text)):
        keys = _keys(root)
        _refuse_template(root, lines, is_manifest="apiVersion" in keys)
        documents.append(value_of(root, dialect_of(keys)))
    return [each for each in documents if each is not None]


def load_text(text: str, dialect: Dialect) -> Any:
    """YAML that is held in a string. Its readers stop after the first document."""
    _limit_size(text, "text")
    for root in _roots(text.encode(errors="replace").decode()):
        _refuse_template(root, text.splitlines(), is_manifest=False)
        return value_of(root, dialect)
    return None


def safe_load(text: str) -> Any:
    """PyYAML's own reading, dates and duplicate keys included, but under the limits."""
    _limit_size(text, "text")
    list(_roots(text.encode(errors="replace").decode()))
    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        raise YamlError("this is not valid YAML.", "Mend the syntax.") from None


def _with_whole_characters(text: str) -> str:
    """JSON escapes an emoji in two halves, which YAML refuses."""
    if not _TWO_HALVES.search(text) or json_object(text) is None:
        return text
    return _TWO_HALVES.sub(lambda found: str(json.loads(f'"{found[0]}"')), text)


def _limit_size(content: bytes | str, what: str) -> None:
    if len(content) > MOST_BYTES:
        raise YamlError(f"the {what} is larger than {MOST_BYTES >> 20} MiB.", "Split it.", 1)


def _keys(root: Node) -> set[str]:
    """A list goes by the keys of the mappings in it."""
    tops = root.children if root.kind == "sequence" else [root]
    return {key.text for top in tops if top.kind == "mapping" for key, _ in top.pairs}


def _roots(text: str) -> Iterator[Node]:
    try:
        yield from roots(text)
    except yaml.MarkedYAMLError as error:
        marks = [mark.line + 1 for mark in (error.problem_mark, error.context_mark) if mark]
        if "nesting depth" in str(error.problem):  # libyaml reads ahead, to a limit of its own
            raise too_deep(next(iter(marks), 1)) from None
        raise _cause(text, marks, f"this is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        found = re.search("[^\t\n\r -~\x85\xa0-\ufffd\U00010000-\U0010ffff]", text)
        line = text.count("\n", 0, found.start()) + 1 if found else None
        message = f"this is not YAML text: {getattr(error, 'reason', error)}."
        raise YamlError(message, "Remove the control character.", line) from None


def _decode(content: bytes) -> str:
    without_bom = {0: "utf-16-be", 1: "utf-16-le"}.get(content.find(0, 0, 2), "utf-8-sig")
    encoding = next((name for bom, name in _BOMS.items() if content.startswith(bom)), without_bom)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise YamlError("this is not UTF-8 or UTF-16 text.", "Save it as UTF-8.", line) from None


def _cause(text: str, suspects: list[int], otherwise: str) -> YamlError:
    """Name the usual reasons why a file does not parse."""
    lines = dict(enumerate(text.split("\n"), 1))
    for number in suspects:
        if re.match(r"[ -]*\t", lines.get(number, "")):
            return YamlError("a tab indents this line.", "Indent with spaces.", number)
    for number in suspects:
        found = templates.placeholder_in(lines.get(number, ""))
        if found and "{" in found.text:  # a bare $VAR breaks no syntax
            return found.refusal(number)
    for number, line in lines.items():
        if line.startswith("```"):
            return YamlError("this line is a Markdown code fence.", "Remove the fences.", number)
        # The parser stumbles only on a later line.
        if number <= max(suspects, default=0) and re.match(r"[ -]*([\w./-]+:)?\xa0", line):
            message = "this line has a no-break space, as text that is copied from a web page does."
            return YamlError(message, "Replace it with a plain space.", number)
    return YamlError(otherwise, "Mend the syntax on or before this line.", next(iter(suspects), 1))
