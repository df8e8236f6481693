"""Finds the values of the original that a conversion cannot read, and so would lose in silence."""

from pulumi_ray import rules
from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.problems import Problem
from pulumi_ray.formats.cluster_context import ClusterContext
from pulumi_ray.formats.launcher import is_launcher

SCHEMA_RULES = ("field-invalid", "field-unknown", "launcher-key", "node-config")
# A manifest's flags reach the stack file as they are written. A launcher's are parsed first.
_FLAG_RULES = ("start-flag-value", "start-flag-repeated")


def unreadable_values(document: Json, context: ClusterContext) -> list[Problem]:
    """Returns what `check` says of those values, which it can no longer find in the stack file."""
    problems = []
    for problem in rules.check_document(document, context):
        is_present = dig(document, *problem.path) is not None
        is_misshapen = problem.rule in SCHEMA_RULES and problem.severity == "error" and is_present
        if is_misshapen or (problem.rule in _FLAG_RULES and is_launcher(document)):
            problems.append(problem)
    return problems
