"""Converts what a launcher says about the AWS account: the network, the firewall and the roles."""

from collections.abc import Mapping

from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.ec2.cluster.settings import HEAD
from pulumi_ray.ec2.features.logs import Logs
from pulumi_ray.formats.launcher import zones_in
from pulumi_ray.formats.located import Located
from pulumi_ray.importer.launcher import node_config
from pulumi_ray.importer.launcher.node_types import Node
from pulumi_ray.importer.notes import Notes
from pulumi_ray.settings.ports import Ports

_CONVERTED_KEYS = (
    *("type", "region", "availability_zone", "security_group", "use_internal_ips"),
    *("cache_stopped_nodes", "cloudwatch"),
)
_SOURCE_KEYS = {
    "IpRanges": "CidrIp",
    "Ipv6Ranges": "CidrIpv6",
    "UserIdGroupPairs": "GroupId",
    "PrefixListIds": "PrefixListId",
}


def note_differences(provider: Located, notes: Notes) -> None:
    for key, entry in provider.entries.items():
        if key not in _CONVERTED_KEYS:
            text = f"The stack generates {key}, or takes it from Pulumi's AWS provider."
            notes.dropped(entry.path, text)
    if (cache := provider.at("cache_stopped_nodes")).text.lower() != "false":
        notes.changed(cache.path, "Idle workers are terminated, and no longer stopped.")
    if not provider.at("use_internal_ips").is_true:
        text = "The head is now private. You reach it through SSM, and it goes out through NAT."
        notes.changed(provider.path, text)


def network_settings(provider: Located, nodes: Mapping[str, Node], notes: Notes) -> Json:
    """Returns `network`. A node with subnets of its own gets them in its settings."""
    subnets = {name: node_config.subnets(node.config) for name, node in nodes.items()}
    shared = max(subnets.values(), key=len)
    for name, ids in subnets.items():
        if ids and ids != shared:
            nodes[name].settings["subnet_ids"] = ids

    zones = provider.at("availability_zone")
    if shared:
        if zones:
            notes.dropped(zones.path, "The subnets decide the zones.")
        return {"existing": {"subnet_ids": shared}}
    notes.assumed(provider.path, "The stack creates a VPC, since no node names a subnet.")
    if any("security_group_ids" in node.settings for node in nodes.values()):
        message = "The security groups belong to a VPC, but no node names a subnet of that VPC."
        fix = "Add network: {existing: {subnet_ids: [...]}} to the stack file."
        notes.error(provider.path, message, fix)
    in_region = [zone for zone in zones_in(zones) if zone[:-1] == provider.at("region").text]
    if in_region != zones_in(zones):
        notes.dropped(zones.path, "The zones outside the region are left out.")
    return drop_empty({"zones": list(dict.fromkeys(in_region))})


def allow_setting(provider: Located, ports: Ports, notes: Notes) -> Json:
    """Returns `allow`, from the rules of the security group that Ray would have created."""
    group = provider.at("security_group")
    if name := group.at("GroupName"):
        text = "The cluster has security groups of its own. Add others as security_group_ids."
        notes.dropped(name.path, text)
    allow: dict[str, list[str]] = {}
    for rule in group.at("IpPermissions").items:
        protocol = rule.at("IpProtocol").text.lower()
        first, last = rule.at("FromPort").number(0), rule.at("ToPort").number(0)
        if protocol == "-1":
            first, last = 0, 65535
        opened = [
            port
            for port, (low, high) in ports.spans().items()
            if protocol in ("tcp", "6", "-1") and first <= low and high <= last
        ]
        sources = [
            source.at(key).text
            for kind, key in _SOURCE_KEYS.items()
            for source in rule.at(kind).items
        ]
        for port in opened:
            allow[port] = list(dict.fromkeys([*allow.get(port, []), *sources]))
        if not opened or first != last:
            text = "Only Ray's own ports are opened. Use security_group_ids for the others."
            notes.dropped(rule.path, text)
    return allow


def logs_setting(provider: Located, notes: Notes) -> Json:
    """The CloudWatch agent's configuration is in a file of its own, which is not read."""
    settings = {}
    for key, entry in provider.at("cloudwatch").entries.items():
        if key == "agent" and entry.at("config"):
            settings["logs"] = Logs().model_dump()
            text = "This is now logs, in a new log group, without the file's paths and metrics."
            notes.changed(entry.path, text)
            notes.assumed(entry.path, f"logs.retention_days is {Logs().retention_days}.")
        else:
            notes.dropped(entry.path, "Declare dashboards and alarms with pulumi_aws.cloudwatch.")
    return settings


def iam_settings(nodes: Mapping[str, Node], notes: Notes) -> Json:
    profiles = {name: node_config.profile(node.config) for name, node in nodes.items()}
    head_profile = profiles.pop(HEAD)
    worker_profile = next(filter(None, profiles.values()), None)
    for name, profile in profiles.items():
        if profile != worker_profile:
            path = (*nodes[name].config.path, "IamInstanceProfile")
            message = (
                f"All workers now have the profile {worker_profile}, so these get other rights."
            )
            fix = "Name one profile that suits them all, or give this group a cluster of its own."
            notes.error(path, message, fix)
    if not head_profile:
        notes.changed(
            nodes[HEAD].config.path,
            "Unlike Ray's default role, the head's gives no access to S3. List what your work "
            "needs, as in iam: {s3_read: [s3://BUCKET/FOLDER], s3_write: [s3://BUCKET]}.",
        )
    return drop_empty({"head_profile": head_profile, "worker_profile": worker_profile})
