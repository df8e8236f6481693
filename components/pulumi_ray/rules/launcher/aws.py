"""Rules for what `ray up` needs on AWS: keys, roles, zones, images and security groups."""

import re
from collections.abc import Iterator

from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.formats.launcher import Launcher, zones_in
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.script import commands_in
from pulumi_ray.rules.shared import wrong_architecture
from pulumi_ray.upstream.aws import DEFAULT_AMI_REGIONS, REGION, architecture

# With one of these anywhere in the file, the nodes may have credentials of their own.
_OWN_CREDENTIALS = ("/.aws", "AWS_ACCESS_KEY_ID", "aws configure", "AWS_SHARED_CREDENTIALS_FILE")
_REGISTRY_LOGINS = ("docker login", "ecr-login", "ecr-credential-helper", "get-login", "/.docker")
_ECR = ".dkr.ecr."


def _complete_node_configs(launcher: Launcher) -> dict[str, Located]:
    """Leaves out configs with a launch template, which may hold anything, and rendered ones."""
    if launcher.is_rendered_by_us:
        return {}
    configs = launcher.node_configs
    return {name: config for name, config in configs.items() if not config.at("LaunchTemplate")}


@rule("ssh-key", Launcher)
def ssh_key(launcher: Launcher) -> Iterator[Problem]:
    """`auth.ssh_private_key` and each node type's `KeyName` go together."""
    private_key = launcher.root.at("auth", "ssh_private_key")
    for name, config in _complete_node_configs(launcher).items():
        if private_key and not (config.at("KeyName") or config.at("UserData")):
            message = f"ssh_private_key is set, but {name} has no KeyName, so `ray up` aborts."
            yield error(config.path, message, "Set KeyName to the key pair's name.")
        elif config.at("KeyName") and not private_key:
            message = f"Without auth.ssh_private_key, Ray replaces the KeyName of {name}."
            yield warning(config.at("KeyName").path, message, "Set auth.ssh_private_key.")


@rule("pass-role", Launcher)
def pass_role(launcher: Launcher) -> Iterator[Problem]:
    """To launch workers with an instance profile, the head needs `iam:PassRole`."""
    configs, head = _complete_node_configs(launcher), str(launcher.head.path[-1])
    if head in configs and not configs.pop(head).at("IamInstanceProfile"):
        for name, config in configs.items():
            if profile := config.at("IamInstanceProfile"):
                yield warning(
                    profile.path,
                    f"{name} has an instance profile, but Ray's default role for the head may "
                    "lack iam:PassRole, and then every launch is denied.",
                    "Give the head a profile of its own that may pass the workers' role.",
                )


@rule("worker-role", Launcher)
def worker_role(launcher: Launcher) -> Iterator[Problem]:
    """A worker whose commands call AWS has an instance profile. Ray's default one is for the head
    alone."""
    configs = _complete_node_configs(launcher)
    for name, commands in zip(launcher.workers, launcher.commands_by_node[1:], strict=False):
        if name not in configs or configs[name].at("IamInstanceProfile"):
            continue
        call = next(filter(None, (_aws_call(command.text) for command in commands)), None)
        if call and not _mentions(launcher, _OWN_CREDENTIALS):
            yield warning(
                configs[name].path,
                f"{name} runs `{call}`, but it has no instance profile, and so no credentials: Ray "
                "gives its default role to the head alone.",
                "Give it an IamInstanceProfile, and the head one that may pass that role.",
            )


def _aws_call(script: str) -> str | None:
    """Returns the start of the first command that needs AWS credentials."""
    if "aws " in script and "--no-sign-request" not in script:
        for command in commands_in(script):
            words = [word.text for word in command.call[1:] if not word.text.startswith("-")]
            if command.program == "aws" and len(words) > 1 and "help" not in words:
                return f"aws {words[0]}"
    return None


def _mentions(launcher: Launcher, texts: tuple[str, ...]) -> bool:
    whole = str(launcher.root.value)
    return any(text in whole for text in texts)


@rule("registry-login", Launcher)
def registry_login(launcher: Launcher) -> Iterator[Problem]:
    """Something logs Docker in to ECR before Ray pulls an image from there."""
    for image in launcher.images.values():
        if _ECR in image.text and not _mentions(launcher, _REGISTRY_LOGINS):
            yield warning(
                image.path,
                f"Nothing logs in to ECR, so the pull of {image.text} is denied, unless the AMI "
                "has a credential helper.",
                "Add `aws ecr get-login-password | docker login ...` to initialization_commands, "
                "and give every node a role that may pull.",
            )


@rule("image-architecture", Launcher)
def image_architecture(launcher: Launcher) -> Iterator[Problem]:
    """A Docker image whose name tells its architecture has that of its instance type."""
    nodes = [launcher.head, *launcher.workers.values()]
    for node, (name, image) in zip(nodes, launcher.images.items(), strict=False):
        instance_type = node.at("node_config", "InstanceType").text
        yield from wrong_architecture(image, name, [architecture(instance_type)])


@rule("placement", Launcher)
def placement(launcher: Launcher) -> Iterator[Problem]:
    """There is a region, every zone lies in it, and each node type has an instance type."""
    if not launcher.on_aws or launcher.is_rendered_by_us:
        return
    region, configs = launcher.root.at("provider", "region"), _complete_node_configs(launcher)
    for name, config in configs.items():
        if not config.at("InstanceType"):
            yield error(config.path, f"{name} has no InstanceType.", "Add one, like m6i.xlarge.")
    if not re.fullmatch(REGION, region.text):
        yield error(region.path, f"{region.text!r} is not a region.", "Write it like eu-west-1.")
        return
    placements = (config.at("Placement", "AvailabilityZone") for config in configs.values())
    for zones in (launcher.root.at("provider", "availability_zone"), *placements):
        outside = [zone for zone in zones_in(zones) if not re.match(f"{region.text}[a-z-]", zone)]
        if outside:
            yield error(
                zones.path,
                f"{zones.path[-1]} names {listed(outside)}, outside the region {region.text}, "
                "where Ray finds no subnet.",
                f"Use zones such as {region.text}a, or remove it.",
            )


@rule("ami", Launcher)
def ami(launcher: Launcher) -> Iterator[Problem]:
    """A node type without `ImageId` is one that Ray has a default image for: x86_64, in one of
    fifteen regions. No image serves both Arm and x86_64."""
    region = launcher.root.at("provider", "region")
    lacks_default = re.fullmatch(REGION, region.text) and region.text not in DEFAULT_AMI_REGIONS
    no_default = f"Ray has no default image in {region.text}, so `ray up` aborts."
    if launcher.on_aws and lacks_default and not launcher.node_types:
        yield error(region.path, no_default, "Add available_node_types, each with an ImageId.")
    first_type_by_image: dict[str, str] = {}
    for name, config in _complete_node_configs(launcher).items():
        image, instance = config.at("ImageId"), config.at("InstanceType")
        needed = architecture(instance.text)
        if image.text.lower() in ("", "latest_dlami"):
            fix = f"Set ImageId to an AMI for {needed or instance.text} in {region.text}."
            if lacks_default:
                yield error(image.path, f"{name} names no image, and {no_default}", fix)
            elif needed == "arm64":
                message = f"{instance.text} is an Arm type, and Ray's default image is for x86_64."
                yield error(instance.path, f"{message} EC2 refuses every launch of {name}.", fix)
        elif needed:
            other = first_type_by_image.setdefault(image.text, instance.text)
            if architecture(other) != needed:
                yield error(
                    image.path,
                    f"{image.text} cannot run on both {instance.text}, which is {needed}, and "
                    f"{other}.",
                    "Give each architecture an image of its own.",
                )


@rule("node-config", Launcher)
def security_groups(launcher: Launcher) -> Iterator[Problem]:
    """Every node type names its security groups, or none does. The group that Ray creates for the
    others allows only its own members and SSH."""
    configs = _complete_node_configs(launcher)
    without = [name for name in launcher.without_security_groups if name in configs]
    with_own = [name for name in configs if name not in without]
    if with_own and not launcher.root.at("provider", "security_group").value:
        for name in without:
            message = f"{name} gets Ray's own security group, which shuts out {listed(with_own)}."
            yield warning(configs[name].path, message, "Give it SecurityGroupIds too.")
