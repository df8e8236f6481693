"""Loads an environment from its layers of files, and gives each finding a file and a line."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pulumi_ray import rules
from pulumi_ray.core.data import walk
from pulumi_ray.core.problems import Problem, errors
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.environment import extends
from pulumi_ray.environment.settings import (
    EnvironmentSpec,
    secure_value_problems,
    wrapping_problems,
)
from pulumi_ray.formats.stack import ConfigValue, Place
from pulumi_ray.settings.load import load
from pulumi_ray.settings.parse import Validator, without_ignored

Placed = tuple[Problem, Place | None]
# Where `import` lists what it could not convert. It is no setting, so no component takes it.
NOT_READY = "not_ready"


def load_environment(
    top: extends.Layer, validator: Validator[EnvironmentSpec]
) -> tuple[EnvironmentSpec | None, list[Placed]]:
    """Returns the spec, or None if a file is unusable, and each problem with its place."""
    try:
        layers = extends.load_layers(top)
    except extends.ExtendsError as failure:
        return None, [(failure.problem, failure.place)]
    if unusable := list(_unusable_files(layers)):
        return None, unusable
    settings = dict(extends.merge_layers(layers))
    left_to_do = list(_not_ready(settings.pop(NOT_READY, None)))
    spec, problems = load(EnvironmentSpec, settings, validator)
    spelling = [
        problem
        for layer in layers
        if layer.source
        for problem in _spelling_problems(layer.source.value)
        if extends.layer_that_set(problem.path, layers) is layer
    ]
    problems = _merge_causes(problems, without_ignored(spelling, spec))
    problems += without_ignored(extends.null_removes_nothing(layers), spec)
    placed = []
    for problem in (*left_to_do, *problems):
        source = extends.layer_that_set(problem.path, layers).source
        placed.append((problem, source.place_of(problem.path) if source else None))
    return spec, placed


@rule("import-not-ready", mandatory=True)
def _not_ready(points: object) -> Iterator[Problem]:
    """Nothing is left under `not_ready`, where `import` lists what it could not convert."""
    fix = f"Once you have dealt with this, or know that you need not, delete it from {NOT_READY}."
    if isinstance(points, list):
        for index, point in enumerate(points):
            yield error((NOT_READY, index), f"The import left this to do: {point}", fix)
    elif points:
        yield error((NOT_READY,), f"The import left this to do: {points}", fix)


def _unusable_files(layers: Sequence[extends.Layer]) -> Iterator[Placed]:
    for _, source in layers:
        if source:
            has_secret = any(_is_secure(value) for _, value in walk(source.value.raw))
            problems = list(secure_value_problems(has_secret))
            for problem in problems or wrapping_problems(source.value.settings or {}):
                yield problem, source.place_of(problem.path)


def _is_secure(value: object) -> bool:
    """Whether this is how Pulumi stores an encrypted value."""
    if not isinstance(value, dict):
        return False
    return list(value) == ["secure"] and isinstance(value["secure"], str)


def _spelling_problems(environment: ConfigValue) -> Iterator[Problem]:
    """Yields what only the file's text shows, such as a value that needs quotes."""
    yield from rules.run_rules([environment])
    yield from _config_key_repeated(environment)


@rule("config-key-repeated")
def _config_key_repeated(environment: ConfigValue) -> Iterator[Problem]:
    """`ray:environment` is not also set under another spelling, such as `environment`."""
    for key in environment.duplicate_keys:
        message = f"The environment is set as {key} too, and Pulumi may use either on each run."
        yield warning((), message, "Keep one of the two.")


def _merge_causes(problems: list[Problem], spelling: list[Problem]) -> list[Problem]:
    """Returns both lists. A finding about an invalid value's spelling joins that value's error."""
    causes = {problem.path: problem.message for problem in spelling}
    invalid = {problem.path for problem in errors(problems)}
    merged = []
    for problem in problems:
        if problem.severity == "error" and problem.path in causes:
            problem = replace(problem, message=f"{problem.message} {causes[problem.path]}")
        merged.append(problem)
    return merged + [problem for problem in spelling if problem.path not in invalid]
