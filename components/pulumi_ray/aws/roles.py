"""The IAM identity of a head or of the workers."""

from collections.abc import Callable
from dataclasses import dataclass

import pulumi
import pulumi_aws as aws

from pulumi_ray.aws import lookups
from pulumi_ray.inputs import restored
from pulumi_ray.placeholders import Late
from pulumi_ray.render import policies
from pulumi_ray.spec.ec2 import Ec2ClusterSpec

Child = Callable[..., pulumi.ResourceOptions]


@dataclass(frozen=True)
class Identity:
    profile: pulumi.Output[str]
    role_name: pulumi.Output[str]
    role_arn: pulumi.Output[str]
    grants: list[pulumi.Resource]  # an instance must not start before these exist


def identity(name: str, spec: Ec2ClusterSpec, existing: str | None, child: Child) -> Identity:
    if existing:
        found = aws.iam.get_instance_profile_output(restored(existing), lookups.asking(child()))
        profile, role_name, role_arn = found.name, found.role_name, found.role_arn
    else:
        tags = restored(spec.tags)
        role = aws.iam.Role(name, assume_role_policy=policies.trust("ec2"), tags=tags, opts=child())
        profile = aws.iam.InstanceProfile(name, role=role.name, tags=tags, opts=child()).name
        role_name, role_arn = role.name, role.arn

    sessions = policies.session_manager()
    grants: list[pulumi.Resource] = [
        aws.iam.RolePolicy(f"{name}-ssm", role=role_name, policy=sessions, opts=child())
    ]
    outputs: list[str] = [arn for arn in spec.iam.policy_arns if isinstance(arn, Late)]
    for arn in dict.fromkeys(spec.iam.policy_arns):
        # Named by the policy, so that reordering the list detaches nothing.
        label = f"output-{outputs.index(arn)}" if arn in outputs else arn.partition("::")[2]
        grants.append(
            aws.iam.RolePolicyAttachment(
                f"{name}-{label}", role=role_name, policy_arn=restored(arn), opts=child()
            )
        )
    return Identity(profile, role_name, role_arn, grants)
