"""The shapes of the newest Ray, as an older one has them."""

import math
from dataclasses import replace

from pulumi_ray.core.shapes import Either, Leaf, ListOf, MapOf, Record, Shape, loaded
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.runtime_env import RUNTIME_ENV
from pulumi_ray.upstream.serve import as_number


def lacks_field(ray: str | None, field: object) -> bool:
    return field in versions.RAY_FIELDS and not versions.RAY_FIELDS[str(field)].holds(ray=ray)


def shape_in(ray: str | None, newest: Shape) -> Shape:
    """Returns the shape in that version of Ray. For None, it takes what any version takes."""
    return _adapted(newest, ray, not (ray and versions.SERVE_CONVERTS_LESS.holds(ray=ray)))


def _adapted(shape: Shape, ray: str | None, converts: bool) -> Shape:
    converts = converts and shape is not RUNTIME_ENV  # which is not a model of Serve's
    match loaded(shape):
        case Leaf() as leaf:
            return _converting(leaf) if converts else leaf
        case Either(options):
            return Either(tuple(_adapted(option, ray, converts) for option in options))
        case ListOf(item) | MapOf(item) as container:
            return replace(container, item=_adapted(item, ray, converts))
        case Record(fields) as record:
            known = {
                name: _adapted(field, ray, converts)
                for name, field in fields.items()
                if not lacks_field(ray, name)
            }
            return replace(record, fields=known, null_is_absent=record.null_is_absent or converts)


def _converting(leaf: Leaf) -> Leaf:
    def accepts(value: object) -> bool:
        number = as_number(value)
        converted = (
            [str(value), int(number)] if number is not None and math.isfinite(number) else []
        )
        return any(map(leaf.accepts, [value, *converted]))

    return leaf._replace(accepts=accepts)
