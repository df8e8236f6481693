"""Converts a node type's RunInstances parameters to the settings of an EC2 node."""

import re

from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.ec2.cluster.settings import GENERATED_NODE_CONFIG, HEAD_NODE_CONFIG, Ec2Node
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.importer.minimize import override_between
from pulumi_ray.importer.notes import Notes

_DISKS = "BlockDeviceMappings"
_ROOT_DEVICES = ("/dev/sda1", "/dev/xvda")
_DEFAULT_DISK_GIB = Ec2Node.model_fields["disk_gib"].default
_CONVERTED_KEYS = (
    "InstanceType",
    "ImageId",
    "IamInstanceProfile",
    "SubnetId",
    "SubnetIds",
    "SecurityGroupIds",
)


def subnets(config: Located) -> list[str]:
    interface = config.at("NetworkInterfaces", 0, "SubnetId")
    return _ids(config.at("SubnetIds") or config.at("SubnetId") or interface)


def image(config: Located) -> str | None:
    ami = config.at("ImageId").text
    return None if ami.lower() in ("", "latest_dlami") else ami  # both mean Ray's default


def profile(config: Located) -> str | None:
    reference = config.at("IamInstanceProfile")
    return reference.at("Name").text or reference.at("Arn").text.rpartition("/")[2] or None


def instance_tags(config: Located) -> Json:
    return {
        tag.at("Key").text: tag.at("Value").text
        for specification in config.at("TagSpecifications").items
        if specification.at("ResourceType").text == "instance"
        for tag in specification.at("Tags").items
    }


def launch_settings(config: Located, is_head: bool) -> Json:
    groups = _ids(config.at("SecurityGroupIds") or config.at("NetworkInterfaces", 0, "Groups"))
    settings = {
        "image": image(config),
        "disk_gib": _root_disk(config).at("VolumeSize").integer,
        "security_group_ids": groups,
    }
    if is_head:
        return settings
    spot = config.at("InstanceMarketOptions", "MarketType").text == "spot"
    types = {nic.at("InterfaceType").text for nic in config.at("NetworkInterfaces").items}
    return {"spot": spot, "efa": bool(types & {"efa", "efa-only"})} | settings


def note_defaults(config: Located, notes: Notes) -> None:
    """Notes where the launcher says nothing, and Ray's default differs from ours."""
    if not config.at("InstanceType"):
        message = "The node type has no InstanceType, and a LaunchTemplate is not imported."
        notes.error(config.path, message, "Set instance_type, and any settings of the template.")
    if config.at("SubnetId") and not config.at("SubnetIds"):
        text = "This is now the node's subnet. Ray used to overwrite it."
        notes.changed((*config.path, "SubnetId"), text)
    if not image(config):
        notes.assumed(config.path, "image is our default, and not the AMI that Ray picks.")
    if not _root_disk(config).at("VolumeSize"):
        notes.assumed(config.path, f"disk_gib is {_DEFAULT_DISK_GIB}, and not the AMI's size.")


def overrides(
    config: Located, rendered: Json, cluster_tags: Json, is_head: bool, notes: Notes
) -> Json:
    """Returns the `node_config` setting, with whatever the node's other settings do not cover."""
    wanted = {key: entry.value for key, entry in config.entries.items() if entry}
    rendered_disk, disk = Located(rendered[_DISKS][0]["Ebs"]), _root_disk(config).entries
    is_same_disk = all(entry.text == rendered_disk.at(key).text for key, entry in disk.items())
    if disk and is_same_disk and len(config.at(_DISKS).items) == 1:
        del wanted[_DISKS]
    tagged = {tags.at("ResourceType").text for tags in config.at("TagSpecifications").items}
    if instance_tags(config) == cluster_tags and tagged <= {"instance"}:
        wanted.pop("TagSpecifications", None)
    override = {}
    for key, value in override_between(rendered, wanted).items():
        path = (*config.path, key)
        if key in _CONVERTED_KEYS:
            continue
        if loss := _loss(key, config, is_head):
            notes.error(path, *loss)
        elif key in GENERATED_NODE_CONFIG:
            notes.dropped(path, f"The stack generates {key}. Use {GENERATED_NODE_CONFIG[key]}.")
        elif is_head and key not in HEAD_NODE_CONFIG:
            notes.dropped(path, f"Pulumi launches the head, and cannot give it {key}.")
        else:
            override[key] = value
    return drop_empty({"node_config": override})


def _loss(key: str, config: Located, is_head: bool) -> tuple[str, str] | None:
    """Returns what a node lacks without a key that cannot be carried over, and the fix."""
    field = config.at(key)
    if key == "UserData" and re.search(r"^\s*(#include|[^#\s])", field.text, re.MULTILINE):
        message = "The stack generates UserData, so what this one set up is lost."
        return message, "Put its work in setup_commands, in volumes for EFS, or in an AMI."
    if key == "LaunchTemplate":
        message = "The template is not read, so its user data, disks, role and network are lost."
        return message, "Copy what it sets to the node's own settings, or to node_config."
    if key == "SecurityGroups":
        message = "Security groups cannot be given by name, so the node is no longer in these."
        return message, "List their ids under security_group_ids."
    if key == "PrivateIpAddress" or any(field.find_all("PrivateIpAddress", "NetworkInterfaceId")):
        message = "The node no longer has this fixed address or interface."
        return message, "Point its clients at the stack's outputs, such as gcs_address."
    if key == "NetworkInterfaces" and not _keeps_interfaces(field.items, is_head):
        message = "The node keeps only its first interface, and on a worker those for EFA."
        return message, "Route the other traffic through that one, and use security_group_ids."
    if key == _DISKS and is_head and not _keeps_disks(config):
        message = "The head gets only a root disk, with no snapshot or KMS key of your own."
        return message, "Use disk_gib or volumes, or add the rest with a Pulumi transform."
    return None


def _keeps_interfaces(interfaces: list[Located], is_head: bool) -> bool:
    is_efa = [nic.at("InterfaceType").text.startswith("efa") for nic in interfaces]
    return not (any(is_efa) or is_efa[1:]) if is_head else all(is_efa[1:])


def _keeps_disks(head: Located) -> bool:
    disks = [disk for disk in head.at(_DISKS).items if disk.at("Ebs")]
    only_root = all(disk.at("DeviceName").text in _ROOT_DEVICES for disk in disks)
    return only_root and not any(head.at(_DISKS).find_all("KmsKeyId", "SnapshotId"))


def _ids(one_or_many: Located) -> list[str]:
    return [item.text for item in one_or_many.items or [one_or_many] if item.text]


def _root_disk(config: Located) -> Located:
    for mapping in config.at(_DISKS).items:
        if mapping.at("DeviceName").text in _ROOT_DEVICES:
            return mapping.at("Ebs")
    return NOTHING
