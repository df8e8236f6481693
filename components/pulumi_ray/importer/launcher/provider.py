"""What a launcher's YAML says about the AWS account: the network, who may connect, and roles."""

from collections.abc import Mapping

from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.core.placeholders import is_pending
from pulumi_ray.ec2.cluster.settings import HEAD
from pulumi_ray.ec2.features.logs import Logs
from pulumi_ray.formats.launcher import Launcher, zones_in
from pulumi_ray.formats.located import Located
from pulumi_ray.importer.launcher import node_config
from pulumi_ray.importer.launcher.node_types import Node
from pulumi_ray.importer.notes import Notes
from pulumi_ray.settings.ports import Ports

_READ = ("type", "region", "availability_zone", "security_group", "use_internal_ips")
_SOURCES = {
    "IpRanges": "CidrIp",
    "Ipv6Ranges": "CidrIpv6",
    "UserIdGroupPairs": "GroupId",
    "PrefixListIds": "PrefixListId",
}


def network(launcher: Launcher, nodes: Mapping[str, Node], notes: Notes) -> Json:
    """The network's settings. A node with subnets of its own gets them in `nodes`."""
    provider, ours = launcher.root.at("provider"), launcher.is_rendered_by_us
    for key, each in provider.entries.items():
        if key not in (*_READ, "cache_stopped_nodes", "cloudwatch"):
            notes.dropped(each.path, "is derived here, or comes from Pulumi's AWS provider.")
    if (cache := provider.at("cache_stopped_nodes")).text.lower() != "false":
        notes.changed(cache.path, "idle workers are terminated, and no longer stopped.")
    if not provider.at("use_internal_ips").is_true:
        notes.changed(
            provider.path, "the head is private: reached through SSM, and leaving by NAT."
        )

    subnets = {name: node_config.subnets(node.config) for name, node in nodes.items()}
    stated = {name: ids for name, ids in subnets.items() if ids and not is_pending(ids[0])}
    # Our own head lists subnets only if they are its own, and EFA takes only the first.
    candidates = [ids for name, ids in stated.items() if not (ours and name == HEAD)]
    is_new = any(ids and name not in stated for name, ids in subnets.items())
    shared = [] if is_new else max(candidates, key=len, default=[])
    for name, ids in stated.items():
        if ids != shared or (ours and name == HEAD):
            nodes[name].settings["subnet_ids"] = ids

    zone = provider.at("availability_zone")
    if shared:
        if zone:
            notes.dropped(zone.path, "the subnets choose the zones.")
        return {"existing": {"subnet_ids": shared}}
    if not ours:
        notes.assumed(provider.path, "a new VPC, since no node names a subnet.")
    if not ours and any("security_group_ids" in node.settings for node in nodes.values()):
        message = "the security groups belong to a VPC, but no node names a subnet of it."
        fix = "Add network: {existing: {subnet_ids: [...]}} to the stack file."
        notes.fault(provider.path, message, fix)
    inside = [each for each in zones_in(zone) if each[:-1] == provider.at("region").text]
    if inside != zones_in(zone):
        notes.dropped(zone.path, "the zones that are not the region's own.")
    return drop_empty({"zones": list(dict.fromkeys(inside))})


def allowed(root: Located, ports: Ports, notes: Notes) -> Json:
    """`allow`, from the rules of the security group that Ray would have made."""
    group = root.at("provider", "security_group")
    if name := group.at("GroupName"):
        notes.dropped(
            name.path, "the cluster has groups of its own. Add others as security_group_ids."
        )
    allow: dict[str, list[str]] = {}
    for rule in group.at("IpPermissions").items:
        protocol = rule.at("IpProtocol").text.lower()
        first, last = (
            (0, 65535)
            if protocol == "-1"
            else (rule.at(k).number(0) for k in ("FromPort", "ToPort"))
        )
        names = [
            name for name, (low, high) in ports.spans().items() if first <= low and high <= last
        ]
        names = names if protocol in ("tcp", "6", "-1") else []
        sources = [
            each.at(key).text for kind, key in _SOURCES.items() for each in rule.at(kind).items
        ]
        for port in names:
            allow[port] = list(dict.fromkeys([*allow.get(port, []), *sources]))
        if not names or first != last:
            notes.dropped(
                rule.path, "what it opens besides Ray's ports. Use security_group_ids for that."
            )
    return allow


def logs(root: Located, notes: Notes) -> Json:
    """The agent's settings are in a file of their own, which is not read."""
    settings = {}
    for key, each in root.at("provider", "cloudwatch").entries.items():
        if key == "agent" and each.at("config"):
            settings["logs"] = Logs().model_dump()
            how = "is now logs, in a new log group. The file's own paths and metrics are not sent."
            notes.changed(each.path, how)
            notes.assumed(each.path, f"logs.retention_days is {Logs().retention_days}.")
        else:
            notes.dropped(each.path, "declare dashboards and alarms with pulumi_aws.cloudwatch.")
    return settings


def profiles(nodes: Mapping[str, Node], ours: bool, notes: Notes) -> Json:
    configs = {name: node.config for name, node in nodes.items()}
    found = {name: node_config.profile(config) for name, config in configs.items()}
    head = found.pop(HEAD)
    workers = next(filter(None, found.values()), None)
    for name, profile in found.items():
        if profile != workers:
            notes.changed(
                (*configs[name].path, "IamInstanceProfile"), f"all workers have {workers}."
            )
    if not (head or ours):
        notes.changed(
            configs[HEAD].path,
            "unlike Ray's default role, the head's gives no access to S3. Name what your work "
            "needs, as in iam: {s3_read: [s3://BUCKET/FOLDER], s3_write: [s3://BUCKET]}.",
        )
    return drop_empty({"head_profile": head, "worker_profile": workers})
