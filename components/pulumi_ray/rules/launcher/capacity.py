"""Rules for how many nodes a launcher's cluster can have, and what resources they offer."""

from collections.abc import Iterator

from pulumi_ray.core.data import json_object
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.rules.shared import invalid_minimum
from pulumi_ray.upstream.aws import lacks_gpu
from pulumi_ray.upstream.ray_start_flags import RESOURCE_FLAGS, SMALLEST_OBJECT_STORE

_UNLIMITED = 2**31
_BUILT_IN = {name.lower(): name for name in RESOURCE_FLAGS.values()}


@rule("worker-limits", Launcher)
def worker_limits(launcher: Launcher) -> Iterator[Problem]:
    """A node type's `min_workers` fits its `max_workers`, and all of them fit the cluster's, which
    is 2 when it is left out. The limits leave room for a node of each type."""
    limit, stated = launcher.max_workers, launcher.root.at("max_workers")
    cap = f"the cluster's max_workers of {limit}" + ("" if stated else ", Ray's default")
    if launcher.worker_limit is None:
        limit = _UNLIMITED
    minimums = {
        name: min(node.at("min_workers").number(0), node.at("max_workers").number(_UNLIMITED))
        for name, node in launcher.node_types.items()
    }
    terms = " + ".join(f"{count} of {name}" for name, count in minimums.items() if count)
    if (total := sum(minimums.values())) > limit:
        message = f"min_workers add up to {total} ({terms}), above {cap}, so Ray refuses the file."
        yield error(stated.path, message, f"Set max_workers to {total} or more.")
    for name, node in launcher.node_types.items():
        minimum, maximum = node.at("min_workers"), node.at("max_workers")
        if not 0 <= minimum.number(0) <= maximum.number(_UNLIMITED):
            yield invalid_minimum(minimum.path, minimum.number(0), maximum.number(limit))
        elif name not in launcher.workers:
            if minimum.number(0) and not maximum:
                yield warning(
                    minimum.path,
                    f"min_workers asks for {minimum.text} workers of the head's type, whose "
                    "max_workers is 0.",
                    "Remove it: the head is not counted.",
                )
        elif maximum.integer == 0:
            message = f"{name} can never have a node, since its max is 0."
            yield warning(maximum.path, message, "Raise its max, or remove the group.")
        elif total == limit and not minimums[name]:
            filled = f", which min_workers fill ({terms})" if terms else ""
            message = f"{name} can never have a node, given {cap}{filled}."
            yield warning(stated.path, message, "Raise the cluster's max_workers.")
        elif maximum.number(0) > limit >= total:
            message = f"{name} can never have {maximum.text} workers, given {cap}."
            yield warning(maximum.path, message, "Raise the cluster's max_workers.")


@rule("autoscaler-resources", Launcher)
def node_type_resources(launcher: Launcher) -> Iterator[Problem]:
    """The autoscaler learns what a node offers from its type's `resources` alone. They are spelt as
    tasks ask for them, count memory in bytes, and claim no GPU that the instance lacks."""
    for name, node in launcher.node_types.items():
        resources, instance = node.at("resources"), node.at("node_config", "InstanceType").text
        for key, amount in resources.entries.items():
            meant = _BUILT_IN.get(str(key).lower().removeprefix("num_").removesuffix("s"), key)
            if meant != key and not resources.at(meant):
                message = f"{key} is a custom resource, which no task that needs {meant} asks for."
                yield warning(amount.path, message, f"Write {meant}.")
        if (gpus := resources.at("GPU")).number(0) > 0 and lacks_gpu(instance):
            message = f"{name} offers a GPU, but {instance} has none, so tasks there find no GPU."
            yield warning(gpus.path, message, "Remove it, or choose a type with a GPU.")
        for key, report, outcome in (
            ("memory", warning, "hardly a task fits"),
            ("object_store_memory", error, "`ray start` aborts"),
        ):
            if 0 < (size := resources.at(key)).number(0) < SMALLEST_OBJECT_STORE:
                message = f"{key} is {size.text} bytes, less than 75 MiB, so {outcome} on {name}."
                yield report(size.path, message, "Write it in bytes: 1 GiB is 1073741824.")


@rule("demand-unmet", Launcher)
def demand_unmet(launcher: Launcher) -> Iterator[Problem]:
    """Some node type offers a CPU, and one states each custom resource that `ray start` gives the
    workers. The autoscaler launches nothing for any other demand."""
    cpus = [
        node.at("resources", "CPU")
        for name, node in launcher.node_types.items()
        if name not in launcher.workers or node.at("max_workers").integer != 0
    ]
    if cpus and all(count.integer == 0 for count in cpus):
        message = "No node type offers a CPU, so a task that asks for one waits for ever."
        yield warning(cpus[-1].path, message, "Offer CPUs here, or add workers that do.")
    workers = launcher.workers.values()
    if all(node.at("min_workers").value for node in workers):
        return
    known = {key for node in workers for key in node.at("resources").entries}
    known.update(_BUILT_IN.values())
    for start in launcher.worker_starts:
        if not (flag := start.flag("resources")):
            continue
        if hidden := [name for name in json_object(flag.value) or () if name not in known]:
            message = f"No node type states {listed(hidden)}, so no demand for it launches a node."
            yield warning(flag.path, message, "Move it to the resources of a node type.")
