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
        """Stays the same when the cluster's port is moved, and when groups come and go."""
        return "-".join([self.port, *map(str, dict.fromkeys(self.span if self.differs else ()))])


def openings(
    ports: Ports, head: Ports, workers: Mapping[str, Ports], allow: Allow
) -> Iterator[Opening]:
    """What Ray's own nodes need, and what `allow` names."""
    usual, of_head = ports.spans(), head.spans()
    of_workers = [each.spans("workers") for each in workers.values() or [ports]]
    for port, listener in LISTENERS.items():
        spans = sorted({each[port] for each in of_workers if port in each})
        for source in dict.fromkeys([*listener.callers, *allow.get(port, [])]):
            if port in of_head and source != "head":  # there is only one
                yield Opening("head", port, of_head[port], source)
            for span in spans:
                yield Opening("workers", port, span, source, span != usual.get(port))
