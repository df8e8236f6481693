"""Subnet arithmetic. A zone's ranges depend only on its position, so adding one moves nothing."""

import ipaddress
from typing import NamedTuple


class ZoneCidrs(NamedTuple):
    private: str
    public: str


def zone_cidrs(vpc_cidr: str, position: int) -> ZoneCidrs:
    """Each private subnet is an eighth of the VPC. The public ones share the last eighth."""
    eighths = list(ipaddress.IPv4Network(vpc_cidr).subnets(3))
    return ZoneCidrs(str(eighths[position]), str(list(eighths[-1].subnets(3))[position]))
