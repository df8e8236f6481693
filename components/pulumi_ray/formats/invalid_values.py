"""Finds the values in Kubernetes objects that have the right type, but that the server rejects."""

from collections.abc import Iterable, Iterator

from pulumi_ray.core.problems import listed, suggestion
from pulumi_ray.core.shapes import Leaf, Violation, violations
from pulumi_ray.formats.custom_resource import TypedMapping
from pulumi_ray.formats.located import Located
from pulumi_ray.upstream.kubernetes_values import (
    AT_MOST_ONE,
    EXACTLY_ONE,
    KEYS,
    NEEDED,
    NEVER_EMPTY,
    VALUES,
)

_NEVER_EMPTY = set(NEVER_EMPTY.split())


def is_set(field: Located) -> bool:
    """To Go, empty text and an empty list are fields that were left out."""
    return field.value not in (None, "", [])


def invalid_values(instances: Iterable[TypedMapping]) -> Iterator[Violation]:
    for record, mapping in instances:
        required = NEEDED.get(record.name, "").split()
        for field, shape in VALUES.get(record.name, {}).items():
            value = mapping.at(*field.split("."))
            counts_empty = field in record.required or field in _NEVER_EMPTY
            if is_set(value) or (value and counts_empty and field not in required):
                yield from violations(value.value, shape, value.path)
        for field, key in KEYS.get(record.name, {}).items():
            yield from invalid_keys(mapping.at(field), key)
        for field in required:
            if not is_set(value := mapping.at(*field.split("."))):
                yield Violation(value.path, "missing", f"{field} is required", "Give it a value.")
        if choices := EXACTLY_ONE.get(record.name, "").split():
            yield from _exclusive_fields(mapping, choices, minimum=1)
        elif record.name == "Volume":
            yield from _exclusive_fields(mapping, [key for key in record.fields if key != "name"])
        else:
            yield from _exclusive_fields(mapping, AT_MOST_ONE.get(record.name, "").split())


def invalid_keys(mapping: Located, wanted: Leaf) -> Iterator[Violation]:
    for key, entry in mapping.entries.items():
        if entry and not wanted.accepts(str(key)):
            with_domain = [choice for choice in wanted.choices if choice.endswith(f"/{key}")]
            fix = suggestion(next(iter(with_domain), key), wanted.choices, "Rename it.")
            message = f"The key {key!r} must be {wanted.in_words}"
            yield Violation(entry.path, "unknown", message, fix)


def _exclusive_fields(mapping: Located, fields: list[str], minimum: int = 0) -> Iterator[Violation]:
    present = [field for field in fields if field in mapping.value and is_set(mapping.at(field))]
    if len(present) > 1:
        owner = mapping.at("name").text or "This mapping"
        fix = "Keep one of them. In an override, set the other to null."
        yield Violation(mapping.path, "mistyped", f"{owner} has {listed(present)}", fix)
    elif len(present) < minimum:
        message = f"This mapping has no {listed(fields, 'or')}"
        yield Violation(mapping.path, "missing", message, "Add one of them.")
