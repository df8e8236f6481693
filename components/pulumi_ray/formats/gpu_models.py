"""The models of GPU on the nodes that a pod may land on."""

from collections.abc import Iterator

from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.upstream import gpus

_TERMS = (
    *("affinity", "nodeAffinity"),
    *("requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"),
)


def gpu_models(pod: Located) -> frozenset[str] | None:
    """Returns the models that a pod's spec allows, or None if it does not tell."""
    selected = [(label, [value.text]) for label, value in pod.at("nodeSelector").entries.items()]
    models: frozenset[str] = frozenset()
    for term in pod.at(*_TERMS).items or [NOTHING]:  # a node has to match only one term
        of_term = gpus.possible_models([*selected, *allowed_values(term.at("matchExpressions"))])
        if of_term is None:
            return None
        models |= of_term
    return models


def allowed_values(requirements: Located) -> Iterator[tuple[str, list[str]]]:
    """Yields each label that the requirements of a pod or a node pool limit, with its values."""
    for requirement in requirements.items:
        if requirement.at("operator").text == "In":
            values = [value.text for value in requirement.at("values").items]
            yield requirement.at("key").text, values
