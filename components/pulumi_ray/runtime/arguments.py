"""Validates what a user has passed to a component, and reports all of its errors at once."""

from collections.abc import Iterable, Mapping
from enum import Enum

import pulumi

from pulumi_ray.core.problems import Problem
from pulumi_ray.runtime.inputs import with_unknowns
from pulumi_ray.runtime.python_values import plain_data
from pulumi_ray.runtime.reporting import IGNORED_RULES, report
from pulumi_ray.settings.load import Validator, load
from pulumi_ray.settings.parse import S


class Arguments:
    """Collects the problems of one constructor's arguments, until `accept` or `report`."""

    def __init__(self, name: object, opts: object) -> None:
        IGNORED_RULES.set(())  # a constructor that raised halfway has left its own behind
        self._problems: list[Problem] = []
        if not isinstance(opts, pulumi.ResourceOptions | None):
            self.add_type_error("opts", opts, "Pass a pulumi.ResourceOptions, or leave it out.")
        self.name = self._plain_name("name", name)
        if isinstance(name, Enum) and not (isinstance(name, str) and f"{name}" == self.name):
            self.add_type_error("name", name, "Pass its value, as in Name.TRAIN.value.")

    def object_name(self, value: object) -> str:
        """Returns the argument `object_name`, which defaults to the component's name."""
        return self._plain_name("object_name", value or self.name)

    def _plain_name(self, key: str, value: object) -> str:
        text, problems = plain_data(value, (key,), keep=lambda item: not isinstance(item, str))
        if isinstance(text, str) and text:
            return text
        message = f"The value is {_describe(value)}, but a name must be text known at preview."
        self.add(problems or [Problem((key,), message, 'Pass plain text, such as "train".')])
        return "unnamed"

    def parse(self, model: type[S], settings: Mapping[str, object], *path: str) -> S:
        spec, problems = load(model, with_unknowns(self.name, settings, path), lambda _: ())
        self.add(problem.under(*path) for problem in problems)
        return spec

    def parse_inline(self, component: type, key: str, model: type[S], value: object) -> S:
        """Parses an argument that takes either another component or a dict of its settings."""
        if isinstance(value, Mapping | None):
            return self.parse(model, value or {}, key)
        self.add_type_error(key, value, f"Pass a {component.__name__}, or a dict of its settings.")
        return model()

    def add_type_error(self, key: str, value: object, fix: str) -> None:
        message = f"The value is {_describe(value)}, which {key} does not take."
        self.add([Problem((key,), message, fix)])

    def add(self, problems: Iterable[Problem]) -> None:
        self._problems += problems

    def accept(
        self,
        model: type[S],
        settings: Mapping[str, object],
        validate: Validator[S] = lambda _: (),
    ) -> S:
        """Returns the component's own spec. Raises if it or an earlier argument has an error."""
        spec, problems = load(model, with_unknowns(self.name, settings), validate)
        self.report(problems)
        return spec

    def report(self, problems: Iterable[Problem]) -> None:
        """Reports these problems together with all that were collected."""
        report(self.name, [*self._problems, *problems])


def _describe(value: object) -> str:
    if isinstance(value, pulumi.Output):
        return "an Output"
    return repr(value) if value is None or value == "" else f"of the type {type(value).__name__}"
