"""Access entries, which say who may use an EKS cluster's API."""

from collections.abc import Iterator
from typing import Any

import pulumi
import pulumi_aws as aws

from pulumi_ray.aws.invoke import InvokeError, Options, cached, or_stop
from pulumi_ray.aws.policies import partition_of
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.eks.ownership import is_id_in_state
from pulumi_ray.eks.settings import EksSpec
from pulumi_ray.runtime.component import Child
from pulumi_ray.runtime.inputs import name_suffixes, with_outputs
from pulumi_ray.runtime.outputs import as_output, known, known_unless_secret
from pulumi_ray.runtime.reporting import RefusedError, report
from pulumi_ray.upstream import eks


def declare_access_entry(
    name: str,
    cluster: aws.eks.Cluster,
    principal: pulumi.Input[str],
    policy: str,
    spec: EksSpec,
    child: Child,
    **options: Any,
) -> aws.eks.AccessPolicyAssociation:
    entry = aws.eks.AccessEntry(
        name,
        cluster_name=cluster.name,
        principal_arn=principal,
        type="EC2" if policy == eks.NODE_ACCESS else "STANDARD",
        tags=with_outputs(spec.tags),
        opts=child(deleted_by_edits=True, **options),
    )
    partition = entry.principal_arn.apply(partition_of)
    return aws.eks.AccessPolicyAssociation(
        name,
        cluster_name=entry.cluster_name,
        principal_arn=entry.principal_arn,
        policy_arn=pulumi.Output.concat(
            "arn:", partition, ":eks::aws:cluster-access-policy/", policy
        ),
        access_scope={"type": "cluster"},
        opts=child(deleted_by_edits=True),
    )


def declare_admins(
    name: str, cluster: aws.eks.Cluster, spec: EksSpec, child: Child
) -> pulumi.Output[list[pulumi.Resource]]:
    """Gives the cluster's creator and its `admins` access. Returns what to depend on."""

    def declare_admin(suffix: str, principal: pulumi.Input[str], **options: Any) -> Any:
        return declare_access_entry(
            f"{name}-{suffix}", cluster, principal, eks.ADMIN_ACCESS, spec, child, **options
        )

    caller = as_output(_caller_role(name, child()))
    # The creator stays for good. Otherwise each colleague's update would lock out the last one.
    creator = declare_admin("deployer", caller, ignore_changes=["principalArn"])

    async def declare_others() -> list[pulumi.Resource]:
        creator_arn, caller_arn = await known(creator.principal_arn), await known(caller)
        admins = [with_outputs(admin) for admin in spec.admins]
        arns = [await known(admin) for admin in admins]
        report(name, _caller_problems(caller_arn, [creator_arn, *arns]))
        suffixes = name_suffixes(spec.admins)
        # A principal has only one entry. A preview shows one for each that it does not know.
        distinct = {arn or suffixes[index]: index for index, arn in enumerate(arns)}
        distinct.pop(creator_arn, None)
        entries: list[pulumi.Resource] = [creator]
        for index in distinct.values():
            problems = await _entry_problems(cluster.name, admins[index], child())
            report(name, [problem.under("admins", index) for problem in problems])
            entries.append(declare_admin(suffixes[index], admins[index]))
        return entries

    return as_output(declare_others())


@rule("eks-not-admin")
def _caller_problems(caller: str | None, admins: list[str | None]) -> Iterator[Problem]:
    """Whoever runs Pulumi has created the cluster, or is among its `admins`."""
    if caller and all(admins) and caller not in admins:
        yield warning(
            (),
            f"You are {caller}, who neither created this cluster nor is among its admins, so its "
            "API may refuse you.",
            "Add that ARN to admins, unless it has an access entry of its own.",
        )


async def _entry_problems(
    cluster: pulumi.Output[str], admin: pulumi.Input[str], opts: Options
) -> list[Problem]:
    name, arn = await known(cluster), await known_unless_secret(admin)
    if not (name and arn):
        return []
    query = {"clusterName": name, "principalArn": arn}
    entry = await or_stop("eks/getAccessEntry", query, opts, f"whether {arn} has an access entry")
    if entry and not await is_id_in_state(f"{name}:{arn}"):
        return list(_entry_taken(name, arn))
    return []


@rule("eks-access-entry", mandatory=True)
def _entry_taken(cluster: str, arn: str) -> Iterator[Problem]:
    """None of the `admins` has an access entry that someone else created."""
    yield error(
        (),
        f"{arn} has an access entry on {cluster} that this stack did not create.",
        "Leave it out of admins, or delete that entry with "
        f"`aws eks delete-access-entry --cluster-name {cluster} --principal-arn {arn}`.",
    )


async def _caller_role(name: str, opts: Options) -> Any:
    """Returns the role behind the provider's session, with the path that an access entry needs."""
    if not (arn := (await cached("index/getCallerIdentity", {}, opts)).get("arn")):
        return pulumi.UNKNOWN
    try:
        return (await cached("iam/getSessionContext", {"arn": arn}, opts))["issuerArn"]
    except InvokeError as failure:
        raise RefusedError(name, list(_caller_unknown(arn, failure))) from None


@rule("eks-access-entry", mandatory=True)
def _caller_unknown(arn: str, failure: InvokeError) -> Iterator[Problem]:
    """Whoever creates the cluster may look up their own role."""
    message = f"The role behind {arn} could not be looked up, so it cannot get access: {failure}"
    yield error((), message, "Allow it iam:GetRole on itself.")
