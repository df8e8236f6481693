"""Launches a cluster's head, with its address and the bucket that it polls, and waits for Ray."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import pulumi
import pulumi_aws as aws

from pulumi_ray import remote
from pulumi_ray.aws.roles import inline_policy
from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import DeferredText, first
from pulumi_ray.ec2.cluster import policies
from pulumi_ray.ec2.cluster.cluster_yaml import cluster_config, cluster_yaml, fingerprint
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.lifecycle import Lifecycle, archive
from pulumi_ray.ec2.cluster.roles import NodeRole
from pulumi_ray.ec2.cluster.settings import HEAD, Ec2ClusterSpec
from pulumi_ray.ec2.cluster.user_data import sha256, user_data
from pulumi_ray.ec2.cluster.watch import HeadWatcher
from pulumi_ray.remote.head.metadata import metadata_of
from pulumi_ray.remote.shared.bucket import AGENT, CLUSTER_YAML
from pulumi_ray.remote.shared.fleet import CLUSTER_TAG, GROUP_TAG
from pulumi_ray.runtime.component import Child
from pulumi_ray.runtime.inputs import as_placeholder, with_outputs
from pulumi_ray.upstream.listeners import Role

BOOT_SETTINGS_TAG = "pulumi-ray-boot-settings"


class HeadDependencies(NamedTuple):
    """The resources that outlast a head."""

    bucket: aws.s3.Bucket
    interface: aws.ec2.NetworkInterface
    roles: Mapping[Role, NodeRole]
    own_subnets: list[str]  # those that a RayNetwork has created
    used_by_workers: list[pulumi.Resource]
    before_agent: list[pulumi.Resource]
    is_safeguarded: bool  # by `protect` or `retain_on_delete`, so the Lambda terminates nothing


def launch(
    name: str, spec: Ec2ClusterSpec, deployed: Deployed, needs: HeadDependencies, child: Child
) -> tuple[pulumi.Output[str] | None, pulumi.Output[str]]:
    """Returns the head's id and its address, which resolves only once Ray answers there.

    A suspended cluster has an address and no head.
    """
    lifecycle = Lifecycle(name, spec, deployed, child)
    deployed = replace(deployed, agent=fingerprint(remote.agent_archive()))
    config = cluster_config(spec, deployed)
    text = cluster_yaml(config)

    subnet_guards = [
        lifecycle.empty_subnet_on_delete(position, subnet, needs.is_safeguarded)
        for position, subnet in enumerate(needs.own_subnets)
    ]
    workers = lifecycle.terminate_workers_on_delete(
        [*needs.used_by_workers, *subnet_guards], bool(needs.own_subnets)
    )
    edit = lifecycle.record_edit(sha256(text), workers)
    rights = _declare_policies(name, spec, deployed, config, needs.roles, lifecycle, child)
    before_agent = [*rights, workers, edit, *needs.before_agent]
    uploads = _upload_agent_and_yaml(name, needs.bucket, text, child, before_agent)
    if spec.suspended:
        if not needs.is_safeguarded:
            lifecycle.suspend(edit)
        return None, needs.interface.private_ip

    role = needs.roles["head"]
    opts = child(depends_on=[*uploads, *role.resources], deleted_by_edits=True)
    instance = _declare_instance(name, spec, deployed, config, needs.interface, role.profile, opts)
    watcher = HeadWatcher(
        name, needs.bucket, instance, with_outputs(sha256(text)), spec.wait_for_workers, child()
    )
    ready = lifecycle.wait_until_ready(
        as_placeholder("head", instance.id),
        sha256(text),
        spec.wait_for_workers,
        triggers={"edit": edit.result, "trouble": watcher.recheck_trigger()},
        after=uploads,
    )
    watcher.show_progress(until=ready)
    return instance.id, pulumi.Output.all(needs.interface.private_ip, ready.urn)[0]


def _declare_policies(
    name: str,
    spec: Ec2ClusterSpec,
    deployed: Deployed,
    config: Json,
    roles: Mapping[Role, NodeRole],
    lifecycle: Lifecycle,
    child: Child,
) -> list[pulumi.Resource]:
    autoscaler = policies.head(deployed, config, deployed.role_arns["workers"])
    declared: list[pulumi.Resource] = [
        inline_policy(f"{name}-autoscaler", roles["head"].name, autoscaler, child)
    ]
    for key, role in roles.items():
        if not role.is_existing:  # an existing role may be the very one that deploys the stack
            read_only = policies.read_only(
                deployed.cluster_name,
                deployed.region,
                deployed.role_arns[key],
                lifecycle.function_name,
                spec.token_parameter_name(deployed),
            )
            declared.append(inline_policy(f"{name}-{key}-read-only", role.name, read_only, child))
    return declared


def declare_bucket(name: str, spec: Ec2ClusterSpec, child: Child) -> aws.s3.Bucket:
    # The head writes its status there, so it is never empty.
    bucket = aws.s3.Bucket(name, force_destroy=True, tags=with_outputs(spec.tags), opts=child())
    private = aws.s3.BucketPublicAccessBlock(
        name,
        bucket=bucket.id,
        block_public_acls=True,
        block_public_policy=True,
        ignore_public_acls=True,
        restrict_public_buckets=True,
        opts=child(),
    )
    aws.s3.BucketPolicy(
        name,
        bucket=bucket.id,
        policy=with_outputs(policies.tls_only(as_placeholder("bucket", bucket.arn))),
        opts=child(depends_on=[private]),  # S3 refuses two changes to a bucket at once
    )
    return bucket


def _upload_agent_and_yaml(
    name: str, bucket: aws.s3.Bucket, text: str, child: Child, after: list[pulumi.Resource]
) -> list[pulumi.Resource]:
    """The two objects have no tags, since an object takes only ten."""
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


def declare_interface(
    name: str, spec: Ec2ClusterSpec, subnets: list[str], group: str, child: Child
) -> aws.ec2.NetworkInterface:
    """An interface of its own keeps the head's address when the instance is replaced."""
    extra = [*spec.security_group_ids, *spec.head.security_group_ids]
    return aws.ec2.NetworkInterface(
        f"{name}-head",
        subnet_id=with_outputs(first(spec.head.subnet_ids or subnets)),
        security_groups=with_outputs([group, *extra]),
        tags={"Name": f"{name}-head", **with_outputs(spec.tags)},
        opts=child(),
    )


def _declare_instance(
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
    on_edits = pulumi.ResourceOptions(
        # Edited user data would restart the head. Edits reach it through the live copy, and those
        # that need a new head change the tag. A new head gets the current user data.
        ignore_changes=["userData"],
        replace_on_changes=[f'tags["{BOOT_SETTINGS_TAG}"]'],
        delete_before_replace=True,  # two heads would fight over the workers
    )
    ami = with_outputs(deployed.image(HEAD, spec.head.image).id)
    return aws.ec2.Instance(
        f"{name}-head",
        # AWS deletes no interface that is in use. Pulumi deletes the head first only if an input
        # that plainly forces a replacement depends on the interface.
        ami=pulumi.Output.all(ami, interface.id)[0],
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
        opts=opts.merge(on_edits),
        **with_outputs(_snake_case(spec.head.node_config)),
    )


def _snake_case(value: Any) -> Any:
    """Converts parameters of EC2's API into arguments of Pulumi's."""
    if isinstance(value, DeferredText):
        return DeferredText(value, _snake_case, value)
    if not isinstance(value, dict):
        return value
    return {
        re.sub("(?<=[a-z])(?=[A-Z])", "_", key).lower(): _snake_case(item)
        for key, item in value.items()
    }
