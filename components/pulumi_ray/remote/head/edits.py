"""Which running workers cannot stay after an edit of the cluster YAML."""

from ..shared.fleet import Instance, group_of
from .metadata import ClusterConfig


def must_end(worker: Instance, old: ClusterConfig, new: ClusterConfig) -> bool:
    group = group_of(worker)
    if not (launch := launch_of(new, group)):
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
        or bool(_held_by(worker) & dropped(old, new, group))
        or has_new_ports(old, new, group)
    )


def launch_of(config: ClusterConfig, group: str) -> ClusterConfig:
    """A group's parameters of RunInstances, or none if there is no such group."""
    return dict(config["available_node_types"].get(group, {}).get("node_config", {}))


def dropped(old: ClusterConfig, new: ClusterConfig, group: str) -> set[str]:
    """The security groups and the instance profile that a group no longer has."""
    return _named_in(launch_of(old, group)) - _named_in(launch_of(new, group))


def has_new_ports(old: ClusterConfig, new: ClusterConfig, group: str) -> bool:
    """The rules for the old ports go with them."""
    before, after = (each["metadata"].get("worker_ports") for each in (old, new))
    return None not in (before, after) and before.get(group) != after.get(group)


def _named_in(launch: ClusterConfig) -> set[str]:
    interfaces = launch.get("NetworkInterfaces", [])
    return {
        *launch.get("SecurityGroupIds", []),
        *(group for each in interfaces for group in each["Groups"]),
        *launch.get("IamInstanceProfile", {}).values(),
    }


def _held_by(worker: Instance) -> set[str]:
    groups = [group for each in worker["NetworkInterfaces"] for group in each["Groups"]]
    profile = worker.get("IamInstanceProfile", {}).get("Arn", "").rpartition("/")[2]
    return {profile, *(each["GroupId"] for each in (*groups, *worker.get("SecurityGroups", [])))}
