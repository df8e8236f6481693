"""What is wrong with an environment, given how its stack file spells it."""

from dataclasses import replace

from pulumi_ray import check
from pulumi_ray.core.problems import Path, Problem, errors
from pulumi_ray.documents.stack import Configured


def spelling_problems(environment: Configured) -> list[Problem]:
    ignored = (environment.settings or {}).get("ignore_rules")
    found = check.judge([environment], ignored if isinstance(ignored, list) else ())
    for rival in environment.rivals:
        message = f"is set as {rival} too, and Pulumi takes now one and now the other."
        found.append(Problem((), message, "Keep one of the two.", severity="warning"))
    return found


def with_causes(problems: list[Problem], spelling: list[Problem]) -> list[Problem]:
    """Both, as one finding where a value is refused for what its spelling made of it."""
    causes: dict[Path, Problem] = {each.path: each for each in spelling}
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
