"""Rules for workloads under Volcano."""

from collections.abc import Iterator

from pulumi_ray.check import gang
from pulumi_ray.check.manifest import Workload, children_of, lineage
from pulumi_ray.check.rules import error, rule, warning
from pulumi_ray.problems import Problem, listed
from pulumi_ray.quantity import show


def _excess(workload: Workload, needed: gang.Resources) -> tuple[str, str] | None:
    """The first queue, from the workload's own upwards, that is too small, and by what."""
    for name, queue in lineage(workload.queue.text or "default", workload.around.queues).items():
        over = [
            f"{show(resource, needed[resource])} {resource} where it allows {show(resource, most)}"
            for resource, most in gang.amounts(queue.at("spec", "capability")).items()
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
    if excess := _excess(workload, gang.smallest(workload)):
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
    if _excess(workload, gang.smallest(workload)):
        return
    if excess := _excess(workload, gang.with_autoscaler(workload)):
        yield warning(
            workload.queue.path,
            f"with the autoscaler's sidecar the smallest gang outgrows the queue {excess[0]}, so "
            f"it may be admitted and never start: it needs {excess[1]}.",
            "Raise the queue's capability by the size of the sidecar.",
        )
    elif excess := _excess(workload, gang.largest(workload)):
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
    children = children_of(name, workload.around.queues)
    if name and (children or name == "root"):
        yield error(
            workload.queue.path,
            f"the queue {name} is a parent, and Volcano runs workloads only in leaf queues.",
            f"Use {listed(children or ['default'], 'or')}.",
        )
