"""What Volcano's admission webhook refuses in a queue."""

import re
from collections.abc import Iterator

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.quantity import amount, show
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.gang_resources import Resources, add_resources, parse_quantities
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Queue, child_queues, queue_ancestry
from pulumi_ray.upstream.names import SUBDOMAIN
from pulumi_ray.upstream.volcano import DEFAULT_QUEUE, ROOT_QUEUE

MOST_DEPTH = 5
_PLACES = {
    "guarantee": ("spec", "guarantee", "resource"),
    "deserved": ("spec", "deserved"),
    "capability": ("spec", "capability"),
}


def _amounts(queue: Located, field: str) -> Resources:
    return parse_quantities(queue.at(*_PLACES[field]))


@rule("name", Queue)
def queue_name(queue: Queue) -> Iterator[Problem]:
    """A queue's name is a DNS name."""
    metadata = queue.root.at("metadata")
    # A stack file's queue has its name judged as a setting.
    judged = queue.context.from_files and not metadata.at("generateName")
    if judged and not re.fullmatch(SUBDOMAIN, queue.name):
        message = f"{queue.name!r} cannot be the name of a queue."
        yield error(metadata.at("name").path, message, "Use lower-case letters, digits and dashes.")


@rule("queue-amounts", Queue)
def queue_amounts(queue: Queue) -> Iterator[Problem]:
    """Amounts are quantities of zero or more, with guarantee <= deserved <= capability under either
    policy. The weight is from 1 to 65535."""
    for place in _PLACES.values():
        for part in queue.root.at(*place).entries.values():
            if (value := amount(part.text)) is None or value < 0:
                message = f"{part.text!r} is not a quantity of zero or more."
                yield error(part.path, message, "Write it like 8, 500m or 64Gi.")
    guarantee, deserved, capability = (_amounts(queue.root, field) for field in _PLACES)
    for name, value in guarantee.items():
        if name not in deserved or deserved[name] < value:
            yield error(
                queue.root.at(*_PLACES["guarantee"], name).path,
                f"{show(name, value)} {name} is guaranteed but not deserved, which Volcano refuses "
                "under either policy.",
                "Make deserved at least as large as the guarantee.",
            )
    for name, value in deserved.items():
        if value > capability.get(name, value):
            yield error(
                queue.root.at(*_PLACES["capability"], name).path,
                f"the capability of {show(name, capability[name])} {name} is below the "
                f"{show(name, value)} that the queue deserves or is guaranteed.",
                "Raise the capability, or lower the other.",
            )
    if not 1 <= (weight := queue.root.at("spec", "weight")).number(1) <= 65535:
        yield error(weight.path, f"{weight.text} is not a weight.", "Use 1 to 65535.")


@rule("queue-parent", Queue)
def queue_parent(queue: Queue) -> Iterator[Problem]:
    """A queue's parent exists, is not the queue itself or below it, and the tree is at most five
    queues deep."""
    parent, queues = queue.root.at("spec", "parent"), queue.context.queues
    ancestors, known = queue_ancestry(parent.text, queues), ("", ROOT_QUEUE, DEFAULT_QUEUE, *queues)
    if queue.name in ancestors:
        message = f"the parents form a circle: {' -> '.join([queue.name, *ancestors])}."
        # In files each queue has a line of its own to show.
        if queue.context.from_files or queue.name == next(n for n in queues if n in ancestors):
            yield error(parent.path, message, "Remove one of these parents.")
    elif len(ancestors.keys() - {ROOT_QUEUE}) >= MOST_DEPTH:
        message = f"the queue is more than {MOST_DEPTH} levels deep, which Volcano refuses."
        yield error(parent.path, message, "Give it a parent nearer the root.")
    elif queue.context.from_files and parent.text not in known:
        message = f"the parent {parent.text} is not among these queues, and must exist first."
        yield warning(parent.path, message, "Add it, or make sure that the cluster has it.")


@rule("queue-exceeds-parent", Queue)
def queue_exceeds_parent(queue: Queue) -> Iterator[Problem]:
    """A queue's capability fits its ancestors', and what children deserve or are guaranteed fits,
    together, what their parent has. A parent that states none has none."""
    queues = queue.context.queues
    ancestors = queue_ancestry(queue.root.at("spec", "parent").text, queues)
    ancestors.pop(ROOT_QUEUE, None)
    for name, value in _amounts(queue.root, "capability").items():
        limits = {key: _amounts(each, "capability").get(name) for key, each in ancestors.items()}
        ancestor, most = next(((key, most) for key, most in limits.items() if most), ("", value))
        if value > most:
            yield error(
                queue.root.at(*_PLACES["capability"], name).path,
                f"{show(name, value)} {name} is more than the {show(name, most)} that its "
                f"ancestor {ancestor} may use.",
                f"Lower it, or raise the capability of {ancestor}.",
            )
    children = child_queues(queue.name, queues) if queue.name != ROOT_QUEUE else {}
    for field in ("guarantee", "deserved"):
        own = _amounts(queue.root, field)
        for name, value in add_resources(
            *(_amounts(each, field) for each in children.values())
        ).items():
            if value > own.get(name, 0):
                yield error(
                    queue.root.at(*_PLACES[field]).path,
                    f"its children's {field} adds up to {show(name, value)} {name}, more than the "
                    f"{show(name, own.get(name, 0))} of {queue.name} itself.",
                    f"Raise the {field} of {queue.name}, or lower its children's.",
                )
