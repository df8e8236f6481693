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
        """What is wrong between values that are each fine. Paths start at this model."""
        return iter(())


def ignored_rules(spec: object) -> list[str] | None:
    """None unless the model has `ignore_rules` set. Those of the model around it then apply."""
    is_set = isinstance(spec, Spec) and "ignore_rules" in spec.model_fields_set
    return getattr(spec, "ignore_rules", None) if is_set else None


def ignored_with_existing(spec: Spec, what: str, *keys: str) -> Iterator[Problem]:
    """For a model that has `existing` set. The keys are those that only shape a new one."""
    for key in keys:
        if key in spec.model_fields_set:
            message = f"has no effect on an existing {what}."
            yield Problem((key,), message, f"Remove {key} or existing.")
