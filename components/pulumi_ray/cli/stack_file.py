"""Loads a stack file as Pulumi would pass it to the program."""

from pathlib import Path

from pulumi_ray.cli.files import Finding, finding_at
from pulumi_ray.environment import load
from pulumi_ray.environment.extends import Layer
from pulumi_ray.environment.settings import NO_ENVIRONMENT, EnvironmentSpec
from pulumi_ray.environment.validate import environment_problems
from pulumi_ray.formats.stack import Environment
from pulumi_ray.settings.files import paths_relative_to


def load_stack(environment: Environment) -> tuple[EnvironmentSpec | None, list[Finding]]:
    top = environment.place_of(())
    if (settings := environment.value.settings) is None:
        return None, [finding_at(top, NO_ENVIRONMENT)]
    with paths_relative_to(Path(environment.file).parent):
        spec, placed = load.load_environment(Layer(settings, environment), environment_problems)
    findings = (finding_at(place or top, problem) for problem, place in placed)
    return spec, sorted(findings, key=Finding.order)
