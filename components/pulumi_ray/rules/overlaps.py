"""One fault gives one finding, though a rule for all fields and one for its subject both see it."""

from pulumi_ray.core.problems import Problem, errors
from pulumi_ray.core.rules import FIELD_RULES
from pulumi_ray.formats.custom_resource import CustomResource
from pulumi_ray.formats.located import is_within


def without_overlaps(problems: list[Problem], resource: CustomResource) -> list[Problem]:
    mistyped = [each.path for each in resource.misfits if each.kind == "mistyped"]
    missing = [each.path for each in resource.misfits if each.kind == "missing"]

    def follows_from_shape(problem: Problem) -> bool:
        """It is about a place that is empty only because of a wrong key or type."""
        hidden = any(is_within(problem.path[:-1], path) for path in mistyped)
        return hidden or any(
            is_within(problem.path, path) for path in resource.paths_emptied_by_typos
        )

    own = [each for each in problems if not follows_from_shape(each)]
    explained = [each.path for each in errors(own) if each.rule not in FIELD_RULES]

    ports_collide = any(each.rule == "port-collision" for each in errors(own))

    def is_explained(problem: Problem) -> bool:
        if ports_collide and problem.path[-1] == "containerPort":
            return problem.path not in mistyped
        if problem.path in missing:
            return any(is_within(path, problem.path) for path in explained)
        return problem.path in explained

    return [each for each in own if each.rule not in FIELD_RULES or not is_explained(each)]
