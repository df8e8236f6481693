"""Keeps `files` and `volumes` away from the paths that a node needs."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec

_SET_UP = "the node's own Ray and its settings"
# What each path holds. ~ is the home of the user who runs Ray.
_WHERE_RAY_RUNS = {
    "~/.ray": _SET_UP,
    "~/.bashrc": "the line that puts Ray on the PATH",
    "~/ray_bootstrap_config.yaml": "the autoscaler's configuration",
    "/tmp/ray": "Ray's sockets and logs",
    **dict.fromkeys(("/bin/bash", "/usr/bin/bash"), "the shell that sets up the node"),
    **dict.fromkeys(("/etc/passwd", "/etc/group", "/etc/shadow"), "the node's users"),
    **dict.fromkeys(("/dev", "/proc", "/sys"), "the kernel's own files"),
}
_ON_HOST = {
    "~/.ssh/authorized_keys": "the key with which the head logs in to each worker",
    "~/ray_bootstrap_key.pem": "the key with which the head logs in to each worker",
    "/etc/ray": _SET_UP,
    "/etc/sudoers": "the right to use sudo, which the node's setup needs",
    "/etc/ssh/sshd_config": "the settings with which the head logs in to each worker",
    "/usr/bin/python3": "the Python that sets up the node",
    "/var/lib/cloud": "the record of the instance's first boot",
    **dict.fromkeys(
        (
            f"/etc/systemd/system/{unit}.service"
            for unit in ("ray-head", "ray-autoscaler", "ray-node", "watchdog-ray")
        ),
        "a service that runs or watches Ray",
    ),
    "/etc/systemd/system/ray-.service.d": "the settings of Ray's services",
}
# Scratch space inside those paths. Ray's own entries in its folder have other names.
_FREE = r"/dev/shm/[^/]|/tmp/ray/(?!session_|ray_current_cluster|prom_metrics_)[^/]"
# A container's user is the image's. These are the homes of Ray's own images, and of most others.
_CONTAINER_HOMES = ("/home/ray", "/root")


def _needed(home: str, *tables: dict[str, str]) -> dict[PurePosixPath, str]:
    return {
        PurePosixPath(path.replace("~", home)): holds
        for table in tables
        for path, holds in table.items()
    }


@rule("files-break-node")
def path_problems(spec: Ec2ClusterSpec) -> Iterator[Problem]:
    """`files` overwrites nothing that a node needs, and no volume hides it: `~/.ray`, `~/.bashrc`,
    `~/.ssh/authorized_keys`, `/etc/ray`, Ray's services, and the system's users and shell."""
    home = "/root" if spec.ssh_user == "root" else f"/home/{spec.ssh_user}"
    on_host = _needed(home, _WHERE_RAY_RUNS, _ON_HOST)
    nodes = spec.nodes().values()
    # With a container, the files go into it. A volume is mounted on the host too.
    where_copied = {} if all(node.container for node in nodes) else dict(on_host)
    if any(node.container for node in nodes):
        for container_home in _CONTAINER_HOMES:
            where_copied |= _needed(container_home, _WHERE_RAY_RUNS)
    for place, source in spec.files.items():
        written = [source.path_at(place, name) for name in source.package.files] or [place]
        if needed := _first_overlap(written, where_copied):
            yield error(
                ("files", place),
                f"This would write to {needed}, which holds {where_copied[needed]}, so the node "
                "would stop working.",
                "Use a path of its own, such as /opt/app. To add to a file, append to it in "
                "setup_commands.",
            )
    for name, volume in spec.volumes.items():
        if needed := _first_overlap([volume.mount_path], on_host):
            yield error(
                ("volumes", name, "mount_path"),
                f"A volume at {volume.mount_path} would hide {needed}, which holds "
                f"{on_host[needed]}.",
                "Use a path of its own, such as /mnt/shared.",
            )


def _first_overlap(paths: list[str], needed: dict[PurePosixPath, str]) -> PurePosixPath | None:
    """Returns a needed path that one of `paths` is, lies in, or lies above."""
    folders = [f"{path.rstrip('/')}/" for path in paths if not re.match(_FREE, path)]
    for path in needed:
        own = f"{path}/"
        if any(folder.startswith(own) or own.startswith(folder) for folder in folders):
            return path
    return None
