"""Rules for work that stays pending, since the cluster at its largest has no room for it."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction

from pulumi_ray.core.data import json_object
from pulumi_ray.core.placeholders import holds_pending, is_pending
from pulumi_ray.core.problems import KeyPath, Problem, counted, listed
from pulumi_ray.core.quantity import show
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats import llm
from pulumi_ray.formats.capacity import Demand, GroupCapacity, group_capacities
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.formats.node_affinity import node_terms
from pulumi_ray.formats.serve import ServeConfig, actor_demand, number_or
from pulumi_ray.upstream import gpus, karpenter

_MORE_PODS = "Raise a group's maximum, or ask for less."
_MOST_ENGINE_GPUS = 4096  # above this, the number is a mistake that vLLM itself reports
# With one of these, a model's bundles follow other rules.
_OTHER_DEVICES = ("resources_per_bundle", "accelerator_config", "use_cpu")


@dataclass(frozen=True)
class _Deployment:
    """What a Serve deployment needs at its smallest."""

    name: str
    path: KeyPath
    replicas: int
    bundles: list[Demand]  # of one replica. Each must fit one pod
    max_per_pod: float
    is_spread: bool  # no two bundles of a replica share a pod

    def per_replica(self, resource: str) -> float:
        return sum(bundle.get(resource, 0) for bundle in self.bundles)


@rule("demand-unmet", Workload)
def entrypoint_demand(job: Workload) -> Iterator[Problem]:
    """What a job's entrypoint reserves fits one pod."""
    spec = job.root.at("spec")
    built_in = {"CPU": spec.at("entrypointNumCpus"), "GPU": spec.at("entrypointNumGpus")}
    custom = spec.at("entrypointResources")
    demand = _positive(_amounts(Located(json_object(custom.text)).entries | built_in))
    if job.kind.runs_once and demand and (groups := group_capacities(job)):
        unmet = [name for name in demand if not _fits_a_pod({name: demand[name]}, groups)]
        field = built_in.get(next(iter(unmet or demand)), custom)
        if not _fits_a_pod(demand, groups):
            yield _exceeds_every_pod(field.path, "The entrypoint", demand, groups)
        else:
            yield from _model_not_assured(custom.path, "The entrypoint", demand, groups, job)


@rule("demand-unmet", ServeConfig)
def serve_demand(config: ServeConfig) -> Iterator[Problem]:
    """Each replica and each bundle fits one pod, and the fewest replicas fit the groups at their
    largest. A model of `ray.serve.llm` takes one GPU for each of its parallel workers. Some group
    has the `accelerator_type` that is asked for, and says so if it starts from zero. What only the
    application's code asks for is not counted."""
    if not (groups := group_capacities(config.workload)):
        return
    deployments = [_read(entry, config) for entry in config.deployments if config.is_valid(entry)]
    deployments += filter(None, map(_read_llm, llm.llm_configs(config.applications)))
    problems = [problem for entry in deployments if (problem := _unmet_alone(entry, groups))]
    for entry in deployments:
        subject = f"A replica of {entry.name}"
        for bundle in entry.bundles[:1]:
            problems += _model_not_assured(entry.path, subject, bundle, groups, config.workload)
    yield from problems or _unmet_together(deployments, groups, config.root.at("applications").path)


def _read(deployment: Located, config: ServeConfig) -> _Deployment:
    bundles = deployment.at("placement_group_bundles")
    strategy = deployment.at("placement_group_strategy").text
    demands = [_amounts(bundle.entries) for bundle in bundles.items]
    options = deployment.at("ray_actor_options")
    if not bundles and not is_pending(options.at("accelerator_type").value):
        demands = [actor_demand(deployment)]
    minimum = number_or(deployment.at("autoscaling_config", "min_replicas"), 1)
    capacity = config.root.at("target_capacity")
    percent = number_or(capacity, 100) if config.is_valid(capacity) else 0
    return _Deployment(
        name=deployment.at("name").text,
        path=(bundles or options or deployment).path,
        replicas=int(number_or(deployment.at("num_replicas"), minimum) * (percent / 100)),
        bundles=_as_placed(demands, strategy),
        max_per_pod=number_or(deployment.at("max_replicas_per_node"), math.inf),
        is_spread=strategy == "STRICT_SPREAD",
    )


def _read_llm(model: Located) -> _Deployment | None:
    """Returns None if the model's bundles are not known."""
    accelerator, workers = llm.accelerator_type(model), llm.parallel_workers(model)
    is_plain = not (any(map(model.at, _OTHER_DEVICES)) or accelerator.startswith("TPU"))
    if not (is_plain and 0 < workers <= _MOST_ENGINE_GPUS) or holds_pending(model.value):
        return None
    placement, scale = model.at("placement_group_config"), model.at("deployment_config")
    bundles: list[Demand] = [{"GPU": 1}] * workers
    if per_worker := placement.at("bundle_per_worker"):
        bundles = [_amounts(per_worker.entries)] * workers
    elif placement:
        bundles = [_amounts(bundle.entries) for bundle in placement.at("bundles").items]
    if accelerator:
        bundles = [{**bundle, gpus.RESOURCE_PREFIX + accelerator: 0.001} for bundle in bundles]
    strategy = placement.at("strategy").text
    minimum = scale.at("autoscaling_config", "min_replicas").number(1)
    return _Deployment(
        name=llm.model_name(model),
        path=model.path,
        replicas=scale.at("num_replicas").number(minimum),
        bundles=_as_placed(bundles, strategy),
        max_per_pod=math.inf,
        is_spread=strategy == "STRICT_SPREAD",
    )


def _as_placed(bundles: list[Demand], strategy: str) -> list[Demand]:
    """Returns what must fit one pod each."""
    if strategy == "STRICT_PACK":
        names = dict.fromkeys(name for bundle in bundles for name in bundle)
        bundles = [{name: sum(bundle.get(name, 0) for bundle in bundles) for name in names}]
    return [bundle for bundle in map(_positive, bundles) if bundle]


def _model_in(demand: Demand) -> str | None:
    named = (str(name) for name in demand if str(name).startswith(gpus.RESOURCE_PREFIX))
    return next((name.removeprefix(gpus.RESOURCE_PREFIX) for name in named), None)


def _model_not_assured(
    path: KeyPath, subject: str, demand: Demand, groups: list[GroupCapacity], workload: Workload
) -> Iterator[Problem]:
    """Warns if pods could have the model, but nothing brings up one that does."""
    usable = [capacity for capacity in groups if capacity.pods and capacity.times_fitting(demand)]
    if not (model := _model_in(demand)) or not usable:
        return
    resource = gpus.RESOURCE_PREFIX + model
    if any(capacity.states(resource) for capacity in usable):
        return
    names = listed(capacity.group.name for capacity in usable)
    if workload.autoscales and all(map(_starts_from_zero, usable)):
        yield warning(
            path,
            f"{subject} needs the accelerator {model}, which only a running node reports, so the "
            f"autoscaler would leave {names} at zero.",
            f'Give the group the resource "{resource}": 1. In a stack, instance_types that all '
            "have this GPU do so.",
        )
    elif all(_may_get_another_gpu(capacity, workload) for capacity in usable):
        yield warning(
            path,
            f"{subject} needs the accelerator {model}, but {names} may get nodes with another GPU, "
            "such as the cheapest, and then it waits for ever.",
            "Allow only instance types that have this GPU.",
        )


def _starts_from_zero(capacity: GroupCapacity) -> bool:
    group = capacity.group
    return not (group.is_head or group.min_replicas or group.spec.at("replicas").number(0))


def _may_get_another_gpu(capacity: GroupCapacity, workload: Workload) -> bool:
    """Whether the pod allows several models, or is a stack's and leaves the choice to Karpenter."""
    if capacity.gpu_models or workload.context.from_files:
        return len(capacity.gpu_models or ()) > 1
    labels = {required.label for term in node_terms(capacity.group.pod) for required in term}
    generated = {karpenter.CAPACITY_TYPE, karpenter.ARCHITECTURE, karpenter.NODE_POOL}
    return labels == generated and not capacity.group.pod.at("nodeSelector", karpenter.NODE_POOL)


def _unmet_alone(deployment: _Deployment, groups: list[GroupCapacity]) -> Problem | None:
    name, bundles = deployment.name, deployment.bundles
    for bundle in bundles:
        if not _fits_a_pod(bundle, groups):
            subject = f"A bundle of {name}" if len(bundles) > 1 else f"A replica of {name}"
            return _exceeds_every_pod(deployment.path, subject, bundle, groups)
    usable = [group for group in groups if group.pods and any(map(group.times_fitting, bundles))]
    if deployment.is_spread and len(bundles) > sum(group.pods for group in usable):
        pods = " + ".join(f"{capacity.pods} in {capacity.group.name}" for capacity in usable)
        return warning(
            deployment.path,
            f"STRICT_SPREAD needs a pod for each of the {len(bundles)} bundles of {name}, but the "
            f"pods that fit are {pods}.",
            _MORE_PODS,
        )
    for amounts, times in Counter(tuple(bundle.items()) for bundle in bundles).items():
        bundle = dict(amounts)
        slots = [
            (capacity, min(fitting, deployment.max_per_pod))
            for capacity in usable
            if (fitting := capacity.times_fitting(bundle))
        ]
        room = sum(capacity.pods * per_pod for capacity, per_pod in slots)
        replicas = max(deployment.replicas, 1)  # one that scales to zero needs one to answer
        if replicas * times > room:
            terms = " + ".join(
                f"{capacity.pods} x {per_pod:g} in {capacity.group.name}"
                for capacity, per_pod in slots
            )
            size = f"{times} x {_format_demand(bundle)}" if times > 1 else _format_demand(bundle)
            return warning(
                deployment.path,
                f"{name} needs {counted(replicas, 'replica')} of {size}, but the pods "
                f"have room for {room:g} such at most: {terms}.",
                _MORE_PODS,
            )
    return None


def _unmet_together(
    deployments: list[_Deployment], groups: list[GroupCapacity], path: KeyPath
) -> Iterator[Problem]:
    bundles = [bundle for deployment in deployments for bundle in deployment.bundles]
    for name in dict.fromkeys(name for bundle in bundles for name in bundle):
        needed, needed_terms = _total(
            name,
            ((app.replicas, app.per_replica(name), f"for {app.name}") for app in deployments),
        )
        offered, offered_terms = _total(
            name, ((offer.pods, offer.amount(name), f"in {offer.group.name}") for offer in groups)
        )
        if needed > offered and not math.isclose(needed, offered):
            yield warning(
                path,
                f"The replicas need {_format_demand({name: needed})} together ({needed_terms}), "
                f"but the cluster has {_format_amount(name, offered)} at most ({offered_terms}).",
                _MORE_PODS,
            )


def _exceeds_every_pod(
    path: KeyPath, subject: str, demand: Demand, groups: list[GroupCapacity]
) -> Problem:
    model = _model_in(demand)
    if model and not _fits_a_pod({gpus.RESOURCE_PREFIX + model: 0.001}, groups):
        return warning(
            path,
            f"{subject} needs the accelerator {model}, and would wait for ever: "
            f"{'; '.join(map(_describe_gpus, groups))}.",
            "Ask for a model that a group has, by Ray's name for it, or give a group such nodes.",
        )
    offers = []
    for capacity in groups:
        per_pod = _format_demand({name: capacity.amount(name) for name in demand})
        offers.append(f"{capacity.group.name} has {per_pod if capacity.pods else 'no pods'}")
    return warning(
        path,
        f"{subject} needs {_format_demand(demand)} in one pod, and would wait for ever: "
        f"{'; '.join(offers)}.",
        "Give a group pods with that much, or ask for less.",
    )


def _describe_gpus(capacity: GroupCapacity) -> str:
    if not (capacity.pods and capacity.amount("GPU")):
        return f"{capacity.group.name} has no {'GPU' if capacity.pods else 'pods'}"
    models = sorted(capacity.gpu_models or ["no GPU that Ray calls so"])
    return f"{capacity.group.name} has {listed(models, 'or')}"


def _fits_a_pod(demand: Demand, groups: list[GroupCapacity]) -> bool:
    return any(group.pods and group.times_fitting(demand) for group in groups)


def _amounts(fields: dict[str, Located]) -> Demand:
    return {name: number_or(field, 0) for name, field in fields.items()}


def _positive(demand: Demand) -> Demand:
    return {name: amount for name, amount in demand.items() if 0 < amount < math.inf}


def _total(resource: str, terms: Iterable[tuple[int, float, str]]) -> tuple[float, str]:
    """Returns the sum of counts times amounts, and the sum written out with each term's label."""
    nonzero = [(count, amount, label) for count, amount, label in terms if count and amount]
    written = " + ".join(
        f"{count} x {_format_amount(resource, amount)} {label}" for count, amount, label in nonzero
    )
    return sum(count * amount for count, amount, _ in nonzero), written


def _format_demand(demand: Demand) -> str:
    return listed(f"{_format_amount(name, amount)} {name}" for name, amount in demand.items())


def _format_amount(resource: str, amount: float) -> str:
    return show(resource, Fraction(amount)) if math.isfinite(amount) else "enough"
