"""Rules for how many nodes a launcher's cluster can have, and what they offer."""

from collections.abc import Iterator

from pulumi_ray.core.data import json_object
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import Located
from pulumi_ray.rules.shared import impossible_limits
from pulumi_ray.upstream.aws import lacks_gpu
from pulumi_ray.upstream.flags import RESOURCE_FLAGS, SMALLEST_OBJECT_STORE

_UNLIMITED = 2**31
_BUILT_IN = {name.lower(): name for name in RESOURCE_FLAGS.values()}


@rule("worker-limits", Launcher)
def worker_limits(launcher: Launcher) -> Iterator[Problem]:
    """A node type's `min_workers` fits its `max_workers`, and all of them fit the cluster's, which
    is 2 when it is left out. The limits leave room for a node of each type."""
    whole, stated = launcher.max_workers, launcher.root.at("max_workers")
    cap = f"the cluster's max_workers of {whole}" + ("" if stated else ", Ray's default")
    if launcher.worker_limit is None:
        whole = _UNLIMITED
    fewest = {
        name: min(node.at("min_workers").number(0), node.at("max_workers").number(_UNLIMITED))
        for name, node in launcher.node_types.items()
    }
    parts = " + ".join(f"{count} of {name}" for name, count in fewest.items() if count)
    if (total := sum(fewest.values())) > whole:
        message = f"min_workers add up to {total} ({parts}), above {cap}, so Ray refuses the file."
        yield error(stated.path, message, f"Set max_workers to {total} or more.")
    for name, node in launcher.node_types.items():
        least, most = node.at("min_workers"), node.at("max_workers")
        if not 0 <= least.number(0) <= most.number(_UNLIMITED):
            yield impossible_limits(least.path, least.number(0), most.number(whole))
        elif name not in launcher.workers:
            if least.number(0) and not most:
                message = (
                    f"asks for {least.text} workers of the head's type, whose max_workers is 0."
                )
                yield warning(least.path, message, "Remove it: the head is not counted.")
        elif most.integer == 0:
            message = f"{name} can never have a node, since its max is 0."
            yield warning(most.path, message, "Raise its max, or remove the group.")
        elif total == whole and not fewest[name]:
            taken = f", which min_workers fill ({parts})" if parts else ""
            message = f"{name} can never have a node, given {cap}{taken}."
            yield warning(stated.path, message, "Raise the cluster's max_workers.")
        elif most.number(0) > whole >= total:
            message = f"{name} can never have {most.text} workers, given {cap}."
            yield warning(most.path, message, "Raise the cluster's max_workers.")


@rule("autoscaler-resources", Launcher)
def offers(launcher: Launcher) -> Iterator[Problem]:
    """The autoscaler learns what a node offers from its type's `resources` alone. They are spelt as
    tasks ask for them, count memory in bytes, and claim no GPU that the instance lacks."""
    for name, node in launcher.node_types.items():
        yield from _amount_problems(name, node)


@rule("demand-unmet", Launcher)
def demand_unmet(launcher: Launcher) -> Iterator[Problem]:
    """Some node type offers a CPU, and one states each custom resource that `ray start` gives the
    workers. The autoscaler launches nothing for any other demand."""
    usable = [
        node.at("resources")
        for name, node in launcher.node_types.items()
        if name not in launcher.workers or node.at("max_workers").integer != 0
    ]
    if usable and all(each.at("CPU").integer == 0 for each in usable):
        message = "no node type offers a CPU, so a task that asks for one waits for ever."
        yield warning(
            usable[-1].at("CPU").path, message, "Offer CPUs here, or add workers that do."
        )
    declared = {key for node in launcher.workers.values() for key in node.at("resources").entries}
    scales = any(not node.at("min_workers").value for node in launcher.workers.values())
    for start in launcher.worker_starts if scales else ():
        flag = start.flag("resources")
        given = (flag and json_object(flag.value)) or ()
        if flag and (hidden := [k for k in given if k not in (*declared, *_BUILT_IN.values())]):
            message = f"no node type states {listed(hidden)}, so no demand for it launches a node."
            yield warning(flag.path, message, "Move it to the resources of a node type.")


def _amount_problems(name: str, node: Located) -> Iterator[Problem]:
    resources, kind = node.at("resources"), node.at("node_config", "InstanceType").text
    for key, part in resources.entries.items():
        meant = _BUILT_IN.get(str(key).lower().removeprefix("num_").removesuffix("s"), key)
        if meant != key and not resources.at(meant):
            message = f"{key} is a custom resource, which no task that needs {meant} asks for."
            yield warning(part.path, message, f"Write {meant}.")
    if resources.at("GPU").number(0) > 0 and lacks_gpu(kind):
        message = f"{name} offers a GPU, and {kind} has none, so tasks that land there find none."
        yield warning(resources.at("GPU").path, message, "Remove it, or choose a type with a GPU.")
    for key, report in (("memory", warning), ("object_store_memory", error)):
        if 0 < (part := resources.at(key)).number(0) < SMALLEST_OBJECT_STORE:
            outcome = "`ray start` aborts" if report is error else "hardly a task fits"
            message = f"is {part.text} bytes, less than 75 MiB, so {outcome} on {name}."
            yield report(part.path, message, "Write it in bytes: 1 GiB is 1073741824.")
