"""Decides what an edit of the cluster YAML means for the workers that are running.

An outdated worker must be terminated, since it uses what the edit takes away. A stale one only has
earlier settings, so it may finish its work.
"""

from typing import Any

from ..shared.fleet import Instance, group_of, settings_of
from .metadata import ClusterConfig


def must_terminate(worker: Instance, old: ClusterConfig, new: ClusterConfig) -> bool:
    group = group_of(worker)
    if not (launch := node_config(new, group)):
        return True
    placement, wanted = worker.get("Placement", {}), launch.get("Placement", {})
    # A reservation's placement group is not the stack's, so no edit deletes it.
    is_placed = group in old["metadata"].get("reservations", {}) or any(
        placement.get(key) == wanted[key] for key in ("GroupName", "GroupId") if key in wanted
    )
    return (
        worker.get("SubnetId") not in launch["SubnetIds"]
        or bool(placement.get("GroupName") and not is_placed)
        # Only what the settings had given it: other tools add security groups and swap profiles.
        or bool(_attached_to(worker) & removed_attachments(old, new, group))
        or has_new_ports(old, new, group)
    )


def is_stale(worker: Instance, config: ClusterConfig) -> bool:
    group, metadata = group_of(worker), config["metadata"]
    given, wanted = settings_of(worker), metadata.get("worker_settings", {}).get(group)
    if not (given and wanted):
        return False
    fallbacks = metadata.get("fallbacks", {}).get(group, {}).get("instance_types", [])
    instance_types = [node_config(config, group)["InstanceType"], *fallbacks]
    return given != wanted or worker["InstanceType"] not in instance_types


def has_new_settings(old: ClusterConfig, new: ClusterConfig, group: str) -> bool:
    """Return whether an edit makes the workers of a group stale."""
    before, after = (config["metadata"].get("worker_settings") for config in (old, new))
    if before is not None:
        return bool(after and before.get(group) != after.get(group))
    # An upgrade may come with an edit. 0.2.0 rendered these keys as they are now, unlike 0.1.0.
    return "worker_ports" in old["metadata"] and _rendered(old, group) != _rendered(new, group)


def _rendered(config: ClusterConfig, group: str) -> list[object]:
    node_type = config["available_node_types"].get(group, {})
    return [
        *map(node_config(config, group).get, ("InstanceType", "ImageId", "BlockDeviceMappings")),
        node_type.get("worker_setup_commands", config["worker_setup_commands"]),
        node_type.get("labels"),
        config["metadata"].get("surroundings", {}).get(group),
    ]


def node_config(config: ClusterConfig, group: str) -> dict[str, Any]:
    """Return a group's parameters of RunInstances, which are empty if there is no such group."""
    return dict(config["available_node_types"].get(group, {}).get("node_config", {}))


def removed_attachments(old: ClusterConfig, new: ClusterConfig, group: str) -> set[str]:
    """Return the security groups and the instance profile that a group no longer has."""
    return _attachments(node_config(old, group)) - _attachments(node_config(new, group))


def has_new_ports(old: ClusterConfig, new: ClusterConfig, group: str) -> bool:
    """Return whether a group's ports change. The rules for its old ports are then deleted."""
    before, after = (config["metadata"].get("worker_ports") for config in (old, new))
    return None not in (before, after) and before.get(group) != after.get(group)


def _attachments(launch: dict[str, Any]) -> set[str]:
    interfaces = launch.get("NetworkInterfaces", [])
    return {
        *launch.get("SecurityGroupIds", []),
        *(group for interface in interfaces for group in interface["Groups"]),
        *launch.get("IamInstanceProfile", {}).values(),
    }


def _attached_to(worker: Instance) -> set[str]:
    groups = [group for interface in worker["NetworkInterfaces"] for group in interface["Groups"]]
    groups += worker.get("SecurityGroups", [])
    profile = worker.get("IamInstanceProfile", {}).get("Arn", "").rpartition("/")[2]
    return {profile, *(group["GroupId"] for group in groups)}
