"""Judges what a user has passed to a component, and refuses all of its faults at once."""

from collections.abc import Iterable, Mapping
from enum import Enum

import pulumi

from pulumi_ray.core.problems import Problem
from pulumi_ray.runtime.inputs import with_unknowns
from pulumi_ray.runtime.python_values import plain_data
from pulumi_ray.runtime.reporting import report
from pulumi_ray.settings.load import Validator, load
from pulumi_ray.settings.parse import S


class Arguments:
    def __init__(self, name: object, opts: object) -> None:
        self._found: list[Problem] = []
        if not isinstance(opts, pulumi.ResourceOptions | None):
            self.add_type_error("opts", opts, "Pass a pulumi.ResourceOptions, or leave it out.")
        self.name = self._plain_name("name", name)
        if isinstance(name, Enum) and not (isinstance(name, str) and f"{name}" == self.name):
            self.add_type_error("name", name, "Pass its value, as in Name.TRAIN.value.")

    def object_name(self, given: object) -> str:
        return self._plain_name("object_name", given or self.name)

    def _plain_name(self, key: str, given: object) -> str:
        text, problems = plain_data(given, (key,), keep=lambda value: not isinstance(value, str))
        if isinstance(text, str) and text:
            return text
        message = f"is {_what(given)}, but a name must be text that is known at preview."
        self._found += problems or [Problem((key,), message, 'Pass plain text, such as "train".')]
        return "unnamed"

    def parse(self, model: type[S], given: Mapping[str, object], *path: str) -> S:
        spec, problems = load(model, with_unknowns(self.name, given, path), lambda _: ())
        self._found += (problem.under(*path) for problem in problems)
        return spec

    def parse_inline(self, component: type, key: str, model: type[S], given: object) -> S:
        """The settings that were given where another component could have been."""
        if isinstance(given, Mapping | None):
            return self.parse(model, given or {}, key)
        self.add_type_error(key, given, f"Pass a {component.__name__}, or a dict of its settings.")
        return model()

    def add_type_error(self, key: str, given: object, fix: str) -> None:
        """An argument of the wrong type."""
        self._found.append(Problem((key,), f"is {_what(given)}.", fix))

    def add(self, problems: Iterable[Problem]) -> None:
        self._found += problems

    def accept(
        self, model: type[S], settings: Mapping[str, object], review: Validator[S] = lambda _: ()
    ) -> S:
        """The component's own spec, unless it or an argument before it has an error."""
        spec, problems = load(model, with_unknowns(self.name, settings), review)
        self.report(problems)
        return spec

    def report(self, problems: Iterable[Problem]) -> None:
        report(self.name, [*self._found, *problems])


def _what(value: object) -> str:
    if isinstance(value, pulumi.Output):
        return "an Output"
    return repr(value) if value is None or value == "" else f"of the type {type(value).__name__}"
