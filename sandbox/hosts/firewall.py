"""An instance's security groups as nftables input rules."""

from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]


def ruleset(instance: Json, instances: list[Json], groups: list[Json]) -> str:
    """Returns the instance's nftables rules. The arguments are as EC2 describes them."""
    rules = {
        f"ip saddr {source} {_traffic(permission)} accept"
        for group in groups
        if group["GroupId"] in _group_ids(instance)
        for permission in group["IpPermissions"]
        for source in _sources(permission, instances)
    }
    return "\n".join(
        [
            "flush ruleset",
            "table inet security_groups { chain input {",
            "type filter hook input priority 0; policy drop",
            "iif lo accept",
            "ct state established,related accept",
            *sorted(rules),
            'counter comment "dropped"',
            "}; }",
        ]
    )


def _group_ids(instance: Json) -> set[str]:
    attached = [
        group for interface in instance["NetworkInterfaces"] for group in interface["Groups"]
    ]
    return {group["GroupId"] for group in (*instance["SecurityGroups"], *attached)}


def _sources(permission: Json, instances: list[Json]) -> Iterator[str]:
    yield from (source["CidrIp"] for source in permission["IpRanges"] if "CidrIp" in source)
    named = {pair["GroupId"] for pair in permission["UserIdGroupPairs"]}
    yield from (
        instance["PrivateIpAddress"] for instance in instances if named & _group_ids(instance)
    )


def _traffic(permission: Json) -> str:
    protocol = permission["IpProtocol"]
    if protocol in ("tcp", "udp", "6", "17"):
        return f"ip protocol {protocol} th dport {permission['FromPort']}-{permission['ToPort']}"
    return "" if protocol == "-1" else f"meta l4proto {protocol}"
