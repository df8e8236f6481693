"""IAM roles, and the identity of a head or of the workers."""

from dataclasses import dataclass
from typing import Literal

import pulumi
import pulumi_aws as aws

from pulumi_ray.aws.invoke import invoke_options, or_stop
from pulumi_ray.aws.ownership import refuse_deletion
from pulumi_ray.aws.policies import trust
from pulumi_ray.aws.roles import grant_workload_access, new_role
from pulumi_ray.core.data import Json
from pulumi_ray.core.problems import Problem
from pulumi_ray.ec2.cluster import policies
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.settings import Ec2ClusterSpec
from pulumi_ray.runtime.component import Child
from pulumi_ray.runtime.inputs import as_placeholder, with_outputs
from pulumi_ray.runtime.outputs import known, known_unless_secret
from pulumi_ray.runtime.reporting import report
from pulumi_ray.settings.iam import WorkloadIam


@dataclass(frozen=True)
class Identity:
    profile: pulumi.Output[str]
    role_name: pulumi.Output[str]
    role_arn: pulumi.Output[str]
    resources: list[pulumi.Resource]  # must exist for as long as an instance does


def identity(
    name: str,
    spec: Ec2ClusterSpec,
    setting: Literal["head_profile", "worker_profile"],
    child: Child,
) -> Identity:
    resources: list[pulumi.Resource] = []
    if existing := getattr(spec.iam, setting):
        found = aws.iam.get_instance_profile_output(with_outputs(existing), invoke_options(child()))
        checked = _refuse_unusable(name, spec.iam, setting, found.name, found.role_name, child())
        found = pulumi.Output.all(found, checked)[0]
        profile, role_name, role_arn = found.name, found.role_name, found.role_arn
    else:
        tags = with_outputs(spec.tags)
        role = new_role(name, trust("ec2"), spec.roles, tags, child)
        made = aws.iam.InstanceProfile(name, role=role.name, tags=tags, opts=child())
        profile, role_name, role_arn = made.name, role.name, role.arn
        resources.append(made)

    sessions = policies.session_manager()
    opts = child(deleted_by_edits=True)
    resources.append(aws.iam.RolePolicy(f"{name}-ssm", role=role_name, policy=sessions, opts=opts))
    resources += grant_workload_access(
        name, spec.iam, role_name, role_arn, child, owns_role=not existing
    )
    return Identity(profile, role_name, role_arn, resources)


async def _refuse_unusable(
    name: str,
    iam: WorkloadIam,
    setting: str,
    profile: pulumi.Output[str],
    role: pulumi.Output[str],
    opts: pulumi.ResourceOptions,
) -> None:
    """An existing role must outlast this update, and must have the managed policies already.

    A role has one attachment of a policy, however many rely on it, so none can be the stack's own.
    """
    fix = f"Remove {setting} to keep it, or name a profile and a role made outside this stack."
    await refuse_deletion(name, {("iam", setting): [profile, role]}, fix)
    if not iam.policy_arns or not (role_name := await known(role)):
        return
    unknown = f"which policies the role {role_name} has"
    found = await or_stop("iam/getRolePolicyAttachments", {"roleName": role_name}, opts, unknown)
    attached = {policy["policyArn"] for policy in found.get("attachedPolicies") or ()}
    problems = []
    for position, policy in enumerate(map(with_outputs, iam.policy_arns)):
        if (arn := await known(policy)) and arn not in attached:
            shown = await known_unless_secret(policy) or "ARN"
            message = (
                f"is not attached to {role_name}, the role of {setting}. That role belongs to "
                "whoever made the profile, so the stack does not change its managed policies."
            )
            fix = (
                f"Have its owner run `aws iam attach-role-policy --role-name {role_name} "
                f"--policy-arn {shown}`. Or remove {setting}, and the stack makes its own role."
            )
            problems.append(Problem(("iam", "policy_arns", position), message, fix))
    report(name, problems)


def autoscaler_policy(
    name: str, deployed: Deployed, config: Json, head: Identity, workers: Identity, child: Child
) -> pulumi.Resource:
    document = policies.head(deployed, config, as_placeholder("worker role", workers.role_arn))
    return aws.iam.RolePolicy(
        f"{name}-autoscaler",
        role=head.role_name,
        policy=with_outputs(document),
        opts=child(deleted_by_edits=True),
    )
