"""The base of every model."""

from collections.abc import Iterator
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from pulumi_ray.core.problems import Problem


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    # The keys whose values merge down into this model from the models around it.
    inherits: ClassVar[tuple[str, ...]] = ()
    # Whether a value of this model replaces the one that it would inherit, and is not merged.
    is_whole: ClassVar[bool] = False

    def problems(self) -> Iterator[Problem]:
        """Yields the conflicts between values that are each valid. Paths start at this model."""
        return iter(())


def ignored_rules(spec: object) -> list[str] | None:
    """Returns a model's `ignore_rules`, or None if it sets none, so that its parent's apply."""
    is_set = isinstance(spec, Spec) and "ignore_rules" in spec.model_fields_set
    return getattr(spec, "ignore_rules", None) if is_set else None


def ignored_with_existing(spec: Spec, what: str, *keys: str) -> Iterator[Problem]:
    """Refuses each of these keys that is set. Call it for a model that has `existing` set."""
    for key in keys:
        if key in spec.model_fields_set:
            message = f"{key} has no effect on an existing {what}."
            yield Problem((key,), message, f"Remove {key} or existing.")
