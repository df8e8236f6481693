"""A Volcano queue's manifest, and the rules for its settings."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from pulumi_ray import rules
from pulumi_ray.core.data import Json, drop_empty, override
from pulumi_ray.core.placeholders import DeferredText
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.cluster_context import ClusterContext, QueueReference
from pulumi_ray.formats.located import Located
from pulumi_ray.kubernetes.labels import from_tags
from pulumi_ray.kubernetes.schedulers.volcano.settings import QueueSpec, VolcanoSpec
from pulumi_ray.kubernetes.types import resource_list
from pulumi_ray.kubernetes.validate import manifest_problems
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.names import Name
from pulumi_ray.upstream.volcano import API_VERSION, DEFAULT_QUEUE, ROOT_QUEUE

if TYPE_CHECKING:
    from pulumi_ray.kubernetes.platform import Platform

_POLICY_OF = {"deserved": "capacity", "parent": "capacity", "weight": "proportion"}
_RULES_FOR_SHARES = ("queue-amounts", "queue-exceeds-parent")


def queue_manifest(name: str, spec: QueueSpec) -> Json:
    guarantee = resource_list(spec.guarantee)
    fields = {
        "parent": spec.parent,
        "weight": spec.weight,
        "priority": spec.priority,
        "reclaimable": spec.reclaimable,
        "capability": resource_list(spec.capability),
        # The webhook wants as much deserved as is guaranteed, even under a policy that ignores it.
        "deserved": guarantee | resource_list(spec.deserved),
        "guarantee": drop_empty({"resource": guarantee}),
    }
    generated = {
        "apiVersion": API_VERSION,
        "kind": "Queue",
        "metadata": drop_empty({"name": name, "labels": from_tags(spec.tags)}),
        "spec": drop_empty(fields),
    }
    return override(generated, spec.manifest)


def unknown_queue_problems(
    key: str, queue: str | None, declared: Mapping[str, QueueSpec]
) -> list[Problem]:
    """Reports the setting `key` if it names a queue that is not among all that are declared."""
    if isinstance(queue, DeferredText):
        return []
    return rules.run_rules([QueueReference(Located(queue, (key,)), declared, is_complete=True)])


def queue_problems(name: str, platform: "Platform", context: ClusterContext) -> Iterator[Problem]:
    """Validates one of the platform's queues."""
    spec, volcano = platform.queues[name], platform.volcano
    if not volcano.enabled:
        message = f"The queue {name} needs Volcano, but Volcano is not enabled."
        yield error((), message, "Remove it, or enable Volcano.")
    if platform.has_every_queue:
        yield from unknown_queue_problems("parent", spec.parent, platform.queues)
    if not spec.existing:
        if name in (DEFAULT_QUEUE, ROOT_QUEUE):
            message = f"The queue {name} is created by Volcano itself."
            yield error((), message, "Mark it existing, or use another name.")
        yield from rules.name_problems(Name(name, "a queue", 63, "a Kubernetes label"))
        yield from _ignored_fields(spec, volcano)
        yield from _queue_with_autoscaler(spec, volcano)
    # Of someone else's queue that states no share, nothing is known that its children could exceed.
    has_unknown_share = spec.existing and not (spec.deserved or spec.guarantee)
    for problem in manifest_problems(queue_manifest(name, spec), context):
        if not (has_unknown_share and problem.rule in _RULES_FOR_SHARES):
            yield replace(problem, path=problem.path[1:2] if problem.path[:1] == ("spec",) else ())


def _ignored_fields(spec: QueueSpec, volcano: VolcanoSpec) -> Iterator[Problem]:
    """Reports the fields that Volcano would accept and then ignore."""
    for key, policy in _POLICY_OF.items():
        if getattr(spec, key) is not None and volcano.policy != policy:
            yield error(
                (key,),
                f"{key} is ignored by Volcano's {volcano.policy} policy.",
                f"Remove {key}, or set volcano.policy to {policy}.",
            )
    if spec.reclaimable is not None and not volcano.reclaim:
        yield error(
            ("reclaimable",),
            "reclaimable is ignored, since Volcano reclaims nothing.",
            "Remove reclaimable, or set volcano.reclaim to true.",
        )


@rule("queue-with-autoscaler")
def _queue_with_autoscaler(spec: QueueSpec, volcano: VolcanoSpec) -> Iterator[Problem]:
    """With a node autoscaler, a queue's `capability` or `guarantee` needs the `capacity` policy, on
    a Volcano that has scheduling gates."""
    if not volcano.node_autoscaler or volcano.gates_pods:
        return
    fix = f"Set volcano.policy to capacity, on {versions.SCHEDULING_GATES}."
    if spec.capability:
        message = "capability holds pods back, but the node autoscaler still buys nodes for them."
        yield warning(("capability",), message, fix)
    if spec.guarantee and volcano.policy == "proportion":
        message = (
            "The guarantee is taken out of the nodes that are there, and nothing buys nodes for "
            "it. Other queues' gangs may wait for ever."
        )
        yield warning(("guarantee",), message, fix)
