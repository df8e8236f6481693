"""The rule for Ray's label selectors, which choose among a cluster's groups."""

from collections.abc import Iterator

from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats.capacity import GroupCapacity, group_capacities
from pulumi_ray.formats.serve import ServeConfig
from pulumi_ray.upstream import gpus


@rule("label-unmatched", ServeConfig)
def label_unmatched(config: ServeConfig) -> Iterator[Problem]:
    """Some group has the labels that a deployment selects, unless it has a fallback."""
    groups = group_capacities(config.workload)
    for deployment in config.deployments:
        options = deployment.at("ray_actor_options")
        if not (groups and config.is_valid(deployment)) or options.at("fallback_strategy").items:
            continue
        of_bundles = deployment.at("placement_group_bundle_label_selector").items
        for selector in (options.at("label_selector"), *of_bundles):
            tests = selector.texts.items()
            if not any(
                group.pods and all(_may_pass(group, *test) for test in tests) for group in groups
            ):
                yield warning(
                    selector.path,
                    f"No group has {listed(f'{label}={test}' for label, test in tests)}, so "
                    f"{deployment.at('name').text} would wait for ever.",
                    "Add it to a group's labels, which are Ray's and not those of its nodes or "
                    "pods, or select another.",
                )


def _may_pass(group: GroupCapacity, label: str, test: str) -> bool:
    """A test is a value or `in(a, b)`, with a ! before it for the opposite."""
    if (labels := group.labels) is None:
        return True
    text, is_negated = test.removeprefix("!"), test.startswith("!")
    is_list = text.startswith(("in(", "("))
    values = text.partition("(")[2].rstrip(")").replace(" ", "").split(",") if is_list else [text]
    if label == gpus.RAY_LABEL and label not in labels:
        return is_negated or any(map(group.may_detect, values))
    is_set_by_ray = str(label).startswith("ray.io/") and label not in labels
    return is_set_by_ray or (labels.get(label) in values) != is_negated
