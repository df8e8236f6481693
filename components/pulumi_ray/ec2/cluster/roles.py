"""Declares the IAM roles of the head and the workers, or adds policies to existing ones."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import pulumi
import pulumi_aws as aws

from pulumi_ray.aws.invoke import invoke_options, or_stop
from pulumi_ray.aws.ownership import refuse_deletion
from pulumi_ray.aws.policies import trust
from pulumi_ray.aws.roles import attach_managed_policies, inline_policy, new_role
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.ec2.cluster import policies
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.runtime.component import Child
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.outputs import known, known_unless_secret
from pulumi_ray.runtime.reporting import report
from pulumi_ray.upstream.listeners import Role

_PROFILE_SETTINGS = {"head": "head_profile", "workers": "worker_profile"}


@dataclass(frozen=True)
class NodeRole:
    profile: pulumi.Output[str]
    name: pulumi.Output[str]
    arn: pulumi.Output[str]
    is_existing: bool
    resources: list[pulumi.Resource]  # these must exist for as long as an instance does


def declare_role(cluster: str, spec: Ec2ClusterSpec, role: Role, child: Child) -> NodeRole:
    name, setting = f"{cluster}-{role}", _PROFILE_SETTINGS[role]
    resources: list[pulumi.Resource] = []
    if existing := getattr(spec.iam, setting):
        lookup = aws.iam.get_instance_profile_output(
            with_outputs(existing), invoke_options(child())
        )
        validated = _validate_existing(name, spec, setting, lookup.name, lookup.role_name, child())
        lookup = pulumi.Output.all(lookup, validated)[0]
        profile_name, role_name, role_arn = lookup.name, lookup.role_name, lookup.role_arn
    else:
        tags = with_outputs(spec.tags)
        created = new_role(name, trust("ec2"), spec.roles, tags, child)
        profile = aws.iam.InstanceProfile(name, role=created.name, tags=tags, opts=child())
        profile_name, role_name, role_arn = profile.name, created.name, created.arn
        resources.append(profile)

    resources.append(inline_policy(f"{name}-ssm", role_name, policies.session_manager(), child))
    resources += attach_managed_policies(
        name, spec.iam.policy_arns, role_name, child, owns_role=not existing
    )
    return NodeRole(profile_name, role_name, role_arn, bool(existing), resources)


async def _validate_existing(
    name: str,
    spec: Ec2ClusterSpec,
    setting: str,
    profile: pulumi.Output[str],
    role: pulumi.Output[str],
    opts: pulumi.ResourceOptions,
) -> None:
    """Raises unless an existing role outlasts this update, and has the managed policies already."""
    fix = f"Remove {setting} to keep it, or name a profile and a role created outside this stack."
    await refuse_deletion(name, {("iam", setting): [profile, role]}, fix)
    if not spec.iam.policy_arns or not (role_name := await known(role)):
        return
    question = f"which policies the role {role_name} has"
    answer = await or_stop("iam/getRolePolicyAttachments", {"roleName": role_name}, opts, question)
    attached = {policy["policyArn"] for policy in answer.get("attachedPolicies") or ()}
    missing = {}
    for index, policy in enumerate(map(with_outputs, spec.iam.policy_arns)):
        if (arn := await known(policy)) and arn not in attached:
            missing[index] = await known_unless_secret(policy) or "ARN"
    report(name, _unattached_policies(setting, role_name, missing.items()))


@rule("existing-role", mandatory=True)
def _unattached_policies(
    setting: str, role: str, missing: Collection[tuple[int, str]]
) -> Iterator[Problem]:
    """The role of an existing instance profile already has each of `iam.policy_arns`. A role has
    one attachment of a policy, however many rely on it, so none can belong to the stack."""
    for index, arn in missing:
        yield error(
            ("iam", "policy_arns", index),
            f"This policy is not attached to {role}, the role of {setting}. That role belongs to "
            "whoever created the profile, so the stack does not change its managed policies.",
            f"Have its owner run `aws iam attach-role-policy --role-name {role} "
            f"--policy-arn {arn}`. Or remove {setting}, and the stack creates its own role.",
        )
