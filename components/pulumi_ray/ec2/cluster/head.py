"""The head of an EC2 cluster: its instance, its address, and the bucket that it polls."""

import re
from typing import Any

import pulumi
import pulumi_aws as aws

from pulumi_ray import remote
from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import DeferredText, first
from pulumi_ray.ec2.cluster.cluster_yaml import cluster_yaml
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.lifecycle import archive
from pulumi_ray.ec2.cluster.policies import tls_only
from pulumi_ray.ec2.cluster.settings import HEAD, Ec2ClusterSpec
from pulumi_ray.ec2.cluster.user_data import sha256, user_data
from pulumi_ray.remote.head.metadata import metadata_of
from pulumi_ray.remote.shared.bucket import AGENT, CLUSTER_YAML
from pulumi_ray.remote.shared.fleet import CLUSTER_TAG, GROUP_TAG
from pulumi_ray.runtime.component import Child
from pulumi_ray.runtime.inputs import as_placeholder, with_outputs

BOOT_SETTINGS_TAG = "pulumi-ray-boot-settings"


def bucket(name: str, spec: Ec2ClusterSpec, child: Child) -> aws.s3.Bucket:
    # The head writes its status there, so it is never empty.
    made = aws.s3.Bucket(name, force_destroy=True, tags=with_outputs(spec.tags), opts=child())
    private = aws.s3.BucketPublicAccessBlock(
        name,
        bucket=made.id,
        block_public_acls=True,
        block_public_policy=True,
        ignore_public_acls=True,
        restrict_public_buckets=True,
        opts=child(),
    )
    aws.s3.BucketPolicy(
        name,
        bucket=made.id,
        policy=with_outputs(tls_only(as_placeholder("bucket", made.arn))),
        opts=child(depends_on=[private]),  # S3 refuses two changes to a bucket at once
    )
    return made


def files(
    name: str, bucket: aws.s3.Bucket, text: str, child: Child, after: list[pulumi.Resource]
) -> list[pulumi.Resource]:
    """The agent and the live cluster YAML. Untagged, since an object takes only ten tags."""
    agent = aws.s3.BucketObjectv2(
        f"{name}-agent",
        bucket=bucket.id,
        key=AGENT,
        source=archive(remote.agent_archive()),
        # A running head takes it at once, and it may need rights that the last one did not.
        opts=child(depends_on=after),
    )
    live = aws.s3.BucketObjectv2(
        f"{name}-cluster-yaml",
        bucket=bucket.id,
        key=CLUSTER_YAML,
        content=with_outputs(text),
        metadata={"sha256": with_outputs(sha256(text))},
        opts=child(depends_on=[agent]),  # a head looks for a new agent when this changes
    )
    return [agent, live]


def interface(
    name: str, spec: Ec2ClusterSpec, subnets: list[str], group: pulumi.Output[str], child: Child
) -> aws.ec2.NetworkInterface:
    """An interface of its own keeps the head's address when the instance is replaced."""
    extra = [*spec.security_group_ids, *spec.head.security_group_ids]
    return aws.ec2.NetworkInterface(
        f"{name}-head",
        subnet_id=with_outputs(first(spec.head.subnet_ids or subnets)),
        security_groups=with_outputs([as_placeholder("head security group", group), *extra]),
        tags={"Name": f"{name}-head", **with_outputs(spec.tags)},
        opts=child(),
    )


def instance(
    name: str,
    spec: Ec2ClusterSpec,
    deployed: Deployed,
    config: Json,
    interface: aws.ec2.NetworkInterface,
    profile: pulumi.Output[str],
    opts: pulumi.ResourceOptions,
) -> aws.ec2.Instance:
    tags = {
        "Name": f"{name}-head",
        **spec.tags,
        # The autoscaler knows its own head by these.
        CLUSTER_TAG: deployed.cluster_name,
        "ray-node-type": "head",
        GROUP_TAG: HEAD,
        "ray-node-status": "up-to-date",
        BOOT_SETTINGS_TAG: metadata_of(config)["boot_settings"],
    }
    day_two = pulumi.ResourceOptions(
        # Edited user data would restart the head. Edits reach it through the live copy, and those
        # that need a new head change the tag. A new head gets the current user data.
        ignore_changes=["userData"],
        replace_on_changes=[f'tags["{BOOT_SETTINGS_TAG}"]'],
        delete_before_replace=True,  # two heads would fight over the workers
    )
    return aws.ec2.Instance(
        f"{name}-head",
        # AWS deletes no interface that is in use. Pulumi ends the head first only if an input that
        # plainly forces a replacement rests on the interface.
        ami=pulumi.Output.all(with_outputs(deployed.image(HEAD, spec.head).id), interface.id)[0],
        instance_type=spec.head.instance_type,
        iam_instance_profile=profile,
        primary_network_interface={"network_interface_id": interface.id},
        metadata_options={"http_tokens": "required", "http_endpoint": "enabled"},
        root_block_device={
            "volume_size": spec.head.disk_gib,
            "volume_type": "gp3",
            "encrypted": True,
            "tags": with_outputs(spec.tags),
        },
        user_data=with_outputs(user_data(spec, deployed, config, cluster_yaml(config))),
        tags=with_outputs(tags),
        opts=opts.merge(day_two),
        **with_outputs(_snake_case(spec.head.node_config)),
    )


def _snake_case(value: Any) -> Any:
    """Parameters of EC2's API as arguments of Pulumi's."""
    if isinstance(value, DeferredText):
        return DeferredText(value, _snake_case, value)
    if not isinstance(value, dict):
        return value
    return {
        re.sub("(?<=[a-z])(?=[A-Z])", "_", key).lower(): _snake_case(item)
        for key, item in value.items()
    }
