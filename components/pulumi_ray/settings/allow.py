"""Who may connect from outside the cluster."""

import ipaddress
import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Literal

from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.placeholders import DeferredText
from pulumi_ray.core.problems import Problem, choices
from pulumi_ray.core.rules import error, rule
from pulumi_ray.settings.types import INPUT, cidr, parsed_by, subject
from pulumi_ray.upstream.listeners import LISTENERS
from pulumi_ray.upstream.names import DNS_LABEL

SourceKind = Literal["ipv4", "ipv6", "security_group", "prefix_list", "namespace"]
NAMESPACE = "namespace:"

_PATTERNS: dict[SourceKind, str] = {
    "security_group": r"(\d{12}/)?sg-[0-9a-f]+",
    "prefix_list": "pl-[0-9a-f]+",
    "namespace": NAMESPACE + DNS_LABEL,
    "ipv4": r"[\d.]+(/.*)?",
    "ipv6": r"[\da-fA-F]*:[\da-fA-F:.]+(/.*)?",
}


def kind_of(source: object) -> SourceKind:
    for kind, pattern in _PATTERNS.items():
        if isinstance(source, str) and re.fullmatch(pattern, source):
            return kind
    raise InvalidValueError(
        f"{subject(source)} is not a CIDR, security group, prefix list or namespace.",
        'Write it like 10.8.0.0/16, sg-0123abcd, pl-0123abcd or "namespace:monitoring".',
    )


def source(value: object) -> str:
    return cidr(value) if kind_of(value) in ("ipv4", "ipv6") else str(value)


def _port_name(value: object) -> str:
    if value not in LISTENERS:
        raise InvalidValueError(
            f"{subject(value)} is not the name of a port.", choices(value, LISTENERS)
        )
    return str(value)


PortName = Annotated[str, parsed_by(_port_name, Literal[tuple(LISTENERS)])]
Allow = dict[PortName, list[Annotated[str, parsed_by(source), INPUT]]]


def cidrs_among(sources: Iterable[str]) -> list[str]:
    return sorted({source for source in sources if kind_of(source) in ("ipv4", "ipv6")})


def whole_internet(sources: Iterable[str]) -> str | None:
    """Returns 0.0.0.0/0 or ::/0 if the sources add up to it, even in parts."""
    known = [entry for entry in sources if not isinstance(entry, DeferredText)]
    v4 = [ipaddress.IPv4Network(entry) for entry in known if kind_of(entry) == "ipv4"]
    v6 = [ipaddress.IPv6Network(entry) for entry in known if kind_of(entry) == "ipv6"]
    joined = map(str, [*ipaddress.collapse_addresses(v4), *ipaddress.collapse_addresses(v6)])
    return next((whole for whole in joined if whole.endswith("/0")), None)


@rule("port-public", mandatory=True)
def exposure_problems(allow: Allow, allow_public: Iterable[str]) -> Iterator[Problem]:
    """`allow` opens a port to the whole internet only if `allow_public` names that port."""
    for port, sources in allow.items():
        if port not in allow_public and (whole := whole_internet(sources)):
            yield error(
                ("allow", port),
                f"{whole} opens the {port} port to everyone, and whoever reaches a Ray port may "
                "be able to run code on the cluster.",
                f"Name your own networks, or accept that with allow_public: [{port}].",
            )
