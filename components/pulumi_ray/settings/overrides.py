"""Finds the place in a raw override that a place in the merged document came from."""

from collections.abc import Sequence

from pulumi_ray.core.data import NAME_KEYS, by_name, dig
from pulumi_ray.core.problems import KeyPath


def path_in_override(
    path: KeyPath, merged: object, override: object, keys: Sequence[str] = NAME_KEYS
) -> KeyPath:
    """Returns as much of `path` as the override has, with its own index for each named item."""
    if not path:
        return ()
    step, names, own_names = path[0], by_name(merged, keys), by_name(override, keys)
    own = step
    if names and own_names and isinstance(step, int) and step < len(names):
        name = list(names)[step]
        own = list(own_names).index(name) if name in own_names else len(own_names)
    if (written := dig(override, own)) is None:
        return ()
    return (own, *path_in_override(path[1:], dig(merged, step), written, keys))


def place_in(override: object, merged: object, path: KeyPath) -> KeyPath | None:
    """Returns the path in the override, if it has the value or the mapping that lacks the value."""
    written = path_in_override(path, merged, override)
    holder = dig(merged, *path[: len(written) + 1])
    return written if written and (len(written) == len(path) or holder is None) else None
