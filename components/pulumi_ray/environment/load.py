"""What is wrong with an environment, given the files that it is written in."""

from dataclasses import replace

from pulumi_ray import rules
from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import KeyPath, Problem, errors
from pulumi_ray.environment import extends
from pulumi_ray.environment.settings import SECURE_VALUE, EnvironmentSpec, wrapping_problems
from pulumi_ray.formats.stack import ConfigValue, Place
from pulumi_ray.settings.load import Validator, load

Placed = tuple[Problem, Place | None]


def load_environment(
    top: extends.Layer, validator: Validator[EnvironmentSpec]
) -> tuple[EnvironmentSpec | None, list[Placed]]:
    """The spec, and each problem with the place that wrote its value."""
    try:
        layers = extends.layers_of(top)
    except extends.ExtendsError as error:
        return None, [(error.problem, error.place)]
    if unusable := [
        (problem, each.source.place_of(problem.path))
        for each in layers
        if each.source
        for problem in _unusable(each.source.value)
    ]:
        return None, list(unusable)
    settings = extends.merged(layers)
    spec, problems = load(EnvironmentSpec, settings, validator)
    spelling = [
        problem
        for each in layers
        if each.source
        for problem in spelling_problems(each.source.value, settings)
        if extends.writer_of(problem.path, layers) is each
    ]
    placed = []
    for problem in (*_with_causes(problems, spelling), *extends.idle_removals(layers)):
        source = extends.writer_of(problem.path, layers).source
        placed.append((problem, source.place_of(problem.path) if source else None))
    return spec, placed


def _unusable(environment: ConfigValue) -> list[Problem]:
    if _has_secure_value(environment.raw):
        return [SECURE_VALUE]
    return wrapping_problems(environment.settings or {})


def _has_secure_value(value: object) -> bool:
    if isinstance(value, dict):
        is_one = list(value) == ["secure"] and isinstance(value["secure"], str)
        return is_one or any(map(_has_secure_value, value.values()))
    return isinstance(value, list) and any(map(_has_secure_value, value))


def spelling_problems(environment: ConfigValue, settings: Json) -> list[Problem]:
    """`settings` are those of all layers together."""
    ignored = settings.get("ignore_rules")
    found = rules.run_rules([environment], ignored if isinstance(ignored, list) else ())
    for rival in environment.duplicate_keys:
        message = f"is set as {rival} too, and Pulumi takes now one and now the other."
        found.append(Problem((), message, "Keep one of the two.", severity="warning"))
    return found


def _with_causes(problems: list[Problem], spelling: list[Problem]) -> list[Problem]:
    """Both, as one finding where a value is refused for what its spelling made of it."""
    causes: dict[KeyPath, Problem] = {each.path: each for each in spelling}
    refusals = errors(problems)
    refused = {each.path for each in refusals}
    explained = [
        _explained(each, causes[each.path]) if each in refusals and each.path in causes else each
        for each in problems
    ]
    return explained + [each for each in spelling if each.path not in refused]


def _explained(refusal: Problem, cause: Problem) -> Problem:
    if "quotes" in refusal.fix:
        return refusal
    return replace(refusal, fix=f"{cause.message} {cause.fix}")
