"""Which nodes a pod may land on, in terms that any cluster with Karpenter understands."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import DeferredText, as_preview
from pulumi_ray.formats import node_affinity
from pulumi_ray.kubernetes.workloads.pod_settings import Pods, WorkerPods
from pulumi_ray.upstream import karpenter
from pulumi_ray.upstream.names import GPU

WORKERS_TAINT, SPOT_TAINT = "pulumi-ray/workers", "pulumi-ray/spot"
HEADS_POOL = "ray-heads"

_TERMS = ("spec", *node_affinity.TERMS)


def is_spot(pods: Pods) -> bool:
    is_selected = pods.node_selector.get(karpenter.CAPACITY_TYPE) == karpenter.SPOT
    return is_selected or (isinstance(pods, WorkerPods) and bool(pods.spot))


def taints_for(pods: Pods) -> list[str]:
    """Returns the taints of the nodes that are meant for these pods. Heads' nodes have none."""
    taints = []
    if pods.gpu:
        taints.append(GPU)
    elif isinstance(pods, WorkerPods) or pods.instance_types or pods.node_selector:
        taints.append(WORKERS_TAINT)
    if is_spot(pods):
        taints.append(SPOT_TAINT)
    return taints


def as_submitter(head: Pods) -> Pods:
    """A job's submitter runs the head's image, and so goes where the head does, but for a GPU."""
    return head.model_copy(update={"gpu": 0, "instance_types": []}) if head.gpu else head


def with_node_constraints(template: Json, pods: Pods, has_node_autoscaler: bool) -> Json:
    """Adds node affinity and tolerations to a pod template.

    Call it after the overrides, whose lists would otherwise replace these silently.
    """
    states_spot = isinstance(pods, WorkerPods) and pods.spot is not None
    if not (has_node_autoscaler or pods.instance_types or states_spot):
        return template
    written, taints = json.dumps(as_preview(template), default=str), taints_for(pods)
    requirements = []
    if states_spot or karpenter.CAPACITY_TYPE not in written:
        requirements.append(
            node_requirement(karpenter.CAPACITY_TYPE, [karpenter.SPOT], is_spot(pods))
        )
    if pods.instance_types:
        requirements.append(
            node_requirement(karpenter.INSTANCE_TYPE, sorted({*pods.instance_types}))
        )
    elif karpenter.ARCHITECTURE not in written:  # Arm is cheaper, and would win
        requirements.append(node_requirement(karpenter.ARCHITECTURE, ["amd64"]))
    if taints:
        requirements.append(node_requirement(karpenter.NODE_POOL, [HEADS_POOL], is_among=False))

    def narrowed(terms: object) -> object:
        if not isinstance(terms, list | None):
            return terms
        narrow = partial(_extended, requirements)
        return [_edit_at(term, ("matchExpressions",), narrow) for term in terms or [{}]]

    tolerations = [{"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in taints]
    result: Json = _edit_at(template, _TERMS, narrowed)
    if tolerations:
        result = _edit_at(result, ("spec", "tolerations"), partial(_extended, tolerations))
    return result


def node_requirement(label: str, values: list[str], is_among: bool = True) -> Json:
    return {"key": label, "operator": "In" if is_among else "NotIn", "values": values}


def _extended(more: list[Json], items: object) -> object:
    if not isinstance(items, list | None):
        return items
    return [*(items or []), *(item for item in more if item not in (items or []))]


def _edit_at(value: Any, path: tuple[str, ...], edit: Callable[[Any], object]) -> Any:
    """Returns `value` with `edit` applied at `path`.

    An override may hold an Output anywhere on the way, or a shape that the rules will refuse.
    """
    if isinstance(value, DeferredText):
        return DeferredText(value, lambda known: _edit_at(known, path, edit), value)
    if not path:
        return edit(value)
    if not isinstance(value, dict | None):
        return value
    holder = value or {}
    return holder | {path[0]: _edit_at(holder.get(path[0]), path[1:], edit)}
