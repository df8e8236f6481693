"""The machines and pods of each cluster, before and after: how many, and of what kind."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple, TypeVar

from pulumi_ray.diff import clusters
from pulumi_ray.diff.markdown import code
from pulumi_ray.diff.preview import Preview, is_hidden
from pulumi_ray.formats import gang_resources
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.kubernetes.workloads.placement import allowed_label_values
from pulumi_ray.upstream import karpenter

Amount = TypeVar("Amount", int, Decimal)
HEAD, SPOT = "the head", "Spot"


class Nodes(NamedTuple):
    """A head, or one group of workers."""

    always: int
    most: int
    types: tuple[str, ...]  # the first choice first
    market: str
    disks: tuple[tuple[str, int], ...] = ()  # the type and the GiB of each


class Fleet(NamedTuple):
    title: str
    urn: str
    is_ec2: bool
    # By their names in Markdown. None where they are secret, or not known yet.
    old: dict[str, Nodes] | None
    new: dict[str, Nodes] | None
    # On the workers of all groups together.
    old_limit: int | None = None
    new_limit: int | None = None


def fleets(preview: Preview) -> Iterator[Fleet]:
    for each in clusters.ec2_changes(preview):
        texts = (each.old_yaml, each.new_yaml)
        old, new = (_on_ec2(text) if any(texts) else None for text in texts)
        limits = (Launcher(clusters.parsed(text)).worker_limit for text in texts)
        yield Fleet(each.title, each.urn, True, old, new, *limits)
    for step in clusters.workload_steps(preview):
        old, new = (_on_kubernetes(side) for side in (step.old, step.new))
        yield Fleet(clusters.object_title(step), step.urn, False, old, new)


def worker_counts(node_type: Located) -> tuple[int, int]:
    return node_type.at("min_workers").number(0), node_type.at("max_workers").number(0)


def largest_total(groups: Iterable[tuple[Amount, int, int]], limit: int | None) -> Amount | int:
    """The most that workers add up to. A group is one worker's amount, its `min` and its `max`.

    Each group has its `min`, and what the limit leaves goes to the largest workers.
    """
    ranked = sorted(groups, reverse=True)
    allowed = sum(most for _, _, most in ranked) if limit is None else limit
    room = max(allowed - sum(fewest for _, fewest, _ in ranked), 0)
    total: Amount | int = 0
    for amount, fewest, most in ranked:
        more = min(most - fewest, room)
        total += amount * (fewest + more)
        room -= more
    return total


def _market(is_spot: bool, falls_back: bool = False) -> str:
    return SPOT + " or else on-demand" * falls_back if is_spot else "on-demand"


def _on_ec2(cluster_yaml: str) -> dict[str, Nodes] | None:
    if is_hidden(cluster_yaml):
        return None
    root, runs = clusters.parsed(cluster_yaml), not clusters.is_suspended(cluster_yaml)

    def nodes(node_type: Located, always: int, most: int, fallback: Located) -> Nodes:
        launch = node_type.at("node_config")
        types = (launch.at("InstanceType"), *fallback.at("instance_types").items)
        volumes = (each.at("Ebs") for each in launch.at("BlockDeviceMappings").items)
        return Nodes(
            always * runs,
            most * runs,
            tuple(each.text for each in types),
            _market(
                launch.at("InstanceMarketOptions", "MarketType").text == "spot",
                fallback.at("on_demand").is_true,
            ),
            tuple(
                (each.at("VolumeType").text or "gp2", each.at("VolumeSize").number(0))
                for each in filter(None, volumes)
            ),
        )

    if not (launcher := Launcher(root)).head:
        return {}
    fallbacks = root.at("metadata", "fallbacks")
    return {HEAD: nodes(launcher.head, 1, 1, NOTHING)} | {
        f"group {code(name)}": nodes(each, *worker_counts(each), fallbacks.at(name))
        for name, each in launcher.workers.items()
    }


def _on_kubernetes(manifest: Located) -> dict[str, Nodes] | None:
    if not (workload := clusters.workload_of(manifest)):
        return {}
    if clusters.hides_size(manifest):
        return None
    runs = not (workload.cluster.at("suspend").is_true or manifest.at("spec", "suspend").is_true)
    stays = runs and not workload.kind.runs_once
    least, most = (
        {each.name: each.pods for each in terms(workload)}
        for terms in (gang_resources.min_gang, gang_resources.max_gang)
    )
    return {
        HEAD if group.is_head else f"group {code(group.spec.at('groupName').text)}": Nodes(
            least.get(group.name, 0) * stays,
            most.get(group.name, 0) * runs,
            allowed_label_values(group.pod, karpenter.INSTANCE_TYPE),
            _market(allowed_label_values(group.pod, karpenter.CAPACITY_TYPE) == (karpenter.SPOT,)),
        )
        for group in workload.groups
    }
