"""Reads YAML files as people save them, remembering the line of every value."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from pulumi_ray.core.problems import Path

MOST_BYTES = 16 * 2**20
MOST_DEPTH = 100
MOST_ALIASED = 200_000  # values that aliases add to one file
_CHARACTERS_PER_VALUE = 100  # so that a long text counts as many values
_LONGEST_NUMBER = 100  # Python refuses to print a very long one

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_TAG = "tag:yaml.org,2002:"
_MERGE, _NO_KEY = object(), object()
_HELM = re.compile(r"\{\{-?\s*(\$?\.(Values|Release|Chart)\.|include \")")


class Unreadable(Exception):
    """A file that cannot be used at all."""

    def __init__(self, message: str, fix: str, line: int | None = None) -> None:
        super().__init__(message)
        self.message, self.fix, self.line = message, fix, line


class DuplicateKey(Unreadable):
    """Other tools read such a file, and drop the first value."""


class _Mapping(dict[Any, Any]):
    lines: dict[Any, int]


class _Sequence(list[Any]):
    lines: dict[Any, int]


def line_of(document: object, path: Path) -> int:
    """The line of the value at a path, or of the nearest thing around it that is in the file."""
    line = min(getattr(document, "lines", {}).values(), default=1)
    for step in path:
        if not isinstance(document, _Mapping | _Sequence) or step not in document.lines:
            break
        line, document = document.lines[step], document[step]  # type: ignore[index]
    return line


def load(content: bytes) -> list[Any]:
    """The documents in a file, without the empty ones."""
    if len(content) > MOST_BYTES:
        raise Unreadable(f"the file is larger than {MOST_BYTES >> 20} MiB.", "Split it.")
    text = _decode(content)
    try:
        return [document for document in _Builder().documents(text) if document is not None]
    except yaml.MarkedYAMLError as error:
        marks = [mark.line + 1 for mark in (error.problem_mark, error.context_mark) if mark]
        if "nesting depth" in str(error.problem):  # libyaml reads ahead, to a limit of its own
            raise _too_deep(next(iter(marks), 1)) from None
        raise _cause(text, marks, f"this is not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        found = re.search("[^\t\n\r -~\x85\xa0-\ufffd\U00010000-\U0010ffff]", text)
        line = text.count("\n", 0, found.start()) + 1 if found else None
        message = f"this is not YAML text: {getattr(error, 'reason', error)}."
        raise Unreadable(message, "Remove the control character.", line) from None


def _decode(content: bytes) -> str:
    without_bom = {0: "utf-16-be", 1: "utf-16-le"}.get(content.find(0, 0, 2), "utf-8-sig")
    encoding = next((name for bom, name in _BOMS.items() if content.startswith(bom)), without_bom)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Unreadable("this is not UTF-8 or UTF-16 text.", "Save it as UTF-8.", line) from None


def _cause(text: str, suspects: list[int], otherwise: str) -> Unreadable:
    """Name the usual reasons why a file does not parse."""
    lines = dict(enumerate(text.split("\n"), 1))
    for number in suspects:
        if re.match(r"[ -]*\t", lines.get(number, "")):
            return Unreadable("a tab indents this line.", "Indent with spaces.", number)
    for number in suspects:
        if "{{" in lines.get(number, ""):
            return _template(number)
    for number, line in lines.items():
        if line.startswith("```"):
            return Unreadable("this line is a Markdown code fence.", "Remove the fences.", number)
        # The parser stumbles only on a later line.
        if number <= max(suspects, default=0) and re.match(r"[ -]*([\w./-]+:)?\xa0", line):
            message = "this line has a no-break space, as text that is copied from a web page does."
            return Unreadable(message, "Replace it with a plain space.", number)
    return Unreadable(otherwise, "Mend the syntax on or before this line.", next(iter(suspects), 1))


def _too_deep(line: int) -> Unreadable:
    return Unreadable(f"nesting is deeper than {MOST_DEPTH} levels.", "Flatten it.", line)


def _template(line: int) -> Unreadable:
    return Unreadable(
        "this looks like a Helm template that has not been rendered.",
        "Render it first: helm template CHART | pulumi-ray check -",
        line,
    )


@dataclass
class _Open:
    """A mapping or sequence that is being filled."""

    value: _Mapping | _Sequence
    anchor: str | None
    line: int
    size: int = 1
    height: int = 1
    key: Any = _NO_KEY
    key_line: int = 0
    written: dict[Any, int] | None = None


class _Builder:
    """Builds from the parser's events with no recursion, so limits apply before any harm."""

    def __init__(self) -> None:
        self.scalars = yaml.SafeLoader("")
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.stack: list[_Open] = []
        self.aliased = 0
        self.templated: int | None = None  # the first line of this document with Helm's syntax

    def documents(self, text: str) -> Iterator[Any]:
        for event in yaml.parse(text, _Loader):
            line = event.start_mark.line + 1 if event.start_mark else 1
            anchor = getattr(event, "anchor", None)
            if isinstance(event, yaml.CollectionStartEvent):
                self._open(event, anchor, line)
                continue
            if isinstance(event, yaml.ScalarEvent):
                value, height = self._scalar(event, line), 0
                size = 1 + len(event.value) // _CHARACTERS_PER_VALUE
            elif isinstance(event, yaml.AliasEvent):
                (value, size, height), anchor = self._alias(str(anchor), line), None
            elif isinstance(event, yaml.CollectionEndEvent):
                done = self.stack.pop()
                value, size, height = done.value, done.size, done.height
                anchor, line = done.anchor, done.line
            else:
                continue
            if anchor:
                self.anchors[anchor] = (value, size, height)
            if not self.stack:
                yield self._finished(value)
                continue
            parent = self.stack[-1]
            parent.size, parent.height = parent.size + size, max(parent.height, height + 1)
            self._add(parent, value, line)

    def _finished(self, document: Any) -> Any:
        # A chart's values may hold templates on purpose, so only a manifest is refused for one.
        if self.templated and isinstance(document, dict) and "apiVersion" in document:
            raise _template(self.templated)
        self.anchors, self.templated = {}, None
        return document

    def _open(self, event: yaml.CollectionStartEvent, anchor: str | None, line: int) -> None:
        self._limit_depth(1, line)
        value = _Mapping() if isinstance(event, yaml.MappingStartEvent) else _Sequence()
        value.lines = {}
        self.stack.append(_Open(value, anchor, line))

    def _limit_depth(self, height: int, line: int) -> None:
        if len(self.stack) + height > MOST_DEPTH:
            raise _too_deep(line)

    def _alias(self, anchor: str, line: int) -> tuple[Any, int, int]:
        if anchor not in self.anchors:
            message = f"the alias *{anchor} has no complete anchor before it."
            raise Unreadable(message, f"Define &{anchor} earlier, or quote the text.", line)
        _, size, height = self.anchors[anchor]
        self._limit_depth(height, line)
        self.aliased += size
        if self.aliased > MOST_ALIASED:
            message = f"aliases expand to more than {MOST_ALIASED:,} values."
            raise Unreadable(message, "Use fewer aliases inside aliases.", line)
        return self.anchors[anchor]

    def _scalar(self, event: yaml.ScalarEvent, line: int) -> Any:
        text, tag = event.value, event.tag
        if "{{" in text and event.style not in ("|", ">") and _HELM.search(text):
            self.templated = self.templated or line
        if tag in (None, "!"):
            tag = self.scalars.resolve(yaml.ScalarNode, text, event.implicit)  # type: ignore[no-untyped-call]
        kind = str(tag).removeprefix(_TAG)
        is_key = bool(self.stack) and isinstance(self.stack[-1].value, dict)
        if is_key and self.stack[-1].key is _NO_KEY:
            return _MERGE if kind == "merge" else text
        # Dates, `on` and 12:30 are text to Pulumi and to YAML 1.2, though not to PyYAML.
        if kind == "bool":
            return {"true": True, "false": False}.get(text.lower(), text)
        if kind not in ("null", "int", "float") or ":" in text or len(text) > _LONGEST_NUMBER:
            return text
        try:
            construct = self.scalars.yaml_constructors[tag]
            return construct(self.scalars, yaml.ScalarNode(str(tag), text))
        except (ValueError, IndexError):
            raise Unreadable(f"this is no usable {kind}.", "Put it in quotes.", line) from None

    def _add(self, parent: _Open, value: Any, line: int) -> None:
        holder = parent.value
        if isinstance(holder, _Sequence):
            holder.lines[len(holder)] = line
            holder.append(value)
        elif parent.key is _NO_KEY:
            if isinstance(value, dict):
                raise _template(line)  # {{ x }} parses as a mapping whose key is a mapping
            if isinstance(value, list):
                raise Unreadable("a list is used as a key.", "Put the key in quotes.", line)
            parent.key, parent.key_line = value if value is _MERGE else str(value), line
        else:
            key, parent.key = parent.key, _NO_KEY
            if key is _MERGE:
                _merge_into(holder, value, line)
                return
            parent.written = written = parent.written or {}
            if key in written:
                raise DuplicateKey(
                    f"duplicate key {key}: it is already on line {written[key]}.",
                    "Keep one of the two. Most tools would silently use the last.",
                    parent.key_line,
                )
            holder[key] = value
            holder.lines[key] = written[key] = parent.key_line


def _merge_into(holder: _Mapping, value: Any, line: int) -> None:
    for source in value if isinstance(value, list) else [value]:
        if not isinstance(source, _Mapping):
            raise Unreadable("<< merges only mappings.", "Point it at a mapping's anchor.", line)
        for key in source.keys() - holder.keys():
            holder.lines[key] = source.lines[key]
        holder.update({key: item for key, item in source.items() if key not in holder})
