"""A rule for work that stays pending, since the cluster at its largest has no room for it."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction

from pulumi_ray.core.data import json_object
from pulumi_ray.core.placeholders import is_pending
from pulumi_ray.core.problems import KeyPath, Problem, counted, listed
from pulumi_ray.core.quantity import show
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats.capacity import Demand, GroupCapacity, group_capacities
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.formats.serve import ServeConfig, actor_demand, number_or

_MORE_PODS = "Raise a group's maximum, or ask for less."


@dataclass(frozen=True)
class _Need:
    """A deployment at its smallest."""

    name: str
    path: KeyPath
    replicas: int
    bundles: list[Demand]  # of one replica. Each must fit one pod
    most_per_pod: float
    apart: bool  # no two bundles of a replica share a pod

    def of(self, resource: str) -> float:
        return sum(each.get(resource, 0) for each in self.bundles)


@rule("demand-unmet", Workload)
def entrypoint_demand(job: Workload) -> Iterator[Problem]:
    """What a job's entrypoint reserves fits one pod."""
    spec = job.root.at("spec")
    parts = {"CPU": spec.at("entrypointNumCpus"), "GPU": spec.at("entrypointNumGpus")}
    custom = spec.at("entrypointResources")
    stated = Located(json_object(custom.text)).entries | parts
    demand = _asked({name: number_or(each, 0) for name, each in stated.items()})
    groups = group_capacities(job) if job.kind.runs_once else []
    if groups and demand:
        unmet = [name for name in demand if not _room({name: demand[name]}, groups)]
        place = parts.get(next(iter(unmet or demand)), custom)
        yield from _beyond_every_pod(place.path, "the entrypoint", demand, groups)


@rule("demand-unmet", ServeConfig)
def serve_demand(config: ServeConfig) -> Iterator[Problem]:
    """Each replica and each bundle fits one pod, and the fewest replicas fit the groups at their
    largest. What only the application's code asks for is not counted."""
    if not (groups := group_capacities(config.workload)):
        return
    needs = [_need(each, config) for each in config.deployments if config.is_valid(each)]
    found = [problem for need in needs for problem in _of_one(need, groups)]
    yield from found or _of_all(needs, groups, config.root.at("applications").path)


def _need(deployment: Located, config: ServeConfig) -> _Need:
    bundles = deployment.at("placement_group_bundles")
    strategy = deployment.at("placement_group_strategy").text
    asked = [{key: number_or(n, 0) for key, n in each.entries.items()} for each in bundles.items]
    if strategy == "STRICT_PACK":
        asked = [{key: sum(each.get(key, 0) for each in asked) for one in asked for key in one}]
    options = deployment.at("ray_actor_options")
    if not bundles and not is_pending(options.at("accelerator_type").value):
        asked = [actor_demand(deployment)]
    fewest = number_or(deployment.at("autoscaling_config", "min_replicas"), 1)
    capacity = config.root.at("target_capacity")
    percent = number_or(capacity, 100) if config.is_valid(capacity) else 0
    return _Need(
        deployment.at("name").text,
        (bundles or options or deployment).path,
        int(number_or(deployment.at("num_replicas"), fewest) * (percent / 100)),
        [demand for each in asked if (demand := _asked(each))],
        number_or(deployment.at("max_replicas_per_node"), math.inf),
        strategy == "STRICT_SPREAD",
    )


def _of_one(need: _Need, groups: list[GroupCapacity]) -> Iterator[Problem]:
    who = f"a replica of {need.name}"
    who = f"a bundle of {need.name}" if len(need.bundles) > 1 else who
    for bundle in need.bundles:
        if found := list(_beyond_every_pod(need.path, who, bundle, groups)):
            yield from found
            return
    usable = [each for each in groups if each.pods and any(map(each.times_fitting, need.bundles))]
    if need.apart and len(need.bundles) > sum(each.pods for each in usable):
        pods = " + ".join(f"{each.pods} in {each.group.name}" for each in usable)
        message = f"STRICT_SPREAD needs a pod for each of the {len(need.bundles)} bundles of "
        yield warning(
            need.path, f"{message}{need.name}, and those that fit are {pods}.", _MORE_PODS
        )
        return
    for items, times in Counter(tuple(each.items()) for each in need.bundles).items():
        bundle = dict(items)
        rooms = [
            (o, min(o.times_fitting(bundle), need.most_per_pod))
            for o in usable
            if o.times_fitting(bundle)
        ]
        if need.replicas * times > (room := sum(each.pods * held for each, held in rooms)):
            parts = " + ".join(
                f"{each.pods} x {held:g} in {each.group.name}" for each, held in rooms
            )
            each_has = f"{times} x {_shown(bundle)}" if times > 1 else _shown(bundle)
            yield warning(
                need.path,
                f"{need.name} needs {counted(need.replicas, 'replica')} of {each_has}, but the "
                f"pods have room for {room:g} such at most: {parts}.",
                _MORE_PODS,
            )
            return


def _of_all(needs: list[_Need], groups: list[GroupCapacity], path: KeyPath) -> Iterator[Problem]:
    for name in dict.fromkeys(key for need in needs for each in need.bundles for key in each):
        asked = [(each.replicas, each.of(name), f"for {each.name}") for each in needs]
        offered = [(each.pods, each.amount(name), f"in {each.group.name}") for each in groups]
        (wanted, wanted_parts), (most, most_parts) = _sum(name, asked), _sum(name, offered)
        if wanted > most and not math.isclose(wanted, most):
            yield warning(
                path,
                f"the replicas need {_shown({name: wanted})} together ({wanted_parts}), but the "
                f"cluster has {_amount(name, most)} at most ({most_parts}).",
                _MORE_PODS,
            )


def _beyond_every_pod(
    path: KeyPath, who: str, demand: Demand, groups: list[GroupCapacity]
) -> list[Problem]:
    if _room(demand, groups):
        return []
    has = (
        f"{each.group.name} has "
        + (_shown({name: each.amount(name) for name in demand}) if each.pods else "no pods")
        for each in groups
    )
    message = f"{who} needs {_shown(demand)} in one pod, and would wait for ever: {'; '.join(has)}."
    return [warning(path, message, "Give a group pods with that much, or ask for less.")]


def _room(demand: Demand, groups: list[GroupCapacity]) -> bool:
    return any(each.pods and each.times_fitting(demand) for each in groups)


def _asked(demand: Demand) -> Demand:
    return {name: amount for name, amount in demand.items() if 0 < amount < math.inf}


def _sum(resource: str, terms: Iterable[tuple[int, float, str]]) -> tuple[float, str]:
    """A total, and its parts in words."""
    counting = [(times, amount, whose) for times, amount, whose in terms if times and amount]
    parts = (f"{times} x {_amount(resource, amount)} {whose}" for times, amount, whose in counting)
    return sum(times * amount for times, amount, _ in counting), " + ".join(parts)


def _shown(demand: Demand) -> str:
    return listed(f"{_amount(name, amount)} {name}" for name, amount in demand.items())


def _amount(resource: str, amount: float) -> str:
    return show(resource, Fraction(amount)) if math.isfinite(amount) else "enough"
