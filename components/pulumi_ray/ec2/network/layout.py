"""Plans a new VPC: which zones it takes, and each subnet's address range."""

import ipaddress
from collections.abc import Collection, Sequence
from itertools import permutations
from typing import NamedTuple

# The zones that offer one instance type.
Offered = Collection[str]


class InstanceTypesToPlace(NamedTuple):
    """The instance types that will launch in a network's subnets."""

    heads: tuple[str, ...] = ()
    workers: tuple[str, ...] = ()


class ZoneCidrs(NamedTuple):
    private: str
    public: str


def zone_cidrs(vpc_cidr: str, position: int) -> ZoneCidrs:
    """Returns a zone's ranges. They depend only on its position, so adding a zone moves nothing.

    Each private subnet is an eighth of the VPC. The public ones share the last eighth.
    """
    eighths = list(ipaddress.IPv4Network(vpc_cidr).subnets(3))
    return ZoneCidrs(str(eighths[position]), str(list(eighths[-1].subnets(3))[position]))


def next_zone(
    names: Collection[str],
    taken: Sequence[str],
    count: int,
    heads: Sequence[Offered],
    workers: Sequence[Offered],
) -> str:
    """Returns the zone to add to `taken`, so that `count` zones offer the most instance types.

    Heads need the first zone, and workers any. Among equals, the order is alphabetical.
    """

    def score(rest: Sequence[str]) -> tuple[int, int, int]:
        zones = [*taken, *rest]
        choices = [sum(zone in offered for zone in zones) for offered in workers]
        return sum(zones[0] in offered for offered in heads), sum(map(bool, choices)), sum(choices)

    return max(permutations(sorted({*names} - {*taken}), count - len(taken)), key=score)[0]
