"""Who may connect to what, for security groups and network policies alike."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pulumi_ray.spec.allow import NAMESPACE, Allow
from pulumi_ray.spec.listeners import LISTENERS, Role
from pulumi_ray.spec.ports import Ports

SSH = (22, 22)
# Linux's ephemeral range, from which NCCL, Gloo and PyTorch take the ports that they listen on.
COLLECTIVES = (32768, 60999)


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
    for port, listener in LISTENERS.items():
        spans = sorted({each.span(port) for each in workers.values() or [ports]})
        for source in dict.fromkeys([*listener.callers, *allow.get(port, [])]):
            if source != "head":  # there is only one
                yield Opening("head", port, head.span(port), source)
            for span in () if listener.head_only else spans:
                yield Opening("workers", port, span, source, span != ports.span(port))


def ec2_openings(
    ports: Ports, head: Ports, workers: Mapping[str, Ports], allow: Allow
) -> list[Opening]:
    wanted = [
        *(each for each in openings(ports, head, workers, allow) if not names_namespace(each)),
        Opening("workers", "ssh", SSH, "head"),
        Opening("workers", "collectives", COLLECTIVES, "workers"),
    ]
    # AWS refuses a rule that differs from another only in its description.
    return list({(each.target, each.span, each.source): each for each in wanted}.values())


def names_namespace(opening: Opening) -> bool:
    return opening.source.startswith(NAMESPACE)
