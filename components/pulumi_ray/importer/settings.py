"""Makes settings short: only what is valid, what differs, and each thing once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import Any

from pulumi_ray.core.data import NAME_KEYS, Json, by_name, dig, drop_empty
from pulumi_ray.core.problems import SETTING, KeyPath, Problem, errors
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.parse import parse

_SAME = object()


def override_between(rendered: Json, wanted: Json, deletes: Callable[[KeyPath], bool]) -> Json:
    """The override that makes `rendered` say all that `wanted` does.

    What only `rendered` says stays, but for the keys that `deletes` picks.
    """

    def differing(have: Any, want: Any, path: KeyPath) -> Any:
        if isinstance(have, dict) and isinstance(want, dict):
            found = {key: differing(have.get(key), want[key], (*path, key)) for key in want}
            gone = {key: None for key in have if key not in want and deletes((*path, key))}
            return {key: item for key, item in found.items() if item is not _SAME} | gone or _SAME
        if (under := by_name(have)) and (above := by_name(want)):
            found = {key: differing(under.get(key), above[key], (*path, key)) for key in above}
            return [
                {key: above[name][key] for key in NAME_KEYS if key in above[name]} | item
                for name, item in found.items()
                if item is not _SAME
            ] or _SAME
        return _SAME if have == want else want

    override = differing(rendered, wanted, ())
    return {} if override is _SAME else dict(override)


def differing_from(settings: Mapping[str, object], usual: Mapping[str, object]) -> Json:
    return {key: item for key, item in settings.items() if item != usual.get(key)}


def non_default(model: type[Spec], /, **settings: object) -> Json:
    """The settings that are neither missing nor the model's defaults."""
    defaults = {key: field.default for key, field in model.model_fields.items()}
    return {
        key: item for key, item in differing_from(settings, defaults).items() if item is not None
    }


def drop_invalid(model: type[Spec], settings: Json) -> list[Problem]:
    """Remove each value that its field does not take, and say why."""
    removed = []
    for problem in errors(parse(model, settings)[1]):
        key, *rest = map(str, problem.path)
        if problem.rule == SETTING and key in settings:
            entries = settings[key]
            if rest and isinstance(entries, dict):
                entries.pop(rest[0], None)
            if not (rest and isinstance(entries, dict) and entries):
                del settings[key]
            removed.append(problem)
    return removed


def common_entries(mappings: Sequence[Json]) -> Json:
    first, *others = mappings or [{}]
    return {key: item for key, item in first.items() if all(dig(o, key) == item for o in others)}


def hoist_common(children: Sequence[Json], keys: Iterable[str]) -> Json:
    """Take out of the children what they all say, for their parent to hand down."""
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


def hoist_beginnings(children: Sequence[Json], keys: Iterable[str]) -> Json:
    """The same for lists to which a child adds its own."""
    shared = {}
    for key in keys:
        columns = zip(*(child.get(key, ()) for child in children), strict=False)
        if common := [each[0] for each in takewhile(lambda each: len(set(each)) == 1, columns)]:
            shared[key] = common
            _replace(children, key, [child[key][len(common) :] for child in children])
    return shared


def _replace(children: Sequence[Json], key: str, remainders: Sequence[object]) -> None:
    for child, remainder in zip(children, remainders, strict=True):
        child[key] = remainder
        if not remainder:
            del child[key]
