"""How queues' amounts, node pools' limits, and the most CPUs and GPUs of each cluster, change."""

import json
from collections.abc import Iterator
from fractions import Fraction

from pulumi_ray.core.data import differences
from pulumi_ray.core.problems import dotted
from pulumi_ray.core.quantity import show
from pulumi_ray.diff import clusters
from pulumi_ray.diff.markdown import code
from pulumi_ray.diff.nodes import largest_total, worker_counts
from pulumi_ray.diff.preview import Preview
from pulumi_ray.formats import gang_resources
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import Located
from pulumi_ray.upstream.names import GPU

Size = dict[str, Fraction | int]


def capacity_changes(preview: Preview) -> Iterator[str]:
    for step in clusters.queue_steps(preview):
        old, new = step.old, step.new
        paths = differences({"spec": old.at("spec").value}, {"spec": new.at("spec").value})
        changes = [
            f"{code(dotted(path[1:] or path))} {_value(old.at(*path))} → {_value(new.at(*path))}"
            for path in paths
            if old.at(*path).value or new.at(*path).value or path[1:]
        ]
        if changes:
            yield f"{clusters.object_title(step)}: {', '.join(changes)}."
    for step in (each for each in preview.steps if each.is_under("EksCluster", ":NodePool")):
        before, after = (each.at("spec", "limits") for each in (step.old, step.new))
        if before.value != after.value:
            name = code(step.inputs.at("metadata", "name").text)
            yield f"NodePool {name}: limits {_value(before)} → {_value(after)}."
    for each in clusters.ec2_changes(preview):
        yield from _resized(each.title, _ec2_size(each.old_yaml), _ec2_size(each.new_yaml))
    for step in clusters.workload_steps(preview):
        title = clusters.object_title(step)
        if clusters.hides_size(step.old) or clusters.hides_size(step.new):
            yield f"{title}: its size is secret, or not known until `pulumi up`."
        else:
            yield from _resized(title, _size(step.old), _size(step.new))


def _value(part: Located) -> str:
    if isinstance(part.value, dict | list):
        return code(json.dumps(part.value, ensure_ascii=False))
    return code(part.text) if part else "unset"


def _resized(title: str, old: Size, new: Size) -> Iterator[str]:
    changes = [
        f"{show(unit, old.get(unit, 0))} → {show(unit, new.get(unit, 0))} {unit}s"
        for unit in ("CPU", "GPU")
        if old.get(unit, 0) != new.get(unit, 0)
    ]
    if changes:
        yield f"{title}: at most {' and '.join(changes)}."


def _ec2_size(cluster_yaml: str) -> Size:
    """What Ray is offered."""
    if clusters.is_suspended(cluster_yaml):
        return {}
    launcher, size = Launcher(clusters.parsed(cluster_yaml)), Size()
    for unit in ("CPU", "GPU"):
        groups = [
            (each.at("resources", unit).number(0), *worker_counts(each))
            for each in launcher.workers.values()
        ]
        head = launcher.head.at("resources", unit).number(0)
        size[unit] = head + largest_total(groups, launcher.worker_limit)
    return size


def _size(manifest: Located) -> Size:
    """What the pods request, which is what a queue counts."""
    workload = clusters.workload_of(manifest)
    runs = workload and not workload.cluster.at("suspend").is_true
    most = gang_resources.total_resources(
        gang_resources.max_gang(workload) if workload and runs else []
    )
    return {"CPU": most.get("cpu", 0), "GPU": most.get(GPU, 0)}
