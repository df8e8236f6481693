"""Keeps settings short: only valid values, only what differs, and each value once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

from pulumi_ray.core.data import NAME_KEYS, Json, by_name, dig, drop_empty
from pulumi_ray.core.problems import SETTING, KeyPath, Problem, errors
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.parse import parse

_SAME = object()


def override_between(
    rendered: Json, wanted: Json, should_delete: Callable[[KeyPath], bool] = lambda _: False
) -> Json:
    """Returns the override that makes `rendered` say everything that `wanted` does.

    A key that only `rendered` has stays, unless `should_delete` is true of its path.
    """

    def difference(have: Any, want: Any, path: KeyPath) -> Any:
        if isinstance(have, dict) and isinstance(want, dict):
            changes = {key: difference(have.get(key), want[key], (*path, key)) for key in want}
            changes |= {k: None for k in have if k not in want and should_delete((*path, k))}
            return {key: change for key, change in changes.items() if change is not _SAME} or _SAME
        if (old := by_name(have)) and (new := by_name(want)):
            changes = {name: difference(old.get(name), new[name], (*path, name)) for name in new}
            return [
                {key: new[name][key] for key in NAME_KEYS if key in new[name]} | change
                for name, change in changes.items()
                if change is not _SAME
            ] or _SAME
        return _SAME if have == want else want

    override = difference(rendered, wanted, ())
    return {} if override is _SAME else dict(override)


def differing_from(settings: Mapping[str, object], defaults: Mapping[str, object]) -> Json:
    return {key: value for key, value in settings.items() if value != defaults.get(key)}


def non_default(model: type[Spec], /, **settings: object) -> Json:
    """Returns the settings that are neither None nor the model's defaults."""
    defaults = {key: field.default for key, field in model.model_fields.items()}
    differing = differing_from(settings, defaults)
    return {key: value for key, value in differing.items() if value is not None}


def drop_invalid(model: type[Spec], settings: Json) -> list[Problem]:
    """Removes each value that the model rejects, and returns the reasons."""
    reasons = []
    for problem in errors(parse(model, settings)[1]):
        key, *rest = map(str, problem.path)
        if problem.rule == SETTING and key in settings:
            entries = settings[key]
            if rest and isinstance(entries, dict):
                entries.pop(rest[0], None)
            if not (rest and isinstance(entries, dict) and entries):
                del settings[key]
            reasons.append(problem)
    return reasons


def common_entries(mappings: Sequence[Json]) -> Json:
    first, *others = mappings or [{}]
    return {
        key: value
        for key, value in first.items()
        if all(dig(other, key) == value for other in others)
    }


def hoist_common(children: Sequence[Json], keys: Iterable[str]) -> Json:
    """Removes what all the children say, and returns it for their parent to pass down."""
    shared = {}
    for key in keys:
        if not (children and all(key in child for child in children)):
            continue
        first, *others = values = [child[key] for child in children]
        if all(other == first for other in others):
            shared[key] = first
            _replace(children, key, [None] * len(children))
        # A template's lists merge by name, and a pull secret is for its image. These move whole.
        elif key not in ("pod_template", "container") and isinstance(first, dict):
            shared |= drop_empty({key: (common := common_entries(values))})
            _replace(children, key, [differing_from(value, common) for value in values])
    return shared


def hoist_common_prefixes(children: Sequence[Json], keys: Iterable[str]) -> Json:
    """Like `hoist_common`, for lists that a child appends to its parent's."""
    shared = {}
    for key in keys:
        columns = zip(*(child.get(key, ()) for child in children), strict=False)
        prefix = [column[0] for column in takewhile(lambda items: len(set(items)) == 1, columns)]
        if prefix:
            shared[key] = prefix
            _replace(children, key, [child[key][len(prefix) :] for child in children])
    return shared


def _replace(children: Sequence[Json], key: str, remainders: Sequence[object]) -> None:
    for child, remainder in zip(children, remainders, strict=True):
        child[key] = remainder
        if not remainder:
            del child[key]
