"""Rules for parameters of a launch that are each well formed, and that Ray or EC2 turns down."""

from collections.abc import Iterator

from pulumi_ray.core.placeholders import is_pending
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import Located
from pulumi_ray.upstream import aws

# A place in node_config, and two keys of which it takes one at most.
_EITHER = [
    ((), "Ipv6AddressCount", "Ipv6Addresses"),
    (("IamInstanceProfile",), "Arn", "Name"),
    (("LaunchTemplate",), "LaunchTemplateId", "LaunchTemplateName"),
    (("Placement",), "GroupId", "GroupName"),
    (("Placement",), "AvailabilityZone", "AvailabilityZoneId"),
]
_PER_INTERFACE = {
    **dict.fromkeys(["SubnetId", "SubnetIds"], "SubnetId"),
    "SecurityGroupIds": "Groups",
    **{key: key for key in ("PrivateIpAddress", "Ipv6AddressCount", "Ipv6Addresses")},
}
_FIXED_IOPS, _CHOSEN_IOPS = ("gp2", "sc1", "st1", "standard"), ("io1", "io2")


@rule("node-config", Launcher)
def parameters_together(launcher: Launcher) -> Iterator[Problem]:
    """The parameters of a `node_config` go together: its interfaces, disks, tags and Spot options
    are ones that Ray passes on and EC2 takes."""
    for config in launcher.node_configs.values():
        yield from _option_problems(config)
        yield from _network_problems(config, launcher.is_rendered_by_us)
        yield from _spot_problems(config)
        yield from _tag_problems(config)
        yield from _repeats(config.at("BlockDeviceMappings").items, "DeviceName")
        for disk in config.at("BlockDeviceMappings").items:
            yield from _volume_problems(disk.at("Ebs"))


def _refused(part: Located, what: str, fix: str) -> Problem:
    return error(part.path, f"EC2 refuses {what}, so no such node can start.", fix)


def _known(part: Located) -> str:
    """An Output may turn out to be anything, or nothing."""
    return "" if is_pending(part.text) else part.text


def _option_problems(config: Located) -> Iterator[Problem]:
    for place, *keys in _EITHER:
        both = [config.at(*place, key) for key in keys]
        if all(each.value and not is_pending(each.text) for each in both):
            yield _refused(both[1], f"{listed(keys)} together", "Keep one.")
    template = config.at("LaunchTemplate")
    if template and not (template.at("LaunchTemplateId") or template.at("LaunchTemplateName")):
        yield _refused(template, "a template without a name", "Add LaunchTemplateName or its id.")
    enclave = config.at("EnclaveOptions", "Enabled")
    if enclave.is_true and config.at("HibernationOptions", "Configured").is_true:
        yield _refused(enclave, "an enclave together with hibernation", "Keep one.")
    if config.at("DryRun").is_true:
        yield _refused(config.at("DryRun"), "every launch that is a DryRun", "Remove it.")
    size = len(config.at("UserData").text.encode(errors="replace"))
    if size > aws.MOST_USER_DATA_BYTES:
        fix = f"Keep it to {aws.MOST_USER_DATA_BYTES} bytes, and fetch the rest from there."
        yield _refused(config.at("UserData"), f"{size} bytes of user data", fix)


def _network_problems(config: Located, is_ours: bool) -> Iterator[Problem]:
    if config.at("SecurityGroups").value:
        what = "SecurityGroups, which are names, beside the subnet that Ray always sends"
        yield _refused(config.at("SecurityGroups"), what, "Give their ids, as SecurityGroupIds.")
    if not (interfaces := config.at("NetworkInterfaces")):
        return
    for key, own in _PER_INTERFACE.items():
        # `ray up` adds SubnetIds after it has looked. Our own YAML is past that step.
        if key in config.value and not (is_ours and key == "SubnetIds"):
            message = f"{key} cannot stand beside NetworkInterfaces, so no such node can start."
            yield error((*config.path, key), message, f"Give each interface its {own} instead.")
    addressed = [each for each in interfaces.items if each.at("InterfaceType").text != "efa-only"]
    for each in interfaces.items:
        if each.at("Groups").value == []:
            message = "is empty, so `ray up` aborts."
            yield error((*each.path, "Groups"), message, "Name a security group.")
        if len(addressed) > 1 and (public := each.at("AssociatePublicIpAddress")).is_true:
            what = f"a public address for a node with {len(addressed)} interfaces"
            yield _refused(public, what, "Remove it, and set provider.use_internal_ips.")


def _spot_problems(config: Located) -> Iterator[Problem]:
    spot = config.at("InstanceMarketOptions", "SpotOptions")
    kind, ending = spot.at("SpotInstanceType"), spot.at("InstanceInterruptionBehavior")
    default = "" if config.at("LaunchTemplate") else "terminate"
    pair = (kind.text, ending.text or default)
    if pair in (("persistent", "terminate"), ("one-time", "stop"), ("one-time", "hibernate")):
        what = f"a {pair[0]} Spot request whose InstanceInterruptionBehavior is {pair[1]}"
        yield _refused(kind, what, "Remove both: Ray replaces a node that is interrupted.")


def _tag_problems(config: Located) -> Iterator[Problem]:
    specifications = config.at("TagSpecifications").items
    # Ray merges those for the instance into its own.
    others = [each for each in specifications if each.at("ResourceType").text != "instance"]
    yield from _repeats(others, "ResourceType")
    for each in others:
        if _known(kind := each.at("ResourceType")) not in ("", *aws.TAGGED_AT_LAUNCH):
            fix = f"Use {listed(aws.TAGGED_AT_LAUNCH[:4], 'or')}."
            yield _refused(kind, f"to tag {kind.text!r} at a launch", fix)
    for each in specifications:
        for key in (tag.at("Key") for tag in each.at("Tags").items):
            if key.text.startswith("aws:"):
                yield _refused(key, f"the reserved tag {key.text}", "Choose another key.")
            elif key.text in aws.RAY_TAGS and each not in others:
                message = f"replaces Ray's own tag {key.text}, by which it finds its nodes."
                yield warning(key.path, message, "Choose another key.")


def _repeats(items: list[Located], key: str) -> Iterator[Problem]:
    seen = set()
    for part in (each.at(key) for each in items if _known(each.at(key))):
        if part.text in seen:
            yield _refused(part, f"two entries for {part.text}", "Join them, or rename one.")
        seen.add(part.text)


def _volume_problems(volume: Located) -> Iterator[Problem]:
    """A type that is left out is the image's, and may be any."""
    kind, size = volume.at("VolumeType").text, volume.at("VolumeSize")
    if kind in _FIXED_IOPS and volume.at("Iops").integer:
        yield _refused(volume.at("Iops"), f"Iops on {kind}", "Use gp3, or remove Iops.")
    if kind in _CHOSEN_IOPS and not volume.at("Iops"):
        yield _refused(volume.at("VolumeType"), f"{kind} without Iops", "Add Iops, or use gp3.")
    if kind in (*_FIXED_IOPS, *_CHOSEN_IOPS) and volume.at("Throughput").integer:
        yield _refused(volume.at("Throughput"), f"Throughput on {kind}", "Use gp3, or remove it.")
    if size.number(2**31) < (least := aws.LEAST_VOLUME_GIB.get(kind, 1)):
        yield _refused(size, f"a {kind or 'disk'} of {size.text} GiB", f"Use {least} or more.")
    if _known(volume.at("KmsKeyId")) and volume.at("Encrypted").value is False:
        yield _refused(volume.at("KmsKeyId"), "a KmsKeyId without encryption", "Set Encrypted.")
