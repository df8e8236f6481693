"""Rules for workloads under Volcano."""

from collections.abc import Iterator

from pulumi_ray.check import gang
from pulumi_ray.check.manifest import Workload, lineage
from pulumi_ray.check.rules import error, rule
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
