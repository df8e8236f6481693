"""The models of GPU on the nodes that a pod may land on."""

from pulumi_ray.formats.located import Located
from pulumi_ray.formats.node_affinity import Requirement, named_values, node_terms
from pulumi_ray.upstream import gpus


def gpu_models(pod: Located) -> frozenset[str] | None:
    """Returns the models that a pod's spec allows, or None if it does not tell."""
    models: frozenset[str] = frozenset()
    for term in node_terms(pod):
        if (of_term := models_meeting(term)) is None:
            return None
        models |= of_term
    return models


def models_meeting(requirements: list[Requirement]) -> frozenset[str] | None:
    """Returns the models of the nodes that meet a pod's or a node pool's requirements."""
    allowed = ((label, named_values(requirements, label) or ()) for label in gpus.NODE_LABELS)
    return gpus.possible_models(allowed)
