"""Reports the file systems that the old nodes had, and the new ones lack or cannot reach."""

import re
from collections.abc import Iterator, Sequence

from pulumi_ray.formats.launcher import Launcher
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.ray_start import Start
from pulumi_ray.formats.script import commands_in
from pulumi_ray.importer.launcher import docker, node_config
from pulumi_ray.importer.notes import Notes

# A Deep Learning AMI mounts the instance store here. Ray's default is one, and ours with a GPU.
_INSTANCE_STORE = "/opt/dlami/nvme"
_GPU_TYPE = re.compile(r"(g|gr|p)\d")
_NETWORK_MOUNT = re.compile(
    r"mount\b.* (-t ?|--types[= ])(nfs4?|efs|lustre)\b|mount\.(nfs|efs|lus)"
)


def report_paths_on_lost_mounts(
    start: Start, launcher: Launcher, node: Located, notes: Notes
) -> None:
    """Reports each flag or variable of `ray start` that would now fill the root disk."""
    uses = [(flag.path, f"--{flag.name}", flag.value or "") for flag in start.flags]
    uses += [(v.path, name, v.text) for name, v in start.variables.items() if name.isidentifier()]
    for mount in _lost_mounts(launcher, node, start.is_head):
        for path, name, value in uses:
            if re.search(rf"(?<![\w./-]){re.escape(mount)}(?![\w.-])", value):
                notes.error(
                    path,
                    f"{name} points into {mount}, which is no longer mounted, so Ray would fail "
                    "or write to the root disk.",
                    f"Mount {mount} again, or remove {name} and make disk_gib large enough.",
                )


def _lost_mounts(launcher: Launcher, node: Located, is_head: bool) -> Iterator[str]:
    config = node.at("node_config")
    if docker.original_image(launcher, node, is_head).text:
        yield from docker.mount_targets(launcher)
    elif not (node_config.image(config) or _GPU_TYPE.match(config.at("InstanceType").text)):
        yield _INSTANCE_STORE


def report_mount_commands(setup: Sequence[Located], launcher: Launcher, notes: Notes) -> None:
    """`setup` holds a node's new setup commands, each with the path of its original."""
    keeps_vpc = any(map(node_config.subnets, launcher.node_configs.values()))
    in_fstab = any("/etc/fstab" in script.text for script in setup)
    for script in setup:
        mounts = [call for call in commands_in(script.text) if re.match(r"mount\b", call.program)]
        if not keeps_vpc and any(_NETWORK_MOUNT.match(call.text) for call in mounts):
            notes.error(
                script.path,
                "This file system is in the old VPC, which nodes in a new one cannot reach.",
                "Add network: {existing: {subnet_ids: [...]}}, and under security_group_ids a "
                "group that the file system allows.",
            )
        if mounts and not in_fstab:
            text = "Ray now starts again after a reboot, but this mount does not. Use /etc/fstab."
            notes.changed(script.path, text)
