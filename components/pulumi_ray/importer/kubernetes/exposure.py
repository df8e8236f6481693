"""Who may reach a workload, from the objects that were rendered beside it."""

from collections.abc import Sequence
from dataclasses import dataclass

from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.importer.settings import common_entries, differing_from, non_default
from pulumi_ray.kubernetes import labels
from pulumi_ray.kubernetes.features.monitor import METRICS_PORTS, PodMonitor
from pulumi_ray.kubernetes.features.network_policy import allowed_ingress, policy_role
from pulumi_ray.kubernetes.operator.settings import OperatorSpec
from pulumi_ray.kubernetes.workloads.exposure import read_load_balancer
from pulumi_ray.settings.allow import NAMESPACE, source, whole_internet
from pulumi_ray.settings.ports import Ports


@dataclass(frozen=True)
class Companions:
    """A workload's network policies and PodMonitor. Only our own output has any."""

    objects: Sequence[Located]

    @property
    def _policy(self) -> Located:
        policies = (each for each in self.objects if each.at("kind").text == "NetworkPolicy")
        return next((each for each in policies if policy_role(each) == "head"), NOTHING)

    @property
    def _monitor(self) -> Located:
        return next(
            (each for each in self.objects if each.at("kind").text == "PodMonitor"), NOTHING
        )

    def tags(self, workload: Located) -> Json:
        """Tags label every object, so a label that one of them lacks is none."""
        found = common_entries(
            [_labels(workload), _labels(self._policy or self._monitor or workload)]
        )
        return {key: text for key, text in found.items() if key not in labels.OURS}

    def operator(self) -> Json:
        found = (each.source for each in allowed_ingress(self._policy) if each.peer == "operator")
        if source := next(found, None):
            return non_default(OperatorSpec, namespace=source.removeprefix(NAMESPACE))
        return {} if source is None else {"existing": True}

    def settings(self, workload: Workload, head: Ports) -> Json:
        expose, ranges = read_load_balancer(workload.root.at("spec", "serveService"))
        ranges = _sources(ranges)
        allow = self._allowed(head) if self._policy else {"serve": ranges} if ranges else {}
        peers = {each.peer for each in allowed_ingress(self._policy)}
        if workload.kind.serves and peers and not (expose or "every namespace" in peers):
            allow.setdefault("serve", [])
        public = [port for port, sources in allow.items() if whole_internet(sources)]
        if expose == "public" and "anyone" in peers and whole_internet(ranges):
            public = [*dict.fromkeys([*public, "serve"])]
        monitor = {"pod_monitor": self._take_monitor(workload.root, allow)} if self._monitor else {}
        return monitor | drop_empty(
            {
                "network_policy": None if self._policy else False,
                "expose": expose,
                "allow": allow,
                # Someone else's manifest may allow everyone without its author having meant it.
                "allow_public": public if labels.owner(workload.root.value) else [],
            }
        )

    def _allowed(self, head: Ports) -> dict[str, list[str]]:
        """The head has every port, so its policy tells all."""
        allow: dict[str, list[str]] = {}
        for peer, given, ports in allowed_ingress(self._policy):
            firsts = [each.at("port").integer for each in ports]
            sources = _sources([given]) if peer == "allowed" else []
            for name in (name for name, span in head.spans().items() if span[0] in firsts):
                allow |= drop_empty({name: [*allow.get(name, []), *sources]})
        return allow

    def _take_monitor(self, workload: Located, allow: dict[str, list[str]]) -> Json:
        everywhere = set.intersection(*(set(allow.get(port, ())) for port in METRICS_PORTS))
        scraper = min((each for each in everywhere if each.startswith(NAMESPACE)), default="")
        for port in METRICS_PORTS if scraper else ():
            allow[port].remove(scraper)
            if not allow[port]:
                del allow[port]
        own = differing_from(_labels(self._monitor), self.tags(workload))
        own.pop(labels.WORKLOAD, None)
        return non_default(
            PodMonitor, prometheus_namespace=scraper.removeprefix(NAMESPACE) or None, labels=own
        )


def _labels(document: Located) -> Json:
    return document.at("metadata", "labels").texts


def _sources(texts: list[str]) -> list[str]:
    try:
        return [source(text) for text in texts]
    except InvalidValueError:
        return []
