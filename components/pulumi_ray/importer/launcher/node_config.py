"""Converts a node type's RunInstances parameters to the settings of an EC2 node."""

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
        if key in GENERATED_NODE_CONFIG:
            notes.dropped(path, f"The stack generates {key}. Use {GENERATED_NODE_CONFIG[key]}.")
        elif is_head and key not in HEAD_NODE_CONFIG:
            notes.dropped(path, f"Pulumi launches the head, and cannot give it {key}.")
        else:
            override[key] = value
    return drop_empty({"node_config": override})


def _ids(one_or_many: Located) -> list[str]:
    return [item.text for item in one_or_many.items or [one_or_many] if item.text]


def _root_disk(config: Located) -> Located:
    for mapping in config.at(_DISKS).items:
        if mapping.at("DeviceName").text in _ROOT_DEVICES:
            return mapping.at("Ebs")
    return NOTHING
