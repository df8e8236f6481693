"""Stack files, read as Pulumi would hand them to the program."""

from pathlib import Path

from pulumi_ray.cli.files import Environment, Finding, located
from pulumi_ray.core.problems import Problem
from pulumi_ray.review import load
from pulumi_ray.review.environment import environment_problems
from pulumi_ray.review.stack_file import spelling_problems, with_causes
from pulumi_ray.spec.environment import (
    NO_ENVIRONMENT,
    SECURE_VALUE,
    EnvironmentSpec,
    wrapping_problems,
)
from pulumi_ray.spec.files import paths_relative_to


def judge(environment: Environment) -> tuple[EnvironmentSpec | None, list[Finding]]:
    file, document, value = environment
    spec, problems = None, _unusable(environment)
    if not problems:
        with paths_relative_to(Path(file).parent):
            spec, problems = load(EnvironmentSpec, value.settings or {}, environment_problems)
        problems = with_causes(problems, spelling_problems(value))
    findings = [located(file, document, problem, *value.path) for problem in problems]
    return spec, sorted(findings, key=lambda finding: finding.line or 0)


def _unusable(environment: Environment) -> list[Problem]:
    if _has_secure_value(environment.value.written):
        return [SECURE_VALUE]
    settings = environment.value.settings
    return [NO_ENVIRONMENT] if settings is None else wrapping_problems(settings)


def _has_secure_value(value: object) -> bool:
    if isinstance(value, dict):
        is_one = list(value) == ["secure"] and isinstance(value["secure"], str)
        return is_one or any(map(_has_secure_value, value.values()))
    return isinstance(value, list) and any(map(_has_secure_value, value))
