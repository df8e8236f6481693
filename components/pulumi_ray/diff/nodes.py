"""Counts each cluster's machines or pods, and their kinds, before and after an update."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple, TypeVar

from pulumi_ray.diff import clusters
from pulumi_ray.diff.markdown import code
from pulumi_ray.diff.preview import ClusterYaml, Preview, is_hidden
from pulumi_ray.formats import gang_resources
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.node_affinity import possible_values
from pulumi_ray.upstream import karpenter

Amount = TypeVar("Amount", int, Decimal)
HEAD, SPOT = "the head", "Spot"


class Nodes(NamedTuple):
    """A head, or one group of workers."""

    always_on: int
    max: int
    types: tuple[str, ...]  # in order of preference
    market: str
    disks: tuple[tuple[str, int], ...] = ()  # the type and the GiB of each


class Fleet(NamedTuple):
    """The nodes of one cluster, before and after."""

    title: str
    urn: str
    is_ec2: bool
    # By their names in Markdown. None if they are secret, or not known yet.
    old: dict[str, Nodes] | None
    new: dict[str, Nodes] | None
    # The limit on the workers of all groups together.
    old_limit: int | None = None
    new_limit: int | None = None


def fleets(preview: Preview) -> Iterator[Fleet]:
    for cluster in preview.ec2_changes:
        old = new = None
        if cluster.old.text or cluster.new.text:
            old, new = _ec2_nodes(cluster.old), _ec2_nodes(cluster.new)
        limits = (Launcher(side.config).worker_limit for side in (cluster.old, cluster.new))
        yield Fleet(cluster.title, cluster.urn, True, old, new, *limits)
    for step in clusters.workload_steps(preview):
        old, new = _kubernetes_nodes(step.old), _kubernetes_nodes(step.new)
        yield Fleet(clusters.object_title(step), step.urn, False, old, new)


def worker_counts(node_type: Located) -> tuple[int, int]:
    return node_type.at("min_workers").number(0), node_type.at("max_workers").number(0)


def largest_total(groups: Iterable[tuple[Amount, int, int]], limit: int | None) -> Amount | int:
    """Return the most that workers add up to. A group is a worker's amount, `min` and `max`.

    Each group gets its `min`, and what the limit leaves goes to the largest workers.
    """
    ranked = sorted(groups, reverse=True)
    allowed = sum(maximum for _, _, maximum in ranked) if limit is None else limit
    room = max(allowed - sum(minimum for _, minimum, _ in ranked), 0)
    total: Amount | int = 0
    for amount, minimum, maximum in ranked:
        extra = min(maximum - minimum, room)
        total += amount * (minimum + extra)
        room -= extra
    return total


def _market(is_spot: bool, falls_back: bool = False) -> str:
    if not is_spot:
        return "on-demand"
    return f"{SPOT} or else on-demand" if falls_back else SPOT


def _ec2_nodes(cluster_yaml: ClusterYaml) -> dict[str, Nodes] | None:
    if is_hidden(cluster_yaml.text):
        return None

    def nodes(node_type: Located, counts: tuple[int, int], fallback: Located) -> Nodes:
        always_on, maximum = (0, 0) if cluster_yaml.is_suspended else counts
        launch = node_type.at("node_config")
        types = (launch.at("InstanceType"), *fallback.at("instance_types").items)
        is_spot = launch.at("InstanceMarketOptions", "MarketType").text == "spot"
        disks = tuple(
            (ebs.at("VolumeType").text or "gp2", ebs.at("VolumeSize").number(0))
            for device in launch.at("BlockDeviceMappings").items
            if (ebs := device.at("Ebs"))
        )
        market = _market(is_spot, fallback.at("on_demand").is_true)
        return Nodes(always_on, maximum, tuple(name.text for name in types), market, disks)

    if not (launcher := Launcher(cluster_yaml.config)).head:
        return {}
    fallbacks = cluster_yaml.config.at("metadata", "fallbacks")
    return {HEAD: nodes(launcher.head, (1, 1), NOTHING)} | {
        f"group {code(name)}": nodes(node_type, worker_counts(node_type), fallbacks.at(name))
        for name, node_type in launcher.workers.items()
    }


def _kubernetes_nodes(manifest: Located) -> dict[str, Nodes] | None:
    if not (workload := clusters.workload_of(manifest)):
        return {}
    if clusters.hides_size(manifest):
        return None
    always_on, maximum = {}, {}
    if not (workload.cluster.at("suspend").is_true or manifest.at("spec", "suspend").is_true):
        maximum = {member.name: member.pods for member in gang_resources.max_gang(workload)}
        if not workload.kind.runs_once:
            always_on = {member.name: member.pods for member in gang_resources.min_gang(workload)}
    return {
        HEAD if group.is_head else f"group {code(group.spec.at('groupName').text)}": Nodes(
            always_on.get(group.name, 0),
            maximum.get(group.name, 0),
            tuple(possible_values(group.pod, karpenter.INSTANCE_TYPE)),
            _market(possible_values(group.pod, karpenter.CAPACITY_TYPE) == [karpenter.SPOT]),
        )
        for group in workload.groups
    }
