"""How queues' amounts, and the most CPUs and GPUs of each cluster, change."""

from collections.abc import Iterator
from fractions import Fraction

from pulumi_ray.check import gang
from pulumi_ray.check.launcher import Launcher
from pulumi_ray.check.part import Part
from pulumi_ray.data import differences
from pulumi_ray.diff import clusters
from pulumi_ray.diff.markdown import code
from pulumi_ray.diff.preview import Preview
from pulumi_ray.problems import dotted
from pulumi_ray.quantity import show
from pulumi_ray.render.pods import GPU

Size = dict[str, Fraction | int]


def capacity_changes(preview: Preview) -> Iterator[str]:
    for step in clusters.queue_steps(preview):
        old, new = step.old.at("spec"), step.new.at("spec")
        changes = [
            f"{code(dotted(path))} {_value(old.at(*path))} → {_value(new.at(*path))}"
            for path in differences(old.value or {}, new.value or {})
        ]
        if changes:
            yield f"{clusters.object_title(step)}: {', '.join(changes)}."
    for each in clusters.ec2_changes(preview):
        yield from _resized(each.title, _ec2_size(each.old_yaml), _ec2_size(each.new_yaml))
    for step in clusters.workload_steps(preview):
        yield from _resized(clusters.object_title(step), _size(step.old), _size(step.new))


def _value(part: Part) -> str:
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
    """What Ray is offered. Where the cluster's own limit binds, the largest workers count."""
    launcher, size = Launcher(clusters.parsed(cluster_yaml)), Size()
    for unit in ("CPU", "GPU"):
        groups = [
            (each.at("resources", unit).number(0), each.at("max_workers").number(0))
            for each in launcher.workers.values()
        ]
        size[unit], room = launcher.head.at("resources", unit).number(0), launcher.max_workers
        for amount, most in sorted(groups, reverse=True):
            size[unit] += amount * min(most, room)
            room -= min(most, room)
    return size


def _size(manifest: Part) -> Size:
    """What the pods request, which is what a queue counts."""
    most = gang.largest(workload) if (workload := clusters.workload_of(manifest)) else {}
    return {"CPU": most.get("cpu", 0), "GPU": most.get(GPU, 0)}
