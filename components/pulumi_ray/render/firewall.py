"""Who may connect to what, for security groups and network policies alike."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pulumi_ray.placeholders import Late
from pulumi_ray.spec.allow import Allow, kind_of
from pulumi_ray.spec.ports import LISTENERS, ROLES, Ports, Role

SSH = (22, 22)
# Linux's ephemeral range, from which NCCL, Gloo and PyTorch take the ports that they listen on.
COLLECTIVES = (32768, 60999)


class Opening(NamedTuple):
    """One range of TCP ports on the head or the workers, open to one source."""

    target: Role
    name: str  # what listens there; it stays the same when the port is moved
    span: tuple[int, int]
    source: str  # a role, or an entry of `allow`


def _listening(head: Ports, workers: Mapping[str, Ports], default: Ports) -> Iterator[Opening]:
    for name, listener in LISTENERS.items():
        yield Opening("head", name, head.span(name), name)
        if listener.head_only:
            continue
        if not workers or any(ports.span(name) == default.span(name) for ports in workers.values()):
            yield Opening("workers", name, default.span(name), name)
        seen = {default.span(name)}
        for group, ports in workers.items():
            if ports.span(name) not in seen:
                seen.add(ports.span(name))
                yield Opening("workers", f"{name}-{group}", ports.span(name), name)


def openings(
    ports: Ports, head: Ports, workers: Mapping[str, Ports], allow: Allow
) -> list[Opening]:
    """What Ray's own nodes need, and what `allow` names."""
    return [
        listening._replace(source=source)
        for listening in _listening(head, workers, ports)
        for source in dict.fromkeys(
            [*LISTENERS[listening.source].callers, *allow.get(listening.source, [])]
        )
        if not source == listening.target == "head"  # there is only one
    ]


def ec2_openings(
    ports: Ports, head: Ports, workers: Mapping[str, Ports], allow: Allow
) -> list[Opening]:
    return [
        *(
            opening
            for opening in openings(ports, head, workers, allow)
            if isinstance(opening.source, Late)
            or opening.source in ROLES
            or kind_of(opening.source) != "namespace"
        ),
        Opening("workers", "ssh", SSH, "head"),
        Opening("workers", "collectives", COLLECTIVES, "workers"),
    ]
