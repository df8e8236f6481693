"""Who may reach a workload, from the objects that were rendered beside it."""

from collections.abc import Sequence
from dataclasses import dataclass

from pulumi_ray.convert.settings import common_entries, differing_from, non_default
from pulumi_ray.core.data import Json, present
from pulumi_ray.documents.part import NOTHING, Part
from pulumi_ray.render.kubernetes import labels
from pulumi_ray.render.kubernetes.exposure import EVERYONE, PEER_NAMESPACE, SCHEMES
from pulumi_ray.render.kubernetes.monitor import METRICS_PORTS
from pulumi_ray.spec.allow import NAMESPACE, source, whole_internet
from pulumi_ray.spec.base import Invalid
from pulumi_ray.spec.kubernetes.platform import OperatorSpec
from pulumi_ray.spec.kubernetes.workloads import PodMonitor
from pulumi_ray.spec.ports import Ports
from pulumi_ray.upstream.listeners import LISTENERS


def owner(document: object) -> tuple[str, str] | None:
    """The workload that an object of ours is, or belongs to."""
    metadata = Part(document).at("metadata")
    workload = metadata.at("labels", labels.WORKLOAD).text
    return (metadata.at("namespace").text, workload) if workload else None


@dataclass(frozen=True)
class Companions:
    """A workload's network policies and PodMonitor. Only our own output has any."""

    objects: Sequence[Part]

    @property
    def _policy(self) -> Part:
        heads = (
            each for each in self.objects if each.at("metadata", "name").text.endswith("-head")
        )
        return next((each for each in heads if each.at("kind").text == "NetworkPolicy"), NOTHING)

    @property
    def _monitor(self) -> Part:
        return next(
            (each for each in self.objects if each.at("kind").text == "PodMonitor"), NOTHING
        )

    def tags(self, workload: Part) -> Json:
        """Tags label every object, so a label that one of them lacks is none."""
        found = common_entries(
            [_labels(workload), _labels(self._policy or self._monitor or workload)]
        )
        return {key: text for key, text in found.items() if key not in labels.OURS}

    def operator(self) -> Json:
        peer = self._policy.at("spec", "ingress", 1, "from", 0)
        if namespace := peer.at(*PEER_NAMESPACE).text:
            return non_default(OperatorSpec, namespace=namespace)
        return {"existing": True} if peer else {}

    def settings(self, workload: Part, head: Ports) -> Json:
        expose, ranges = _load_balancer(workload.at("spec", "serveService"))
        allow = self._allowed(head) if self._policy else {"serve": ranges} if ranges else {}
        rules = self._policy.at("spec", "ingress").items
        to_all = any(rule.at("from", 0).value == {"namespaceSelector": {}} for rule in rules)
        if workload.at("kind").text == "RayService" and rules and not (expose or to_all):
            allow.setdefault("serve", [])
        monitor = {"pod_monitor": self._take_monitor(workload, allow)} if self._monitor else {}
        return monitor | present(
            {
                "network_policy": None if self._policy else False,
                "expose": expose,
                "allow": allow,
                "allow_public": [
                    port for port, sources in allow.items() if whole_internet(sources)
                ],
            }
        )

    def _allowed(self, head: Ports) -> dict[str, list[str]]:
        """The head has every port, so its policy tells all."""
        allow: dict[str, list[str]] = {}
        for rule in self._policy.at("spec", "ingress").items:
            firsts = [each.at("port").whole for each in rule.at("ports").items]
            peers = [peer for peer in rule.at("from").items if not peer.at("podSelector")]
            sources = _sources(
                [
                    p.at("ipBlock", "cidr").text or NAMESPACE + p.at(*PEER_NAMESPACE).text
                    for p in peers
                ]
            )
            for name in (name for name in LISTENERS if sources and head.span(name)[0] in firsts):
                allow[name] = [*allow.get(name, []), *sources]
        return allow

    def _take_monitor(self, workload: Part, allow: dict[str, list[str]]) -> Json:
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


def _labels(document: Part) -> Json:
    return document.at("metadata", "labels").texts


def _sources(texts: list[str]) -> list[str]:
    try:
        return [source(text) for text in texts]
    except Invalid:
        return []


def _load_balancer(service: Part) -> tuple[str | None, list[str]]:
    annotations = service.at("metadata", "annotations")
    for expose, marks in (
        SCHEMES.items() if service.at("spec", "type").text == "LoadBalancer" else ()
    ):
        if all(annotations.at(key).text == value for key, value in marks.items()):
            ranges = [each.text for each in service.at("spec", "loadBalancerSourceRanges").items]
            return expose, [] if ranges == [EVERYONE] else _sources(ranges)
    return None, []
