"""The settings of an EC2 node, from its RunInstances parameters."""

from pulumi_ray.core.data import Json, by_name, drop_empty
from pulumi_ray.core.placeholders import is_pending
from pulumi_ray.ec2.cluster.node_types import read_extra_groups
from pulumi_ray.ec2.cluster.settings import DERIVED_NODE_CONFIG, HEAD_NODE_CONFIG, Ec2Node
from pulumi_ray.formats.located import NOTHING, Located
from pulumi_ray.importer.notes import Notes
from pulumi_ray.importer.settings import common_entries, override_between
from pulumi_ray.upstream.aws import LAUNCH_KEYS

_DISKS = "BlockDeviceMappings"
_ROOT_DEVICES = ("/dev/sda1", "/dev/xvda")
_DISK_GIB = Ec2Node.model_fields["disk_gib"].default
_READ = (
    "InstanceType",
    "ImageId",
    "IamInstanceProfile",
    "SubnetId",
    "SubnetIds",
    "SecurityGroupIds",
)


def _ids(part: Located) -> list[str]:
    return [each.text for each in part.items or [part] if each.text]


def subnets(config: Located) -> list[str]:
    interface = config.at("NetworkInterfaces", 0, "SubnetId")
    return _ids(config.at("SubnetIds") or config.at("SubnetId") or interface)


def image(config: Located) -> str | None:
    named = config.at("ImageId").text
    # Ray takes latest_dlami for its own default.
    return None if is_pending(named) or named.lower() in ("", "latest_dlami") else named


def profile(config: Located) -> str | None:
    given = config.at("IamInstanceProfile")
    name = given.at("Name").text or given.at("Arn").text.rpartition("/")[2]
    return name if name and not is_pending(name) else None


def tags(config: Located, ours: bool = False) -> Json:
    """Those that `tags` can have given. In our own file, that has put them on volumes too."""
    kinds = ("instance", "volume") if ours else ("instance",)
    return common_entries([_tags_on(kind, config) for kind in kinds])


def _tags_on(kind: str, config: Located) -> Json:
    return {
        tag.at("Key").text: tag.at("Value").text
        for each in config.at("TagSpecifications").items
        if each.at("ResourceType").text == kind
        for tag in each.at("Tags").items
    }


def _root_disk(config: Located) -> Located:
    mappings = config.at(_DISKS).items
    return next(
        (m.at("Ebs") for m in mappings if m.at("DeviceName").text in _ROOT_DEVICES), NOTHING
    )


def _has_efa(config: Located) -> bool:
    interfaces = config.at("NetworkInterfaces").items
    return any(each.at("InterfaceType").text in ("efa", "efa-only") for each in interfaces)


def _disk_overrides(rendered: Json, wanted: Json) -> list[Json]:
    """What differs in each disk, with a null for each key that was taken out of it."""
    have, want = (by_name(e.get(_DISKS), LAUNCH_KEYS) or {} for e in (rendered, wanted))
    found = override_between(have, want, lambda path: len(path) > 1)
    return [{"DeviceName": name} | disk for name, disk in found.items()]


def launch_settings(config: Located, is_head: bool, ours: bool) -> Json:
    groups = _ids(config.at("SecurityGroupIds") or config.at("NetworkInterfaces", 0, "Groups"))
    if ours and not is_head:
        groups = read_extra_groups(groups, _has_efa(config))
    spot = config.at("InstanceMarketOptions", "MarketType").text == "spot"
    return {
        **({} if is_head else {"spot": spot, "efa": _has_efa(config)}),
        "image": image(config),
        "disk_gib": _root_disk(config).at("VolumeSize").integer,
        "security_group_ids": groups,
    }


def note_defaults(config: Located, notes: Notes) -> None:
    """Where a launcher says nothing, Ray's choice and ours differ."""
    if not config.at("InstanceType") and not config.at("LaunchTemplate"):
        notes.left_out.append(config.path)
    elif not config.at("InstanceType"):
        message = "the instance type is in the LaunchTemplate, which is dropped."
        notes.fault(config.path, message, "Set instance_type, and the rest of the template's.")
    if config.at("SubnetId") and not config.at("SubnetIds"):
        notes.changed((*config.path, "SubnetId"), "is now the node's subnet. Ray overwrote it.")
    if not image(config):
        notes.assumed(config.path, "image is our default, and not the AMI that Ray picks.")
    if not _root_disk(config).at("VolumeSize"):
        notes.assumed(config.path, f"disk_gib is {_DISK_GIB}, and not the AMI's size.")


def overrides(
    config: Located, rendered: Json, cluster_tags: Json, is_head: bool, ours: bool, notes: Notes
) -> Json:
    """What the node's `node_config` must say besides its fields."""
    wanted = {key: each.value for key, each in config.entries.items() if each}
    if not ours:
        usual = rendered[_DISKS][0]["Ebs"]
        disk = _root_disk(config).entries
        as_usual = all(each.text == Located(usual.get(key)).text for key, each in disk.items())
        if disk and as_usual and len(config.at(_DISKS).items) == 1:
            del wanted[_DISKS]
        tagged = {each.at("ResourceType").text for each in config.at("TagSpecifications").items}
        if tags(config) == cluster_tags and tagged <= {"instance"}:
            wanted.pop("TagSpecifications", None)
    found = override_between(
        rendered, wanted, lambda path: ours and path[0] not in DERIVED_NODE_CONFIG
    )
    if ours and (disks := _disk_overrides(rendered, wanted)):
        found[_DISKS] = disks
    for key in list(found):
        path = (*config.path, key)
        if key in DERIVED_NODE_CONFIG:
            if key not in _READ and not ours:
                notes.dropped(path, f"is derived here. Use {DERIVED_NODE_CONFIG[key]} instead.")
            del found[key]
        elif is_head and key not in HEAD_NODE_CONFIG:
            notes.dropped(
                path, "Pulumi launches the head, and takes only what has a field from this."
            )
            del found[key]
    return drop_empty({"node_config": found})
