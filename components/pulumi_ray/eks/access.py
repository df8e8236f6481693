"""Who may use an EKS cluster's API."""

from typing import Any

import pulumi
import pulumi_aws as aws

from pulumi_ray.aws.invoke import InvokeError, Options, cached, or_stop
from pulumi_ray.aws.login import roles_in
from pulumi_ray.aws.policies import partition_of
from pulumi_ray.core.data import dig
from pulumi_ray.core.problems import Problem
from pulumi_ray.eks.kubeconfig import Login
from pulumi_ray.eks.settings import EksSpec
from pulumi_ray.runtime.component import Child, provider_for
from pulumi_ray.runtime.engine import provider_config
from pulumi_ray.runtime.inputs import name_suffixes, with_outputs
from pulumi_ray.runtime.outputs import known, known_unless_secret
from pulumi_ray.runtime.reporting import RefusedError, report
from pulumi_ray.runtime.state import recorded_resources
from pulumi_ray.upstream import eks

_SETTINGS = ("profile", "assumeRoles", "assumeRoleWithWebIdentity", "accessKey")


def entry(
    name: str,
    cluster: aws.eks.Cluster,
    principal: pulumi.Input[str],
    policy: str,
    spec: EksSpec,
    child: Child,
    **options: Any,
) -> aws.eks.AccessPolicyAssociation:
    made = aws.eks.AccessEntry(
        name,
        cluster_name=cluster.name,
        principal_arn=principal,
        type="EC2" if policy == eks.NODE_ACCESS else "STANDARD",
        tags=with_outputs(spec.tags),
        opts=child(deleted_by_edits=True, **options),
    )
    partition = made.principal_arn.apply(partition_of)
    return aws.eks.AccessPolicyAssociation(
        name,
        cluster_name=made.cluster_name,
        principal_arn=made.principal_arn,
        policy_arn=pulumi.Output.concat(
            "arn:", partition, ":eks::aws:cluster-access-policy/", policy
        ),
        access_scope={"type": "cluster"},
        opts=child(deleted_by_edits=True),
    )


def administrators(
    name: str, cluster: aws.eks.Cluster, spec: EksSpec, child: Child
) -> pulumi.Output[list[pulumi.Resource]]:
    """The first deployer stays one for good. Else each colleague's update would oust the last."""
    caller: pulumi.Output[Any] = pulumi.Output.from_input(_caller(name, child()))
    pinned = {"ignore_changes": ["principalArn"]}
    first = entry(f"{name}-deployer", cluster, caller, eks.ADMIN_ACCESS, spec, child, **pinned)

    async def declare() -> list[pulumi.Resource]:
        """A principal has one entry. A preview shows an entry for each that it does not know."""
        deployer, current = await known(first.principal_arn), await known(caller)
        given = [with_outputs(admin) for admin in spec.admins]
        arns = [await known(admin) for admin in given]
        if deployer and current and all(arns) and current not in (deployer, *arns):
            pulumi.log.warn(
                f"{name}: you are {current}, who neither created this cluster nor is among its "
                "admins.\n  Unless you have an access entry of your own, its API will refuse you."
            )
        labels = name_suffixes(spec.admins)
        others = {arn or labels[position]: position for position, arn in enumerate(arns)}
        entries: list[pulumi.Resource] = [first]
        for position in (position for arn, position in others.items() if arn != deployer):
            admin, label = given[position], f"{name}-{labels[position]}"
            found = await _entry_problems(cluster.name, admin, child())
            report(name, [problem.under("admins", position) for problem in found])
            entries.append(entry(label, cluster, admin, eks.ADMIN_ACCESS, spec, child))
        return entries

    return pulumi.Output.from_input(declare())


async def _entry_problems(
    cluster: pulumi.Output[str], admin: pulumi.Input[str], opts: Options
) -> list[Problem]:
    name, arn = await known(cluster), await known_unless_secret(admin)
    asked, unknown = (
        {"clusterName": name, "principalArn": arn},
        f"whether {arn} has an access entry",
    )
    if not (name and arn and await or_stop("eks/getAccessEntry", asked, opts, unknown)):
        return []
    if any(resource.output("id") == f"{name}:{arn}" for resource in await recorded_resources()):
        return []
    message = f"{arn} has an access entry on {name} that this stack did not make."
    fix = (
        "Leave it out of admins, or delete that entry with "
        f"`aws eks delete-access-entry --cluster-name {name} --principal-arn {arn}`."
    )
    return [Problem((), message, fix)]


async def _caller(name: str, opts: Options) -> Any:
    """The role behind a session, with its path, as an access entry needs it."""
    if not (arn := (await cached("index/getCallerIdentity", {}, opts)).get("arn")):
        return pulumi.UNKNOWN
    try:
        return (await cached("iam/getSessionContext", {"arn": arn}, opts))["issuerArn"]
    except InvokeError as error:
        message = f"the role behind {arn} could not be looked up, to give it access: {error}"
        raise RefusedError(
            name, [Problem((), message, "Allow it iam:GetRole on itself.")]
        ) from None


async def login_of(name: str, opts: Options) -> Any:
    """How the AWS CLI becomes whoever the provider is."""
    if (settings := await provider_config(provider_for("aws", opts), "aws", _SETTINGS)) is None:
        return pulumi.UNKNOWN
    roles = roles_in(settings)
    unspeakable = {
        "a chain of roles": roles[1:],
        "an external id": dig(roles, 0, "externalId"),
        "a web identity": settings["assumeRoleWithWebIdentity"],
        "access keys": settings["accessKey"],
    }
    for what in filter(unspeakable.get, unspeakable):
        pulumi.log.warn(
            f"{name}: the AWS provider uses {what}, which a kubeconfig cannot hold. The AWS CLI "
            "logs in without, and may be refused.\n  Put it in an AWS profile and set profile, or "
            "give the CLI the same identity through its environment."
        )
    return Login(settings["profile"], dig(roles[-1:], 0, "roleArn"))
