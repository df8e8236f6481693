"""Nested dicts and lists: how they are merged, pruned and read."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from pulumi_ray.core.problems import KeyPath

Json = dict[str, Any]
# One volume may be mounted twice, so a mount is known by its path, as it is to Kubernetes.
NAME_KEYS = ("mountPath", "name", "groupName")


def merge(base: Any, over: Any, keys: Sequence[str] = NAME_KEYS) -> Any:
    """Merges `over` into `base`: mappings by key, and lists of named items by name.

    Any other value replaces the base's. A null stays, so that it can pass through several layers
    before `without_nulls` deletes its key.
    """
    if isinstance(base, dict) and isinstance(over, dict):
        return {**base, **{key: merge(base.get(key), item, keys) for key, item in over.items()}}
    if (under := by_name(base, keys)) and (above := by_name(over, keys)):
        return list(merge(under, above, keys).values())
    return over


def by_name(items: object, keys: Sequence[str] = NAME_KEYS) -> Json | None:
    """Returns a list's items by name, or None unless each has a unique name."""
    if not isinstance(items, list):
        return None
    names: list[Any] = [
        next(filter(None, (dig(item, key) for key in keys)), None) for item in items
    ]
    if all(isinstance(name, str) for name in names) and len(set(names)) == len(names):
        return dict(zip(names, items, strict=True))
    return None


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [without_nulls(item) for item in value]
    return value


def override(rendered: Json, raw: Json) -> Json:
    """Applies a user's raw override to something rendered. A null deletes the key."""
    result: Json = without_nulls(merge(rendered, raw))
    return result


def drop_empty(mapping: Mapping[str, Any]) -> Json:
    """Returns the mapping without the values that are None, {} or []."""
    return {key: item for key, item in mapping.items() if item not in (None, {}, [])}


def dig(value: Any, *path: str | int) -> Any:
    """Returns the value at a path, or None wherever the data has another shape."""
    for step in path:
        if isinstance(value, dict):
            value = value.get(step)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return None
    return value


def walk(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yields a value and every value inside it, each with its path."""
    yield path, value
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk(item, (*path, step))


def differences(old: Any, new: Any, into_lists: bool = True) -> Iterator[KeyPath]:
    """Yields the paths of the innermost values that differ. A missing mapping counts as empty."""
    steps: Iterable[str | int] = ()
    if old == new:
        return
    if isinstance(old, dict | None) and isinstance(new, dict | None):
        steps = {**(old or {}), **(new or {})}
    elif into_lists and isinstance(old, list) and isinstance(new, list):
        steps = range(max(len(old), len(new)))
    inner = [
        (step, *path)
        for step in steps
        for path in differences(dig(old, step), dig(new, step), into_lists)
    ]
    yield from inner or [()]


def json_object(text: str | None) -> Json | None:
    """Returns the mapping that a text holds as JSON, or None if it holds anything else."""
    try:
        value = json.loads(text or "")
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
