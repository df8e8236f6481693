"""Checks that some node, or some node pool, could run each of a workload's pods."""

import re
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import holds_pending
from pulumi_ray.core.problems import KeyPath, Problem, listed
from pulumi_ray.core.quantity import show
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.gang_resources import Resources, parse_quantities, pod_requests
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import Group, Workload
from pulumi_ray.formats.node_affinity import TERMS, Requirement, tolerates
from pulumi_ray.kubernetes.preflight.references import is_dormant
from pulumi_ray.upstream import gpus, karpenter
from pulumi_ray.upstream.names import GPU

# Labels that a new node gets from its cloud or its drivers, whether its pool states them or not.
_SUPPLIED = re.compile(
    r"(.*\.)?(kubernetes\.io|k8s\.io|k8s\.aws|amazonaws\.com|azure\.com|nvidia\.com)/|karpenter\."
)
# Taints that come and go with a node's condition.
_PASSING = re.compile(r"(.*\.)?(kubernetes\.io|karpenter\.sh)/|ToBeDeletedBy|DeletionCandidate")
_MOST_VALUES_LISTED = 5


class Host(NamedTuple):
    """A node, or all the nodes that a pool may launch."""

    labels: dict[str, Sequence[str] | None]  # the values that each may have, or None for any
    taints: list[Located]
    capacity: Resources
    is_pool: bool

    def meets(self, requirement: Requirement) -> bool:
        is_open = self.is_pool and _SUPPLIED.match(requirement.label)
        if requirement.label not in self.labels and not is_open:
            return requirement.allows(None)
        values = self.labels.get(requirement.label)
        return values is None or any(map(requirement.allows, values))

    def holds(self, resource: str, amount: Fraction) -> bool:
        return amount <= self.capacity.get(resource, amount if self.is_pool else 0)

    def may_have(self, model: str) -> bool:
        stated = ((label, values) for label, values in self.labels.items() if values)
        return model in (gpus.possible_models(stated) or {model})


def hosts(nodes: list[Json], pools: list[Json]) -> list[Host]:
    return [*(_node(Located(node)) for node in nodes), *(_pool(Located(pool)) for pool in pools)]


def _labels(metadata: Located) -> dict[str, Sequence[str] | None]:
    return {label: [value] for label, value in metadata.at("labels").texts.items()}


def _node(node: Located) -> Host:
    capacity = parse_quantities(node.at("status", "allocatable"))
    return Host(_labels(node.at("metadata")), node.at("spec", "taints").items, capacity, False)


def _pool(pool: Located) -> Host:
    template = pool.at("spec", "template")
    labels = _labels(template.at("metadata"))
    labels[karpenter.NODE_POOL] = [pool.at("metadata", "name").text]
    for label, operator, values in map(Requirement.of, template.at("spec", "requirements").items):
        if operator == "In":
            labels[label] = values
        elif operator != "DoesNotExist":
            labels.setdefault(label, None)
    limits = parse_quantities(pool.at("spec", "limits"))
    return Host(labels, template.at("spec", "taints").items, limits, True)


class _Test(NamedTuple):
    passes: Callable[[Host], bool]
    wanted: str
    offered: Callable[[list[Host]], str]  # a sentence about the hosts that fail it
    path: KeyPath


@rule("no-node-fits")
def node_problems(workload: Workload, available: list[Host], is_fixed: bool) -> Iterator[Problem]:
    """Some node or Karpenter node pool has the labels, the architecture, the GPU model and the size
    that a pod asks for, and no taint that keeps it off. It is an error only with
    `volcano.node_autoscaler: false`, since an autoscaler may add a node that nothing shows."""
    if not available:  # nothing is known of a cluster that has scaled to zero
        return
    for group in workload.groups:
        constraints = [group.pod.at(key) for key in ("nodeSelector", "affinity", "tolerations")]
        if is_dormant(group) or any(holds_pending(part.value) for part in constraints):
            continue
        terms = group.pod.at(*TERMS).items or [NOTHING]  # a node has to match only one
        misfits = [_misfit(group, term, available) for term in terms]
        if all(misfits) and (misfit := misfits[0]):
            finding = error if is_fixed and (group.is_head or group.min_replicas) else warning
            yield finding(*misfit, "Ask for what the cluster has, or add such a node.")


def _misfit(group: Group, term: Located, available: list[Host]) -> tuple[KeyPath, str] | None:
    """Narrows the hosts by one demand after another, and reports the one that leaves none."""
    left = available
    for test in _tests(group, term):
        if not (passing := list(filter(test.passes, left))):
            among = "" if len(left) == len(available) else " that suits it otherwise"
            return test.path, (
                f"No node or node pool{among} has {test.wanted}, which {group.name} needs, so its "
                f"pods stay pending until one does.{test.offered(left)}"
            )
        left = passing
    return None


def _tests(group: Group, term: Located) -> Iterator[_Test]:
    for label, value in group.pod.at("nodeSelector").entries.items():
        yield _label_test(Requirement(label, "In", (value.text,)), value.path)
    for expression in term.at("matchExpressions").items:
        yield _label_test(Requirement.of(expression), group.spec.path)
    if group.image.text.endswith("-aarch64"):
        yield _label_test(Requirement(karpenter.ARCHITECTURE, "In", ("arm64",)), group.image.path)
    requests = pod_requests(group.pod)
    for resource in sorted(requests, key=lambda resource: resource != GPU):
        yield _size_test(resource, requests[resource], group.spec.path)
    stated = group.parameter("resources")
    for model in re.findall(rf"{gpus.RESOURCE_PREFIX}([\w-]+)", stated.text):
        if known_model := gpus.named_in(model):
            yield _model_test(known_model, group.spec.path)
    yield _taint_test(group, requests)


def _label_test(requirement: Requirement, path: KeyPath) -> _Test:
    def offered(left: list[Host]) -> str:
        values = sorted({value for host in left for value in host.labels.get(label) or ()})
        return f" They have {listed(values[:_MOST_VALUES_LISTED], 'or')}." if values else ""

    label = requirement.label
    return _Test(lambda host: host.meets(requirement), str(requirement), offered, path)


def _size_test(resource: str, amount: Fraction, path: KeyPath) -> _Test:
    def offered(left: list[Host]) -> str:
        most = max(host.capacity.get(resource, Fraction()) for host in left)
        return f" The most is {show(resource, most)}."

    wanted = f"{show(resource, amount)} {resource}"
    return _Test(lambda host: host.holds(resource, amount), wanted, offered, path)


def _model_test(model: str, path: KeyPath) -> _Test:
    return _Test(lambda host: host.may_have(model), f"the GPU model {model}", lambda _: "", path)


def _taint_test(group: Group, requests: Resources) -> _Test:
    def barring(host: Host) -> list[str]:
        return [
            key
            for taint in host.taints
            if not tolerates(group.pod, taint)
            # An admission plugin often tolerates the taint that is named after a resource.
            and not (_PASSING.match(key := taint.at("key").text) or key in requests)
        ]

    def offered(left: list[Host]) -> str:
        keys = sorted({key for host in left for key in barring(host)})
        return f" It does not tolerate {listed(keys[:_MOST_VALUES_LISTED], 'or')}."

    wanted = "only taints that are tolerated"
    return _Test(lambda host: not barring(host), wanted, offered, group.pod.at("tolerations").path)
