"""What nodes need from AWS for their containers, secrets, volumes and files."""

import atexit
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pulumi
import pulumi_aws as aws

from pulumi_ray.core.problems import listed
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.roles import Identity
from pulumi_ray.ec2.cluster.settings import HEAD, Ec2ClusterSpec
from pulumi_ray.ec2.features.node_access import node_policy
from pulumi_ray.ec2.features.node_runtime import for_the_agent, key_of
from pulumi_ray.remote.node.settings import NFS_PORT
from pulumi_ray.runtime.component import Child
from pulumi_ray.runtime.inputs import as_placeholder, with_outputs


def rights(
    name: str,
    spec: Ec2ClusterSpec,
    deployed: Deployed,
    head: Identity,
    workers: Identity,
    child: Child,
) -> Iterator[pulumi.Resource]:
    told = for_the_agent(spec)
    for label, role, groups in ((HEAD, head, [HEAD]), ("workers", workers, [*spec.workers])):
        if policy := node_policy(told, groups, deployed, as_placeholder("role", role.role_arn)):
            yield aws.iam.RolePolicy(
                f"{name}-{label}-node",
                role=role.role_name,
                policy=with_outputs(policy),
                opts=child(deleted_by_edits=True),
            )


def uploads(
    name: str, spec: Ec2ClusterSpec, bucket: aws.s3.Bucket, child: Child
) -> list[pulumi.Resource]:
    return [
        aws.s3.BucketObjectv2(
            f"{name}-files{place}",
            bucket=bucket.id,
            key=key_of(place),
            source=_as_asset(source.package.archive),
            opts=child(),
        )
        for place, source in spec.files.items()
    ]


def _as_asset(content: bytes) -> pulumi.Asset:
    """Only text can be given in memory. Of a file, the state keeps the hash and not the content."""
    folder = tempfile.mkdtemp(prefix="pulumi-ray-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    Path(folder, "files.zip").write_bytes(content)
    return pulumi.FileAsset(Path(folder, "files.zip"))


def say_what_volumes_need(
    spec: Ec2ClusterSpec,
    vpc: pulumi.Output[str],
    groups: list[pulumi.Output[str]],
    of: pulumi.Resource,
) -> None:
    """Before the head boots, so that there is time to act."""

    def say(ids: list[str]) -> None:
        pulumi.log.info(
            f"{listed([f'volumes.{name}' for name in spec.volumes])} must have mount targets in "
            f"{ids[0]}, whose security group admits TCP {NFS_PORT} from {listed(ids[1:])}, "
            "or from one of security_group_ids. A rule that names the stack's own groups must be "
            "removed before destroy.",
            of,
        )

    if spec.volumes:
        pulumi.Output.all(vpc, *groups).apply(say)
