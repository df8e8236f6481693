"""Gives YAML's structure the values that one reader sees, and remembers how each was written."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from pulumi_ray.core.problems import KeyPath
from pulumi_ray.core.yaml_dialects import AS_TYPED, TAG, Dialect
from pulumi_ray.core.yaml_nodes import Node, YamlError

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
