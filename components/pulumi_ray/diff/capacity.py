"""Describes changes of capacity: the nodes that always run, queues, pools and maximum sizes."""

from collections.abc import Iterator
from fractions import Fraction

from pulumi_ray.core.data import differences
from pulumi_ray.core.problems import dotted
from pulumi_ray.core.quantity import show
from pulumi_ray.diff import clusters
from pulumi_ray.diff.causes import format_change
from pulumi_ray.diff.markdown import code
from pulumi_ray.diff.nodes import HEAD, SPOT, Nodes, fleets, largest_total, worker_counts
from pulumi_ray.diff.preview import ClusterYaml, Preview
from pulumi_ray.formats import gang_resources
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import Located
from pulumi_ray.upstream.names import GPU

Size = dict[str, Fraction | int]


def capacity_changes(preview: Preview) -> list[str]:
    return [
        *_group_changes(preview),
        *_eks_disk_changes(preview),
        *_queue_changes(preview),
        *_node_pool_changes(preview),
        *_max_size_changes(preview),
    ]


def _group_changes(preview: Preview) -> Iterator[str]:
    for fleet in fleets(preview):
        # A deletion and a suspension have their own lines.
        if fleet.old is None or not fleet.new or not any(nodes.max for nodes in fleet.new.values()):
            continue
        for name in {**fleet.new, **fleet.old}:
            if changes := list(_node_changes(name, fleet.old.get(name), fleet.new.get(name))):
                yield f"{fleet.title}, {name}: {', '.join(changes)}."


def _node_changes(name: str, old: Nodes | None, new: Nodes | None) -> Iterator[str]:
    before, after = (nodes.always_on if nodes else 0 for nodes in (old, new))
    if before != after:
        yield f"**always on** {before} → {after}"
    if old and new:
        if old.market != new.market:
            yield f"{old.market} → **{new.market}**"
        is_ec2_head = name == HEAD and new.disks  # its new type is reported as a replacement
        if old.types != new.types and not is_ec2_head:
            yield f"{_format_types(old)} → {_format_types(new)}"
        if _disk_gib(old) != _disk_gib(new):
            yield f"disks of {_disk_gib(old)} → {_disk_gib(new)} GiB"
    elif new and after:
        if new.types:
            yield _format_types(new)
        if new.types or new.market == SPOT:
            yield new.market
        if new.disks:
            yield f"disks of {_disk_gib(new)} GiB"


def _format_types(nodes: Nodes) -> str:
    return " or ".join(map(code, nodes.types)) or "any type"


def _disk_gib(nodes: Nodes) -> int:
    return sum(size for _, size in nodes.disks)


def _eks_disk_changes(preview: Preview) -> Iterator[str]:
    path = ("spec", "ephemeralStorage", "size")
    for step in preview.steps:
        old, new = step.old.at(*path).text, step.new.at(*path).text
        if old and new and old != new and step.is_under("EksCluster", ":NodeClass"):
            yield f"Each new node of EKS: a disk of {code(old)} → {code(new)}."


def _queue_changes(preview: Preview) -> Iterator[str]:
    for step in clusters.queue_steps(preview):
        old, new = step.old, step.new
        paths = differences({"spec": old.at("spec").value}, {"spec": new.at("spec").value})
        changes = [
            f"{code(dotted(path[1:] or path))} {_format(old.at(*path), new.at(*path))}"
            for path in paths
            if old.at(*path).value or new.at(*path).value or path[1:]
        ]
        if changes:
            yield f"{clusters.object_title(step)}: {', '.join(changes)}."


def _node_pool_changes(preview: Preview) -> Iterator[str]:
    for step in preview.steps:
        old, new = step.old.at("spec", "limits"), step.new.at("spec", "limits")
        if old.value != new.value and step.is_under("EksCluster", ":NodePool"):
            name = code(step.inputs.at("metadata", "name").text)
            yield f"NodePool {name}: limits {_format(old, new)}."


def _format(old: Located, new: Located) -> str:
    return format_change(old.value, new.value, 120)


def _max_size_changes(preview: Preview) -> Iterator[str]:
    for cluster in preview.ec2_changes:
        yield from _size_change(cluster.title, _ec2_size(cluster.old), _ec2_size(cluster.new))
    for step in clusters.workload_steps(preview):
        title = clusters.object_title(step)
        if clusters.hides_size(step.old) or clusters.hides_size(step.new):
            yield f"{title}: its size is secret, or not known until `pulumi up`."
        else:
            yield from _size_change(title, _workload_size(step.old), _workload_size(step.new))


def _size_change(title: str, old: Size, new: Size) -> Iterator[str]:
    changes = [
        f"{show(unit, old.get(unit, 0))} → {show(unit, new.get(unit, 0))} {unit}s"
        for unit in ("CPU", "GPU")
        if old.get(unit, 0) != new.get(unit, 0)
    ]
    if changes:
        yield f"{title}: at most {' and '.join(changes)}."


def _ec2_size(cluster_yaml: ClusterYaml) -> Size:
    """Return the most CPUs and GPUs that a cluster can offer Ray."""
    if cluster_yaml.is_suspended:
        return {}
    launcher, size = Launcher(cluster_yaml.config), Size()
    for unit in ("CPU", "GPU"):
        groups = [
            (node_type.at("resources", unit).number(0), *worker_counts(node_type))
            for node_type in launcher.workers.values()
        ]
        head = launcher.head.at("resources", unit).number(0)
        size[unit] = head + largest_total(groups, launcher.worker_limit)
    return size


def _workload_size(manifest: Located) -> Size:
    """Return the most CPUs and GPUs that the pods can request, which is what a queue counts."""
    workload = clusters.workload_of(manifest)
    if not workload or workload.cluster.at("suspend").is_true:
        return {}
    total = gang_resources.total_resources(gang_resources.max_gang(workload))
    return {"CPU": total.get("cpu", 0), "GPU": total.get(GPU, 0)}
