"""Declares the policies and the resources that a cluster's features describe as data."""

import atexit
import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pulumi
import pulumi_aws as aws

from pulumi_ray.aws.roles import inline_policy
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.roles import NodeRole
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.ec2.features.base import DATA_POLICY, LOG_POLICY, LogGroup, Upload
from pulumi_ray.runtime.component import Child
from pulumi_ray.runtime.inputs import as_placeholder, with_outputs
from pulumi_ray.upstream.listeners import Role


class FeatureResources(NamedTuple):
    deployed: Deployed  # with the names of these resources
    before_agent: list[pulumi.Resource]
    log_group: pulumi.Output[str] | None


def declare_features(
    name: str,
    spec: Ec2ClusterSpec,
    deployed: Deployed,
    roles: Mapping[Role, NodeRole],
    bucket: aws.s3.Bucket,
    child: Child,
) -> FeatureResources:
    before_agent: list[pulumi.Resource] = []
    group = None
    for resource in spec.contribution(deployed).resources:
        match resource:
            case LogGroup():
                group = _log_group(name, resource, spec.tags, child)
                deployed = replace(deployed, log_group_arn=as_placeholder("log group", group.arn))
            case Upload():
                before_agent.append(_upload(name, resource, bucket, child))

    contribution = spec.contribution(deployed)  # again, since grants name those resources
    log_policies: list[pulumi.Resource] = []
    for key, role in roles.items():
        dependents = {DATA_POLICY: role.resources, LOG_POLICY: log_policies}
        for suffix, document in contribution.policies(key).items():
            policy = inline_policy(f"{name}-{key}-{suffix}", role.name, document, child)
            dependents.get(suffix, before_agent).append(policy)
    for note in contribution.notes:
        text = pulumi.Output.from_input(with_outputs(note))
        text.apply(lambda known: pulumi.log.info(known, child().parent))

    if group is None:
        return FeatureResources(deployed, before_agent, None)
    group_name = pulumi.Output.all(group.name, *(policy.urn for policy in log_policies))[0]
    deployed = replace(deployed, log_group=as_placeholder("log group", group_name))
    return FeatureResources(deployed, before_agent, group_name)


def _log_group(
    name: str, group: LogGroup, tags: Mapping[str, str], child: Child
) -> aws.cloudwatch.LogGroup:
    # Pulumi's random suffix keeps the name clear of the groups that earlier stacks have left.
    return aws.cloudwatch.LogGroup(
        f"{name}-logs",
        retention_in_days=group.retention_days,
        tags=with_outputs(tags),
        opts=child(retain_on_delete=True),
    )


def _upload(name: str, upload: Upload, bucket: aws.s3.Bucket, child: Child) -> pulumi.Resource:
    # Pulumi takes only text from memory. Of a file, the state keeps the hash and not the content.
    folder = tempfile.mkdtemp(prefix="pulumi-ray-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    file = Path(folder, "files.zip")
    file.write_bytes(upload.content)
    return aws.s3.BucketObjectv2(
        f"{name}-{upload.name}",
        bucket=bucket.id,
        key=upload.key,
        source=pulumi.FileAsset(file),
        opts=child(),
    )
