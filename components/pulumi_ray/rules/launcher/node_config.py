"""Rules for the parameters that Ray passes on to EC2, each by itself and in combination."""

import re
from collections.abc import Iterator

from pulumi_ray.core.placeholders import is_pending
from pulumi_ray.core.problems import Problem, listed, suggestion
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.core.shapes import Leaf, Violation, violations
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import Located
from pulumi_ray.upstream import aws


def _identifier(in_words: str, pattern: str) -> Leaf:
    """Accepts any value that is not text, since EC2's own shape reports those."""

    def accepts(value: object) -> bool:
        return not isinstance(value, str) or is_pending(value) or bool(re.match(pattern, value))

    return Leaf(in_words, accepts)


_IMAGE = _identifier("an AMI's id, like ami-0abc", "ami-|resolve:ssm:|(?i:latest_dlami)?$")
_SUBNET = _identifier("a subnet's id, like subnet-0abc", "subnet-")
_GROUP = _identifier("a security group's id, like sg-0abc", "sg-")
_PROFILE_ARN = _identifier("an instance profile's ARN", r"arn:[^/]*:instance-profile/")
_PROFILE_NAME = _identifier("a profile's name (an ARN goes under Arn)", "(?!arn:)")
_INSTANCE_TYPE = r"[a-z][a-z0-9-]*\.[a-z0-9-]+"
# A path in node_config, and two keys of which it takes one at most.
_EXCLUSIVE = [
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
def invalid_parameters(launcher: Launcher) -> Iterator[Problem]:
    """On AWS, `node_config` fits EC2's RunInstances, and `IpPermissions` fit a security group, as
    the installed botocore describes them. A choice that botocore does not know may be newer than
    it, and gets a warning."""
    for violation in launcher.violations:
        match violation.path:
            case ("available_node_types", str(name), "node_config", _, *_):
                yield from _run_instances_problem(violation, name, launcher)
            case ("provider", "security_group", "IpPermissions", _, *_):
                if launcher.creates_security_group:
                    message = f"{violation.message}, so `ray up` cannot create its security group."
                    yield error(violation.path, message, violation.fix)
    for name, config in launcher.node_configs.items():
        for field, shape in _identifiers(config):
            for violation in violations(field.value, shape, field.path):
                yield error(
                    field.path, f"{violation.message}. No {name} node can start.", violation.fix
                )
        for field in _required_fields(config):
            if not field:
                message = f"{field.path[-1]} is required, so no {name} node can start."
                yield error(field.path, message, "Add it.")
        for key in ("SubnetIds", "NetworkInterfaces"):
            if config.at(key).value == []:
                message = f"{key} is empty, so Ray has no subnet for {name}."
                yield error((*config.path, key), message, "Name a subnet, or remove the key.")


def _run_instances_problem(
    violation: Violation, name: str, launcher: Launcher
) -> Iterator[Problem]:
    path, fix = violation.path, violation.fix
    field = launcher.root.at(*path)
    if path[3:] == ("KeyName",) and not launcher.root.at("auth", "ssh_private_key"):
        return  # Ray replaces it
    if violation.kind == "mistyped" and _may_be_a_new_choice(field, violation):
        yield warning(
            path,
            f"botocore does not know {field.text}. Unless it is new, no {name} node can start.",
            suggestion(field.text, violation.known, "Check it against EC2's reference."),
        )
    elif name not in launcher.node_configs:
        # Pulumi launches a rendered head, and also takes its own spelling and numbers in quotes.
        if str(path[-1]).replace("_", "").lower() not in map(str.lower, violation.known):
            yield warning(path, f"{violation.message}, according to EC2's API.", fix)
    elif _is_dropped_by_ray(violation, launcher):
        yield warning(path, f"{violation.message}, and Ray leaves it out.", fix)
    else:
        if violation.is_unrecognized:
            fix = "Remove it. If EC2 has gained it lately, upgrade botocore."
        yield error(path, f"{violation.message}, so no {name} node can start.", fix)


def _is_dropped_by_ray(violation: Violation, launcher: Launcher) -> bool:
    """Ray copies the instance's tags one by one into a list of its own, and drops the rest."""
    is_empty = launcher.root.at(*violation.path).value in ({}, "")
    if launcher.root.at(*violation.path[:-1], "ResourceType").text == "instance":
        return violation.kind == "unknown" or is_empty
    return is_empty and violation.path[3:] == ("TagSpecifications",)


def _may_be_a_new_choice(field: Located, violation: Violation) -> bool:
    form = _INSTANCE_TYPE if field.path[-1] == "InstanceType" else r"[\w-]+"
    return bool(
        violation.known and isinstance(field.value, str) and re.fullmatch(form, field.value)
    )


def _identifiers(config: Located) -> Iterator[tuple[Located, Leaf]]:
    yield config.at("ImageId"), _IMAGE
    yield config.at("IamInstanceProfile", "Arn"), _PROFILE_ARN
    yield config.at("IamInstanceProfile", "Name"), _PROFILE_NAME
    yield from ((subnet, _SUBNET) for subnet in config.at("SubnetIds").items)
    yield from ((group, _GROUP) for group in config.at("SecurityGroupIds").items)
    for interface in config.at("NetworkInterfaces").items:
        yield interface.at("SubnetId"), _SUBNET
        yield from ((group, _GROUP) for group in interface.at("Groups").items)


def _required_fields(config: Located) -> Iterator[Located]:
    """Yields the fields that Ray or EC2 requires, though botocore does not."""
    specifications = config.at("TagSpecifications").items
    tags = [tag for specification in specifications for tag in specification.at("Tags").items]
    for items, keys in (
        (config.at("BlockDeviceMappings").items, ["DeviceName"]),
        (config.at("NetworkInterfaces").items, ["DeviceIndex", "SubnetId", "Groups"]),
        (specifications, ["ResourceType", "Tags"]),
        (tags, ["Key"]),
    ):
        yield from (item.at(key) for item in items if isinstance(item.value, dict) for key in keys)


@rule("node-config", Launcher)
def parameter_conflicts(launcher: Launcher) -> Iterator[Problem]:
    """The parameters of a `node_config` go together: its interfaces, disks, tags and Spot options
    are ones that Ray passes on and EC2 takes."""
    for config in launcher.node_configs.values():
        yield from _option_problems(config)
        yield from _network_problems(config, launcher.is_rendered_by_us)
        yield from _spot_problems(config)
        yield from _tag_problems(config)
        yield from _duplicates(config.at("BlockDeviceMappings").items, "DeviceName")
        for disk in config.at("BlockDeviceMappings").items:
            yield from _volume_problems(disk.at("Ebs"))


def _refused_by_ec2(field: Located, what: str, fix: str) -> Problem:
    return error(field.path, f"EC2 refuses {what}, so no such node can start.", fix)


def _known_text(field: Located) -> str:
    """Returns "" for an Output, which may turn out to be anything."""
    return "" if is_pending(field.text) else field.text


def _option_problems(config: Located) -> Iterator[Problem]:
    for path, *keys in _EXCLUSIVE:
        both = [config.at(*path, key) for key in keys]
        if all(field.value and not is_pending(field.text) for field in both):
            yield _refused_by_ec2(both[1], f"{listed(keys)} together", "Keep one.")
    template = config.at("LaunchTemplate")
    if template and not (template.at("LaunchTemplateId") or template.at("LaunchTemplateName")):
        fix = "Add LaunchTemplateName or its id."
        yield _refused_by_ec2(template, "a template without a name", fix)
    enclave = config.at("EnclaveOptions", "Enabled")
    if enclave.is_true and config.at("HibernationOptions", "Configured").is_true:
        yield _refused_by_ec2(enclave, "an enclave together with hibernation", "Keep one.")
    if config.at("DryRun").is_true:
        yield _refused_by_ec2(config.at("DryRun"), "every launch that is a DryRun", "Remove it.")
    size = len(config.at("UserData").text.encode(errors="replace"))
    if size > aws.MOST_USER_DATA_BYTES:
        fix = f"Keep it to {aws.MOST_USER_DATA_BYTES} bytes, and have it download the rest."
        yield _refused_by_ec2(config.at("UserData"), f"{size} bytes of user data", fix)


def _network_problems(config: Located, is_rendered: bool) -> Iterator[Problem]:
    if (names := config.at("SecurityGroups")).value:
        what = "SecurityGroups, which are names, beside the subnet that Ray always sends"
        yield _refused_by_ec2(names, what, "Give their ids, as SecurityGroupIds.")
    if not (interfaces := config.at("NetworkInterfaces")):
        return
    for key, own in _PER_INTERFACE.items():
        # `ray up` adds SubnetIds after it has validated the file. A rendered one is past that step.
        if key in config.value and not (is_rendered and key == "SubnetIds"):
            message = f"{key} cannot be set beside NetworkInterfaces, so no such node can start."
            yield error((*config.path, key), message, f"Give each interface its {own} instead.")
    addressed = sum(item.at("InterfaceType").text != "efa-only" for item in interfaces.items)
    for interface in interfaces.items:
        if (groups := interface.at("Groups")).value == []:
            message = "Groups is empty, so `ray up` aborts."
            yield error(groups.path, message, "Name a security group.")
        if addressed > 1 and (public := interface.at("AssociatePublicIpAddress")).is_true:
            what = f"a public address for a node with {addressed} interfaces"
            yield _refused_by_ec2(public, what, "Remove it, and set provider.use_internal_ips.")


def _spot_problems(config: Located) -> Iterator[Problem]:
    spot = config.at("InstanceMarketOptions", "SpotOptions")
    kind, default = spot.at("SpotInstanceType"), "" if config.at("LaunchTemplate") else "terminate"
    behavior = spot.at("InstanceInterruptionBehavior").text or default
    refused = {"persistent": ("terminate",), "one-time": ("stop", "hibernate")}
    if behavior in refused.get(kind.text, ()):
        what = f"a {kind.text} Spot request whose InstanceInterruptionBehavior is {behavior}"
        yield _refused_by_ec2(kind, what, "Remove both: Ray replaces a node that is interrupted.")


def _tag_problems(config: Located) -> Iterator[Problem]:
    specifications = config.at("TagSpecifications").items
    # Ray merges the specifications for the instance into its own.
    others = [item for item in specifications if item.at("ResourceType").text != "instance"]
    yield from _duplicates(others, "ResourceType")
    for specification in others:
        if _known_text(kind := specification.at("ResourceType")) not in ("", *aws.TAGGED_AT_LAUNCH):
            fix = f"Use {listed(aws.TAGGED_AT_LAUNCH[:4], 'or')}."
            yield _refused_by_ec2(kind, f"to tag {kind.text!r} at a launch", fix)
    for specification in specifications:
        for key in (tag.at("Key") for tag in specification.at("Tags").items):
            if key.text.startswith("aws:"):
                yield _refused_by_ec2(key, f"the reserved tag {key.text}", "Choose another key.")
            elif key.text in aws.RAY_TAGS and specification not in others:
                message = f"This tag replaces Ray's own {key.text}, by which Ray finds its nodes."
                yield warning(key.path, message, "Choose another key.")


def _duplicates(items: list[Located], key: str) -> Iterator[Problem]:
    seen = set()
    for field in (item.at(key) for item in items if _known_text(item.at(key))):
        if field.text in seen:
            fix = "Join them, or rename one."
            yield _refused_by_ec2(field, f"two entries for {field.text}", fix)
        seen.add(field.text)


def _volume_problems(volume: Located) -> Iterator[Problem]:
    kind = volume.at("VolumeType").text  # if it is left out it is the image's, and may be any
    size, iops, throughput, key = map(volume.at, ("VolumeSize", "Iops", "Throughput", "KmsKeyId"))
    if kind in _FIXED_IOPS and iops.integer:
        yield _refused_by_ec2(iops, f"Iops on {kind}", "Use gp3, or remove Iops.")
    if kind in _CHOSEN_IOPS and not iops:
        fix = "Add Iops, or use gp3."
        yield _refused_by_ec2(volume.at("VolumeType"), f"{kind} without Iops", fix)
    if kind in (*_FIXED_IOPS, *_CHOSEN_IOPS) and throughput.integer:
        yield _refused_by_ec2(throughput, f"Throughput on {kind}", "Use gp3, or remove it.")
    if size.number(2**31) < (minimum := aws.LEAST_VOLUME_GIB.get(kind, 1)):
        what = f"a {kind or 'disk'} of {size.text} GiB"
        yield _refused_by_ec2(size, what, f"Use {minimum} or more.")
    if _known_text(key) and volume.at("Encrypted").value is False:
        yield _refused_by_ec2(key, "a KmsKeyId without encryption", "Set Encrypted.")
