"""A cluster's log group, and its nodes' right to write there."""

import pulumi
import pulumi_aws as aws

from pulumi_ray.ec2.cluster.roles import Identity
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.ec2.features.logs_metadata import logs_policy
from pulumi_ray.runtime.component import Child
from pulumi_ray.runtime.inputs import as_placeholder, with_outputs


def log_group(
    name: str, spec: Ec2ClusterSpec, head: Identity, workers: Identity, child: Child
) -> pulumi.Output[str] | None:
    """Its name, once the nodes may write to it."""
    if not spec.logs:
        return None
    # Pulumi's random suffix keeps the name clear of the groups that earlier stacks have left.
    group = aws.cloudwatch.LogGroup(
        f"{name}-logs",
        retention_in_days=spec.logs.retention_days,
        tags=with_outputs(spec.tags),
        opts=child(retain_on_delete=True),
    )
    arn = as_placeholder("log group", group.arn)
    policies = [
        aws.iam.RolePolicy(
            f"{name}-{role}-logs",
            role=identity.role_name,
            policy=with_outputs(logs_policy(arn, is_head=identity is head)),
            opts=child(deleted_by_edits=True),
        )
        for role, identity in (("head", head), ("workers", workers))
    ]
    return pulumi.Output.all(group.name, *(each.urn for each in policies))[0]
