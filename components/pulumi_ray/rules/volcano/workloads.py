"""Rules for workloads under Volcano."""

from collections.abc import Iterator

from pulumi_ray.core.problems import Problem, closest_match, listed, suggestion
from pulumi_ray.core.quantity import show
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats import gang_resources
from pulumi_ray.formats.manifest import (
    QUEUE_LABEL_PATH,
    QueueReference,
    Workload,
    child_queues,
    queue_ancestry,
)
from pulumi_ray.upstream import versions
from pulumi_ray.upstream.volcano import DEFAULT_QUEUE, QUEUE_LABEL, ROOT_QUEUE


def _sum(resource: str, terms: list[gang_resources.PodSet]) -> str:
    return " + ".join(
        f"{f'{pods} x ' if pods > 1 else ''}{show(resource, each[resource])} for {name}"
        for name, pods, each in terms
        if pods and each.get(resource)
    )


def _excess(workload: Workload, terms: list[gang_resources.PodSet]) -> tuple[str, str] | None:
    """The first queue, from the workload's own upwards, that is too small, and by what."""
    needed, own = gang_resources.total_resources(terms), workload.queue.text or DEFAULT_QUEUE
    for name, queue in queue_ancestry(own, workload.context.queues).items():
        over = [
            f"{show(resource, needed[resource])} {resource} where it allows {show(resource, most)}"
            f" ({_sum(resource, terms)})"
            for resource, most in gang_resources.parse_quantities(
                queue.at("spec", "capability")
            ).items()
            # Volcano reads zero CPU or memory as no limit.
            if needed.get(resource, 0) > most and (most or resource not in ("cpu", "memory"))
        ]
        if over:
            return name, listed(over)
    return None


@rule("gang-exceeds-queue", Workload)
def gang_exceeds_queue(workload: Workload) -> Iterator[Problem]:
    """The head, the fewest workers and a job's submitter must fit the queue's capability together,
    or Volcano never starts any of them."""
    if excess := _excess(workload, gang_resources.min_gang(workload)):
        queue, over = excess
        yield error(
            workload.queue.path,
            f"the smallest gang cannot fit the queue {queue}, so it would wait for ever: it needs "
            f"{over}.",
            "Raise the queue's capability, or ask for fewer or smaller pods at the least.",
        )


@rule("gang-outgrows-queue", Workload)
def gang_outgrows_queue(workload: Workload) -> Iterator[Problem]:
    """The autoscaler's sidecar is no part of the gang that Volcano admits, yet counts against the
    queue. And workers beyond the queue's capability stay pending."""
    if _excess(workload, gang_resources.min_gang(workload)):
        return
    if excess := _excess(workload, gang_resources.min_gang_with_autoscaler(workload)):
        yield warning(
            workload.queue.path,
            f"with the autoscaler's sidecar the smallest gang outgrows the queue {excess[0]}, so "
            f"it may be admitted and never start: it needs {excess[1]}.",
            "Raise the queue's capability by the size of the sidecar.",
        )
    elif excess := _excess(workload, gang_resources.max_gang(workload)):
        yield warning(
            workload.queue.path,
            f"at its max the workload outgrows the queue {excess[0]}, so the last workers would "
            f"stay pending: it needs {excess[1]}.",
            "Lower a group's max, or raise the queue's capability.",
        )


@rule("queue-not-leaf", Workload)
def queue_not_leaf(workload: Workload) -> Iterator[Problem]:
    """Only a queue with no children runs workloads."""
    name = workload.queue.text
    children = child_queues(name, workload.context.queues)
    if name and (children or name == ROOT_QUEUE):
        yield error(
            workload.queue.path,
            f"the queue {name} is a parent, and Volcano runs workloads only in leaf queues.",
            f"Use {listed(children or [DEFAULT_QUEUE], 'or')}.",
        )


@rule("queue-unknown", QueueReference)
def queue_unknown(queue: QueueReference) -> Iterator[Problem]:
    """Volcano refuses what names a missing queue. A stack declares each queue that it uses, and
    manifests are judged if there are queues among them."""
    name, declared = queue.name, queue.declared
    if name.text in ("", DEFAULT_QUEUE, ROOT_QUEUE, *declared):
        return
    if queue.is_complete:
        how = f"it under queues, as `{name.text}: {{existing: true}}` if someone else manages it."
        meant = closest_match(name.text, declared)
        yield error(
            name.path,
            f"the queue {name.text} is not declared, and Volcano refuses what names a missing one.",
            f"Did you mean {meant}? Otherwise declare {how}" if meant else f"Declare {how}",
        )
    elif declared:
        yield warning(
            name.path,
            f"the queue {name.text} is not among these files' queues, and Volcano refuses a gang "
            "whose queue is missing.",
            suggestion(name.text, declared, "Add it, or make sure that the cluster has it."),
        )


@rule("queue-label-misplaced", Workload)
def queue_label_misplaced(workload: Workload) -> Iterator[Problem]:
    """KubeRay reads the queue from a label of the top-level object, and from nowhere else."""
    templates = (group.spec.at("template", *QUEUE_LABEL_PATH) for group in workload.groups)
    for part in (workload.root.at("metadata", "annotations", QUEUE_LABEL), *templates):
        if part and part.text != workload.queue.text:
            yield warning(
                part.path,
                f"the queue {part.text} is named where KubeRay does not look, so the gang goes to "
                f"{workload.queue.text or DEFAULT_QUEUE}.",
                f"Make it a label in the {workload.kind}'s own metadata.",
            )


@rule("volcano-operator", Workload)
def volcano_operator(workload: Workload) -> Iterator[Problem]:
    """Workloads on which some versions of the operator crash or hang under Volcano."""
    kuberay, selector = workload.context.kuberay, workload.root.at("spec", "clusterSelector")
    if not workload.under_volcano:
        return
    if selector.value and not workload.cluster and versions.JOB_OWNS_GANG.holds(kuberay=kuberay):
        yield error(
            selector.path,
            f"under Volcano, KubeRay {kuberay} leaves a RayJob that has only a clusterSelector "
            "Initializing for ever.",
            "Give the job a rayClusterSpec, or submit it to that cluster with `ray job submit`.",
        )
    replicas = workload.head.spec.at("replicas")
    if workload.cluster and not (replicas or versions.HEAD_WITHOUT_REPLICAS.holds(kuberay=kuberay)):
        yield error(
            replicas.path,
            f"under Volcano, KubeRay {kuberay} crashes on a head with no replicas.",
            f"Set replicas: 1 on the head, or use {versions.HEAD_WITHOUT_REPLICAS}.",
        )
