"""Rules for the parameters that Ray passes on to EC2, one at a time."""

import re
from collections.abc import Iterator

from pulumi_ray.core.placeholders import is_pending
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.core.shapes import Leaf, Misfit, misfits
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import Located

_INSTANCE_TYPE = r"[a-z][a-z0-9-]*\.[a-z0-9-]+"


def _written(in_words: str, pattern: str) -> Leaf:
    """Of any other type than text, EC2's own shape has spoken."""

    def accepts(value: object) -> bool:
        return not isinstance(value, str) or is_pending(value) or bool(re.match(pattern, value))

    return Leaf(in_words, accepts)


_IMAGE = _written("an AMI's id, like ami-0abc", "ami-|resolve:ssm:|(?i:latest_dlami)?$")
_SUBNET = _written("a subnet's id, like subnet-0abc", "subnet-")
_GROUP = _written("a security group's id, like sg-0abc", "sg-")
_PROFILE_ARN = _written("an instance profile's ARN", r"arn:[^/]*:instance-profile/")
_PROFILE_NAME = _written("a profile's name. An ARN goes under Arn", "(?!arn:)")


@rule("node-config", Launcher)
def node_config(launcher: Launcher) -> Iterator[Problem]:
    """On AWS, `node_config` fits EC2's RunInstances, and `IpPermissions` fit a security group, as
    the installed botocore describes them. A choice that botocore does not know may be newer than
    it, and gets a warning."""
    for misfit in launcher.misfits:
        match misfit.path:
            case ("available_node_types", str(name), "node_config", _, *_):
                yield from _launch_misfit(misfit, name, launcher)
            case ("provider", "security_group", "IpPermissions", _, *_):
                if launcher.creates_security_group:
                    message = f"{misfit.message}, so `ray up` cannot make its security group."
                    yield error(misfit.path, message, misfit.fix)
    for name, config in launcher.node_configs.items():
        for part, leaf in _identifiers(config):
            for misfit in misfits(part.value, leaf, part.path):
                yield error(part.path, f"{misfit.message}. No {name} node can start.", misfit.fix)
        for part in _required(config):
            if not part:
                message = f"{part.path[-1]} is required, so no {name} node can start."
                yield error(part.path, message, "Add it.")
        for part in (config.at("SubnetIds"), config.at("NetworkInterfaces")):
            if part.value == []:
                message = f"is empty, so Ray has no subnet for {name}."
                yield error(part.path, message, "Name a subnet, or remove the key.")


def _launch_misfit(misfit: Misfit, name: str, launcher: Launcher) -> Iterator[Problem]:
    path, fix = misfit.path, misfit.fix
    part = launcher.root.at(*path)
    if path[3:] == ("KeyName",) and not launcher.root.at("auth", "ssh_private_key"):
        return  # Ray replaces it
    if misfit.kind == "mistyped" and _may_be_a_new_choice(part, misfit):
        message = f"botocore does not know {part.text}. Unless it is new, no {name} node can start."
        yield warning(path, message, fix if "?" in fix else "Check it against EC2's reference.")
    elif name not in launcher.node_configs:
        # Pulumi launches our own head, and also takes its own spelling and numbers in quotes.
        if str(path[-1]).replace("_", "").lower() not in map(str.lower, misfit.known):
            yield warning(path, f"{misfit.message}, by EC2's API.", fix)
    elif _is_left_out(misfit, launcher):
        yield warning(path, f"{misfit.message}, and Ray leaves it out.", fix)
    else:
        if fix == "Remove it.":
            fix = "Remove it. If EC2 has gained it lately, upgrade botocore."
        yield error(path, f"{misfit.message}, so no {name} node can start.", fix)


def _is_left_out(misfit: Misfit, launcher: Launcher) -> bool:
    """Ray copies the instance's tags one by one into a list of its own."""
    is_empty = launcher.root.at(*misfit.path).value in ({}, "")
    if launcher.root.at(*misfit.path[:-1], "ResourceType").text == "instance":
        return misfit.kind == "unknown" or is_empty
    return is_empty and misfit.path[3:] == ("TagSpecifications",)


def _may_be_a_new_choice(part: Located, misfit: Misfit) -> bool:
    form = _INSTANCE_TYPE if part.path[-1] == "InstanceType" else r"[\w-]+"
    return bool(misfit.known and isinstance(part.value, str) and re.fullmatch(form, part.value))


def _identifiers(config: Located) -> Iterator[tuple[Located, Leaf]]:
    yield config.at("ImageId"), _IMAGE
    yield config.at("IamInstanceProfile", "Arn"), _PROFILE_ARN
    yield config.at("IamInstanceProfile", "Name"), _PROFILE_NAME
    yield from ((each, _SUBNET) for each in config.at("SubnetIds").items)
    yield from ((each, _GROUP) for each in config.at("SecurityGroupIds").items)
    for interface in config.at("NetworkInterfaces").items:
        yield interface.at("SubnetId"), _SUBNET
        yield from ((each, _GROUP) for each in interface.at("Groups").items)


def _required(config: Located) -> Iterator[Located]:
    """What Ray or EC2 insists on, though botocore does not."""
    specifications = config.at("TagSpecifications").items
    holders = [
        (config.at("BlockDeviceMappings").items, ["DeviceName"]),
        (config.at("NetworkInterfaces").items, ["DeviceIndex", "SubnetId", "Groups"]),
        (specifications, ["ResourceType", "Tags"]),
        ([tag for each in specifications for tag in each.at("Tags").items], ["Key"]),
    ]
    for items, keys in holders:
        yield from (each.at(key) for each in items if isinstance(each.value, dict) for key in keys)
