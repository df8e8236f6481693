"""Turns a Terraform plan into Pulumi's property paths, and applies `ignoreChanges`."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from sandbox.aws.names import pulumi_name
from sandbox.plugin import UNKNOWN

Steps = tuple[str | int, ...]


def changes(
    old: Any, new: Any, type_: Any, where: Steps = (), path: Steps = (), single: bool = False
) -> Iterator[tuple[Steps, Steps, str]]:
    """Yield each difference as its Terraform path, its Pulumi path and ADD, DELETE or UPDATE."""
    if _canonical(old, type_) == _canonical(new, type_):
        return
    kind, element = (type_, None) if isinstance(type_, str) else type_
    if old in (None, "", [], {}):
        yield where, path, "ADD"
    elif new in (None, [], {}):
        yield where, path, "DELETE"
    elif new == UNKNOWN or element is None or (kind == "set" and not single):
        yield where, path, "UPDATE"
    elif kind == "object":
        for name, field in element.items():
            inner = (*path, pulumi_name(name, element))
            yield from changes(
                old[name], new[name], field["type"], (*where, name), inner, field.get("single")
            )
    else:
        olds, news = (dict(enumerate(v)) if isinstance(v, list) else v for v in (old, new))
        for key in {**olds, **news}:
            inner = path if single else (*path, key)
            yield from changes(olds.get(key), news.get(key), element, (*where, key), inner)


def _canonical(value: Any, type_: Any) -> Any:
    if value is None or value == UNKNOWN or isinstance(type_, str):
        return value
    kind, element = type_
    if kind == "object":
        return {name: _canonical(value[name], field["type"]) for name, field in element.items()}
    if kind == "map":
        return {key: _canonical(item, element) for key, item in value.items()} or None
    items = [_canonical(item, element) for item in value]
    return (sorted(items, key=json.dumps) if kind == "set" else items) or None


def format_path(path: Steps) -> str:
    return "".join(
        f".{step}" if isinstance(step, str) and step.isidentifier() else f"[{json.dumps(step)}]"
        for step in path
    ).lstrip(".")


def apply_ignore_changes(
    news: dict[str, Any], olds: dict[str, Any], paths: Sequence[str]
) -> dict[str, Any]:
    """Take ignored values from the state. The engine only knows old inputs, and so misses drift."""
    for path in paths:
        segments = re.findall(r'\[(\d+|"(?:[^"\\]|\\.)*")\]|([^.\[\]]+)', path)
        news = _restore(news, olds, [name or json.loads(key) for key, name in segments])
    return news


def _restore(new: Any, old: Any, steps: list[str | int]) -> Any:
    if not steps:
        return old
    step, *rest = steps
    if isinstance(new, list) and isinstance(old, list):
        return [
            _restore(item, old[n], rest) if step in (n, "*") and n < len(old) else item
            for n, item in enumerate(new)
        ]
    if isinstance(new, dict) and isinstance(old, dict):
        keys = list(new) if step == "*" else [step]
        merged = new | {key: _restore(new.get(key), old.get(key), rest) for key in keys}
        return {key: item for key, item in merged.items() if item is not None}
    return new
