"""Who may connect to what, for security groups and network policies alike."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pulumi_ray.spec.allow import NAMESPACE, Allow
from pulumi_ray.spec.ports import LISTENERS, Ports, Role

SSH = (22, 22)
# Linux's ephemeral range, from which NCCL, Gloo and PyTorch take the ports that they listen on.
COLLECTIVES = (32768, 60999)


class Opening(NamedTuple):
    """One range of TCP ports on the head or the workers, open to one source."""

    target: Role
    port: str
    span: tuple[int, int]
    source: str  # a role, or an entry of `allow`
    group: str | None = None  # the worker group, where its port differs from the cluster's

    @property
    def name(self) -> str:
        """Stays the same when the port is moved."""
        return f"{self.port}-{self.group}" if self.group else self.port


def openings(
    ports: Ports, head: Ports, workers: Mapping[str, Ports], allow: Allow
) -> Iterator[Opening]:
    """What Ray's own nodes need, and what `allow` names."""
    for port, listener in LISTENERS.items():
        spans = {each.span(port): group for group, each in (workers or {"": ports}).items()}
        for source in dict.fromkeys([*listener.callers, *allow.get(port, [])]):
            if source != "head":  # there is only one
                yield Opening("head", port, head.span(port), source)
            for span, group in () if listener.head_only else spans.items():
                yield Opening(
                    "workers", port, span, source, None if span == ports.span(port) else group
                )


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
