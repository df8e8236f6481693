"""Stack files, read as Pulumi would hand them to the program."""

from pulumi_ray.cli.files import Finding, located
from pulumi_ray.core.data import dig
from pulumi_ray.review import load
from pulumi_ray.review.environment import environment_problems
from pulumi_ray.spec.environment import SECURE_VALUE, EnvironmentSpec


def environment(file: str, document: object, key: str) -> tuple[EnvironmentSpec, list[Finding]]:
    settings = dig(document, "config", key)
    spec, problems = load(EnvironmentSpec, settings, environment_problems)
    if _has_secure_value(settings):
        problems = [SECURE_VALUE]
    findings = [located(file, document, problem, "config", key) for problem in problems]
    return spec, sorted(findings, key=lambda finding: finding.line or 0)


def _has_secure_value(value: object) -> bool:
    if isinstance(value, dict):
        is_one = list(value) == ["secure"] and isinstance(value["secure"], str)
        return is_one or any(map(_has_secure_value, value.values()))
    return isinstance(value, list) and any(map(_has_secure_value, value))
