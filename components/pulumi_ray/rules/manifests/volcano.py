"""Rules for what Volcano's webhook refuses in a queue, and for the workloads in a queue."""

import re
from collections.abc import Iterator

from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.quantity import amount, show
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.gang_resources import (
    PodSet,
    Resources,
    add_resources,
    max_gang,
    min_gang,
    min_gang_with_autoscaler,
    parse_quantities,
    total_resources,
)
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import (
    QUEUE_LABEL_PATH,
    Queue,
    Workload,
    child_queues,
    queue_ancestry,
)
from pulumi_ray.upstream.names import SUBDOMAIN
from pulumi_ray.upstream.volcano import DEFAULT_QUEUE, QUEUE_LABEL, ROOT_QUEUE

_MAX_DEPTH = 5
_AMOUNT_PATHS = {
    "guarantee": ("spec", "guarantee", "resource"),
    "deserved": ("spec", "deserved"),
    "capability": ("spec", "capability"),
}


def _amounts(queue: Located, field: str) -> Resources:
    return parse_quantities(queue.at(*_AMOUNT_PATHS[field]))


@rule("name", Queue)
def queue_name(queue: Queue) -> Iterator[Problem]:
    """A queue's name is a DNS name."""
    metadata = queue.root.at("metadata")
    if not queue.context.from_files or metadata.at("generateName"):
        return  # a stack's queue has its name validated as a setting
    if not re.fullmatch(SUBDOMAIN, queue.name):
        message = f"{queue.name!r} cannot be the name of a queue."
        yield error(metadata.at("name").path, message, "Use lower-case letters, digits and dashes.")


@rule("queue-amounts", Queue)
def queue_amounts(queue: Queue) -> Iterator[Problem]:
    """Amounts are quantities of zero or more, with guarantee <= deserved <= capability under either
    policy. The weight is from 1 to 65535."""
    for path in _AMOUNT_PATHS.values():
        for quantity in queue.root.at(*path).entries.values():
            if (value := amount(quantity.text)) is None or value < 0:
                message = f"{quantity.text!r} is not a quantity of zero or more."
                yield error(quantity.path, message, "Write it like 8, 500m or 64Gi.")
    guarantee, deserved, capability = (_amounts(queue.root, field) for field in _AMOUNT_PATHS)
    for name, value in guarantee.items():
        if name not in deserved or deserved[name] < value:
            yield error(
                queue.root.at(*_AMOUNT_PATHS["guarantee"], name).path,
                f"{show(name, value)} {name} is guaranteed but not deserved, which Volcano refuses "
                "under either policy.",
                "Make deserved at least as large as the guarantee.",
            )
    for name, value in deserved.items():
        if value > capability.get(name, value):
            yield error(
                queue.root.at(*_AMOUNT_PATHS["capability"], name).path,
                f"The capability of {show(name, capability[name])} {name} is below the "
                f"{show(name, value)} that the queue deserves or is guaranteed.",
                "Raise the capability, or lower the other.",
            )
    if not 1 <= (weight := queue.root.at("spec", "weight")).number(1) <= 65535:
        yield error(weight.path, f"{weight.text} is not a valid weight.", "Use 1 to 65535.")


@rule("queue-parent", Queue)
def queue_parent(queue: Queue) -> Iterator[Problem]:
    """A queue's parent exists, is not the queue itself or below it, and the tree is at most five
    queues deep."""
    parent, queues = queue.root.at("spec", "parent"), queue.context.queues
    ancestors = queue_ancestry(parent.text, queues)
    if queue.name in ancestors:
        # In files each queue has a line of its own to show. A stack reports the cycle once.
        first = next((name for name in queues if name in ancestors), None)
        if queue.context.from_files or queue.name == first:
            message = f"The parents form a circle: {' -> '.join([queue.name, *ancestors])}."
            yield error(parent.path, message, "Remove one of these parents.")
    elif len(ancestors.keys() - {ROOT_QUEUE}) >= _MAX_DEPTH:
        message = f"The queue is more than {_MAX_DEPTH} levels deep, which Volcano refuses."
        yield error(parent.path, message, "Give it a parent nearer the root.")
    elif queue.context.from_files and parent.text not in ("", ROOT_QUEUE, DEFAULT_QUEUE, *queues):
        message = f"The parent {parent.text} is not among these queues, and must exist first."
        yield warning(parent.path, message, "Add it, or make sure that the cluster has it.")


@rule("queue-exceeds-parent", Queue)
def queue_exceeds_parent(queue: Queue) -> Iterator[Problem]:
    """A queue's capability fits its ancestors', and what children deserve or are guaranteed fits,
    together, what their parent has. A parent that states none has none."""
    queues = queue.context.queues
    ancestors = queue_ancestry(queue.root.at("spec", "parent").text, queues)
    ancestors.pop(ROOT_QUEUE, None)
    for name, value in _amounts(queue.root, "capability").items():
        limits = ((key, _amounts(ancestors[key], "capability").get(name)) for key in ancestors)
        ancestor, limit = next(((key, limit) for key, limit in limits if limit), ("", value))
        if value > limit:
            yield error(
                queue.root.at(*_AMOUNT_PATHS["capability"], name).path,
                f"{show(name, value)} {name} is more than the {show(name, limit)} that its "
                f"ancestor {ancestor} may use.",
                f"Lower it, or raise the capability of {ancestor}.",
            )
    if queue.name == ROOT_QUEUE:
        return
    children = child_queues(queue.name, queues).values()
    for field in ("guarantee", "deserved"):
        own = _amounts(queue.root, field)
        for name, value in add_resources(*(_amounts(child, field) for child in children)).items():
            if value > own.get(name, 0):
                yield error(
                    queue.root.at(*_AMOUNT_PATHS[field]).path,
                    f"The children's {field} adds up to {show(name, value)} {name}, more than the "
                    f"{show(name, own.get(name, 0))} of {queue.name} itself.",
                    f"Raise the {field} of {queue.name}, or lower its children's.",
                )


def _format_sum(resource: str, gang: list[PodSet]) -> str:
    return " + ".join(
        f"{f'{pods} x ' if pods > 1 else ''}{show(resource, per_pod[resource])} for {name}"
        for name, pods, per_pod in gang
        if pods and per_pod.get(resource)
    )


def _exceeded_queue(workload: Workload, gang: list[PodSet]) -> tuple[str, str] | None:
    """Returns the first queue, from the workload's own upwards, that is too small, and why."""
    needed, own = total_resources(gang), workload.queue.text or DEFAULT_QUEUE
    for name, queue in queue_ancestry(own, workload.context.queues).items():
        excess = [
            f"{show(resource, needed[resource])} {resource} where it allows {show(resource, limit)}"
            f" ({_format_sum(resource, gang)})"
            for resource, limit in _amounts(queue, "capability").items()
            # Volcano reads zero CPU or memory as no limit.
            if needed.get(resource, 0) > limit and (limit or resource not in ("cpu", "memory"))
        ]
        if excess:
            return name, listed(excess)
    return None


@rule("gang-exceeds-queue", Workload)
def gang_exceeds_queue(workload: Workload) -> Iterator[Problem]:
    """The head, the fewest workers and a job's submitter must fit the queue's capability together,
    or Volcano never starts any of them."""
    if exceeded := _exceeded_queue(workload, min_gang(workload)):
        queue, excess = exceeded
        yield error(
            workload.queue.path,
            f"The smallest gang cannot fit the queue {queue}, so it would wait for ever: it needs "
            f"{excess}.",
            "Raise the queue's capability, or lower the minimum number or the size of the pods.",
        )


@rule("gang-outgrows-queue", Workload)
def gang_outgrows_queue(workload: Workload) -> Iterator[Problem]:
    """The autoscaler's sidecar is no part of the gang that Volcano admits, yet counts against the
    queue. And workers beyond the queue's capability stay pending."""
    if _exceeded_queue(workload, min_gang(workload)):
        return
    if exceeded := _exceeded_queue(workload, min_gang_with_autoscaler(workload)):
        queue, excess = exceeded
        yield warning(
            workload.queue.path,
            f"With the autoscaler's sidecar the smallest gang outgrows the queue {queue}, so it "
            f"may be admitted and never start: it needs {excess}.",
            "Raise the queue's capability by the size of the sidecar.",
        )
    elif exceeded := _exceeded_queue(workload, max_gang(workload)):
        queue, excess = exceeded
        yield warning(
            workload.queue.path,
            f"The workload at its max outgrows the queue {queue}, so the last workers would stay "
            f"pending: it needs {excess}.",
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
            f"The queue {name} is a parent, and Volcano runs workloads only in leaf queues.",
            f"Use {listed(children or [DEFAULT_QUEUE], 'or')}.",
        )


@rule("queue-label-misplaced", Workload)
def queue_label_misplaced(workload: Workload) -> Iterator[Problem]:
    """KubeRay reads the queue from a label of the top-level object, and from nowhere else."""
    pod_labels = (group.spec.at("template", *QUEUE_LABEL_PATH) for group in workload.groups)
    for name in (workload.root.at("metadata", "annotations", QUEUE_LABEL), *pod_labels):
        if name and name.text != workload.queue.text:
            yield warning(
                name.path,
                f"The queue {name.text} is named where KubeRay does not look, so the gang goes to "
                f"{workload.queue.text or DEFAULT_QUEUE}.",
                f"Make it a label in the {workload.kind}'s own metadata.",
            )


@rule("volcano-operator", Workload)
def job_without_own_cluster(workload: Workload) -> Iterator[Problem]:
    """Under Volcano the operator never starts a job that only borrows a cluster."""
    selector = workload.root.at("spec", "clusterSelector")
    if workload.under_volcano and selector.value and not workload.cluster:
        yield error(
            selector.path,
            f"Under Volcano, KubeRay {workload.context.kuberay} leaves a RayJob that has only a "
            "clusterSelector Initializing for ever.",
            "Give the job a rayClusterSpec, or submit it to that cluster with `ray job submit`.",
        )
