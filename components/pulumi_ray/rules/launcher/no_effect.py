"""Rules for a launcher's settings that Ray accepts, and then ignores or overwrites."""

from collections.abc import Iterator

from pulumi_ray.core.problems import Problem, suggestion
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.upstream.flags import RESOURCE_FLAGS
from pulumi_ray.upstream.launcher_keys import AWS_PROVIDER_KEYS, LAUNCHER

_OVERWRITTEN = {
    "SubnetId": "Write SubnetIds, as a list. Without it Ray chooses the subnets.",
    "MinCount": "Use the node type's min_workers.",
    "MaxCount": "Use the node type's max_workers.",
}
# What users put under `provider`, and the parameter of node_config that does it.
_IN_NODE_CONFIG = {
    **dict.fromkeys(["subnet_id", "subnet_ids", "vpc_id", "SubnetIds"], "SubnetIds"),
    **dict.fromkeys(["security_group_ids", "SecurityGroupIds"], "SecurityGroupIds"),
    "tags": "TagSpecifications",
}


@rule("no-effect", Launcher)
def no_effect(launcher: Launcher) -> Iterator[Problem]:
    """Ray reads every setting: there is no `SubnetId` or `MinCount` that it overwrites, no key of
    `provider` that nothing looks at, and no list of commands or Docker option that is passed over.
    A node type's `resources` win over the flags of `ray start`."""
    if launcher.on_aws:
        yield from _provider_problems(launcher)
    for config in launcher.node_configs.values():
        for key, fix in _OVERWRITTEN.items():
            if key in config.value and not (key == "SubnetId" and config.at("NetworkInterfaces")):
                yield warning((*config.path, key), f"Ray overwrites {key} at every launch.", fix)
    yield from _node_type_problems(launcher)
    yield from _overridden_flags(launcher)
    docker = launcher.root.at("docker")
    if not (launcher.in_docker or docker.at("image")):
        stated = [docker, *(node.at("docker") for node in launcher.workers.values())]
        for part in (each for each in stated if each.entries):
            message = "has no effect, since the cluster has no container_name."
            yield warning(part.path, message, "Set docker.container_name and docker.image.")


def _provider_problems(launcher: Launcher) -> Iterator[Problem]:
    provider = launcher.root.at("provider")
    for key, part in provider.entries.items():
        if key in AWS_PROVIDER_KEYS:
            continue
        fix = suggestion(key, AWS_PROVIDER_KEYS, "Remove it.")
        if key in _IN_NODE_CONFIG:
            fix = f"Use {_IN_NODE_CONFIG[key]}, in each node_config."
        elif key in LAUNCHER.fields:
            fix = "Move it to the top level."
        elif key in ("profile", "aws_profile"):
            fix = "Set AWS_PROFILE where you run `ray up`."
        yield warning(part.path, f"nothing reads {key} on AWS.", fix)
    for misfit in launcher.misfits:
        match misfit.kind, misfit.path:
            case "unknown", ("provider", "cloudwatch" | "key_pair", *_, inner):
                yield warning(misfit.path, f"nothing reads {inner} here.", misfit.fix)
    if provider.at("key_pair").value and launcher.root.at("auth", "ssh_private_key"):
        message = "is not read when auth.ssh_private_key is set."
        yield warning((*provider.path, "key_pair"), message, "Remove it: KeyName names the pair.")
    if provider.at("security_group").value and not launcher.creates_security_group:
        message = "is not read, since every node type names its own security groups."
        yield warning((*provider.path, "security_group"), message, "Put its rules in those groups.")


def _node_type_problems(launcher: Launcher) -> Iterator[Problem]:
    head = launcher.head
    if not head.at("max_workers").number(0):  # or else there are workers of the head's type
        for key, instead in (
            ("worker_setup_commands", "head_setup_commands"),
            ("initialization_commands", "the top-level initialization_commands"),
            ("docker", "docker.head_image and docker.head_run_options"),
        ):
            if head.at(key).value:
                message = f"a node type's {key} is for workers, and the head passes it over."
                yield warning((*head.path, key), message, f"Use {instead}.")
    shared = {each.text for each in launcher.root.at("setup_commands").items}
    for name, node in launcher.workers.items():
        own = node.at("worker_setup_commands")
        if own and not shared <= {each.text for each in own.items}:
            message = f"takes the place of setup_commands too, so {name} does not run those."
            yield warning(own.path, message, "Repeat here those that it needs.")


def _overridden_flags(launcher: Launcher) -> Iterator[Problem]:
    starts = [(launcher.head_start, [launcher.head])]
    starts += [(start, list(launcher.workers.values())) for start in launcher.worker_starts]
    for start, nodes in starts:
        for name, resource in RESOURCE_FLAGS.items() if start and nodes else ():
            if not (start and (flag := start.flag(name))):
                continue
            is_detected = launcher.detects_resources and (
                resource == "CPU" or (resource == "memory" and not start.is_head)
            )
            stated = [node.at("resources", resource) for node in nodes]
            if all(each.integer != flag.integer if each else is_detected for each in stated):
                source = "states" if all(stated) else "gets from EC2"
                message = f"--{name} loses to the {resource} that the node type {source}."
                yield warning(flag.path, message, f"Set {resource} in its resources instead.")
