"""The values of a Kubernetes type that have the right type, and that the API server refuses."""

from collections.abc import Iterable, Iterator

from pulumi_ray.core.problems import listed, suggestion
from pulumi_ray.core.shapes import Leaf, Misfit, misfits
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


def is_set(part: Located) -> bool:
    """To Go, empty text and an empty list are fields that were left out."""
    return part.value not in (None, "", [])


def invalid_values(instances: Iterable[TypedMapping]) -> Iterator[Misfit]:
    for record, part in instances:
        filled = NEEDED.get(record.name, "").split()
        for field, shape in VALUES.get(record.name, {}).items():
            value = part.at(*field.split("."))
            counts_empty = field in record.required or field in _NEVER_EMPTY
            if is_set(value) or (value and counts_empty and field not in filled):
                yield from misfits(value.value, shape, value.path)
        for field, key in KEYS.get(record.name, {}).items():
            yield from invalid_keys(part.at(field), key)
        for field in filled:
            if not is_set(value := part.at(*field.split("."))):
                yield Misfit(value.path, "missing", f"{field} is required", "Give it a value.")
        if needed := EXACTLY_ONE.get(record.name, "").split():
            yield from _not_one_of(part, needed, least=1)
        elif record.name == "Volume":
            yield from _not_one_of(part, [each for each in record.fields if each != "name"])
        else:
            yield from _not_one_of(part, AT_MOST_ONE.get(record.name, "").split())


def invalid_keys(mapping: Located, wanted: Leaf) -> Iterator[Misfit]:
    for key, entry in mapping.entries.items():
        if entry and not wanted.accepts(str(key)):
            with_domain = [each for each in wanted.choices if each.endswith(f"/{key}")]
            fix = suggestion(next(iter(with_domain), key), wanted.choices, "Rename it.")
            message = f"the key {key!r} must be {wanted.in_words}"
            yield Misfit(entry.path, "unknown", message, fix)


def _not_one_of(part: Located, fields: list[str], least: int = 0) -> Iterator[Misfit]:
    given = [field for field in fields if field in part.value and is_set(part.at(field))]
    if len(given) > 1:
        owner = part.at("name").text or "it"
        fix = "Keep one of them. In an override, set the other to null."
        yield Misfit(part.path, "mistyped", f"{owner} has {listed(given)}", fix)
    elif len(given) < least:
        yield Misfit(part.path, "missing", f"it has no {listed(fields, 'or')}", "Add one of them.")
