"""Declares IAM roles, and attaches the policies that a user's code needs."""

from collections.abc import Mapping

import pulumi
import pulumi_aws as aws

from pulumi_ray.runtime.component import Child
from pulumi_ray.runtime.inputs import name_suffixes, with_outputs
from pulumi_ray.settings.iam import Roles


def new_role(
    name: str,
    trust_policy: str,
    roles: Roles,
    tags: Mapping[str, pulumi.Input[str]],
    child: Child,
    name_prefix: str | None = None,
) -> aws.iam.Role:
    """Every role is created here, so that each has the permissions boundary."""
    return aws.iam.Role(
        name,
        name_prefix=name_prefix,
        assume_role_policy=with_outputs(trust_policy),
        permissions_boundary=with_outputs(roles.permissions_boundary),
        tags=tags,
        opts=child(),
    )


def inline_policy(
    name: str, role_name: pulumi.Output[str], policy: str, child: Child
) -> aws.iam.RolePolicy:
    """Declares an inline policy that an edit revokes, even under `retain_on_delete`."""
    return aws.iam.RolePolicy(
        name, role=role_name, policy=with_outputs(policy), opts=child(deleted_by_edits=True)
    )


def attach_managed_policies(
    name: str, arns: list[str], role_name: pulumi.Output[str], child: Child, owns_role: bool = True
) -> list[pulumi.Resource]:
    """A policy is never detached from a role that the stack does not own."""
    return [
        aws.iam.RolePolicyAttachment(
            f"{name}-{label}",
            role=role_name,
            policy_arn=with_outputs(arn),
            opts=child(deleted_by_edits=True) if owns_role else child(retain_on_delete=True),
        )
        for arn, label in dict(zip(arns, name_suffixes(arns), strict=True)).items()
    ]
