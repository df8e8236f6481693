"""`volumes`: every node mounts the user's EFS file systems."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import Field

from pulumi_ray.core.placeholders import accepts_placeholders
from pulumi_ray.core.problems import Problem, listed
from pulumi_ray.core.rules import error
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.features.base import ClusterSpec, Contribution, Feature, Rights, as_data
from pulumi_ray.ec2.network.settings import aws_id
from pulumi_ray.formats.located import Located
from pulumi_ray.remote.node.settings import NFS_PORT
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.types import INPUT, matches_pattern

MountPath = Annotated[
    str, matches_pattern(r"(/[^/:\x00-\x1f]+)+/?", "an absolute path", "Write it like /mnt/shared.")
]


class Ec2Volume(Spec):
    """An existing file system, mounted on every node."""

    efs: Annotated[str, aws_id("fs", "an EFS file system"), INPUT] = Field(
        examples=["fs-0123456789abcdef0"]
    )
    """The id of an EFS file system that has a mount target in each of the cluster's zones."""
    mount_path: MountPath = Field(examples=["/mnt/shared"])
    """Where it appears, on the host and in the container."""
    read_only: bool = False
    """Mount it read-only."""


def _contribute(spec: ClusterSpec, deployed: Deployed) -> Contribution:
    if not spec.volumes:
        return Contribution()
    volumes = {name: as_data(volume) for name, volume in spec.volumes.items()}
    groups = [deployed.head_security_group, deployed.worker_security_group]
    # Without their names, so that renaming or reordering them does not replace the head.
    mounts = sorted(volumes.values(), key=lambda volume: volume["mount_path"])
    return Contribution(
        agent={"volumes": volumes},
        replaces_head=[*mounts],
        notes=[_mount_target_note([*volumes], deployed.vpc_id, groups)],
    )


@accepts_placeholders
def _mount_target_note(volumes: list[str], vpc_id: str, security_groups: list[str]) -> str:
    return (
        f"{listed(f'volumes.{name}' for name in volumes)} must have mount targets in {vpc_id}, "
        f"whose security group allows TCP {NFS_PORT} from {listed(security_groups)}, or from one "
        "of security_group_ids. A rule that names the stack's own groups must be removed before "
        "destroy."
    )


def _overlapping_paths(spec: ClusterSpec) -> Iterator[Problem]:
    mounts = {name: PurePosixPath(volume.mount_path) for name, volume in spec.volumes.items()}
    paths = list(mounts.values())
    for index, (name, path) in enumerate(mounts.items()):
        if path in paths[:index] or set(path.parents) & set(paths):
            yield error(
                ("volumes", name, "mount_path"),
                f"{path} is the mount path of another volume, or inside it.",
                "Give each volume a path of its own.",
            )
        for destination in spec.files:
            if PurePosixPath(destination).is_relative_to(path):
                yield error(
                    ("files", destination),
                    f"{destination} is on the volume {name}, where every node would overwrite "
                    "your data.",
                    "Use a path outside the volume, such as /opt/app.",
                )


def _rights(settings: Located) -> Rights:
    return {
        "the right to mount": {
            volume.at("efs").text + (" (read only)" if volume.at("read_only").is_true else "")
            for volume in settings.at("volumes").entries.values()
            if volume.at("efs")
        }
    }


VOLUMES = Feature(_contribute, rules=(_overlapping_paths,), rights=_rights)
