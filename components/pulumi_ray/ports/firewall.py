"""Who may connect to what, for security groups and network policies alike."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pulumi_ray.settings.allow import Allow
from pulumi_ray.settings.ports import Ports
from pulumi_ray.upstream.listeners import LISTENERS, Role


class Opening(NamedTuple):
    """One range of TCP ports on the head or the workers, open to one source."""

    target: Role
    port: str
    span: tuple[int, int]
    source: str  # a role, or an entry of `allow`
    differs: bool = False  # whether some worker groups use this span in place of the cluster's

    @property
    def name(self) -> str:
        """A name that stays the same when the cluster's port moves, or groups come and go."""
        if not self.differs:
            return self.port
        return "-".join([self.port, *map(str, dict.fromkeys(self.span))])


def openings(
    ports: Ports, head: Ports, workers: Mapping[str, Ports], allow: Allow
) -> Iterator[Opening]:
    """Yields the openings that Ray's own nodes need, and those that `allow` names."""
    cluster_spans, head_spans = ports.spans(), head.spans()
    worker_spans = [group.spans("workers") for group in workers.values() or [ports]]
    for port, listener in LISTENERS.items():
        spans = sorted({group[port] for group in worker_spans if port in group})
        for source in dict.fromkeys([*listener.callers, *allow.get(port, [])]):
            if port in head_spans and source != "head":  # there is only one
                yield Opening("head", port, head_spans[port], source)
            for span in spans:
                yield Opening("workers", port, span, source, span != cluster_spans.get(port))
