"""Keeps a stack from deleting an EKS cluster that it still names, or overwriting a DNS name."""

import re
from collections.abc import Iterator

import pulumi
import pulumi_aws as aws

from pulumi_ray.aws.invoke import Options, or_stop
from pulumi_ray.aws.ownership import deletion_problems, refuse_deletion
from pulumi_ray.core.data import Json, dig
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule
from pulumi_ray.ec2.network.component import RayNetwork
from pulumi_ray.kubernetes.features.domain import Domain
from pulumi_ray.kubernetes.workloads.settings import ServiceSpec
from pulumi_ray.runtime.component import handle_of
from pulumi_ray.runtime.outputs import known
from pulumi_ray.runtime.reporting import report
from pulumi_ray.runtime.state import recorded_resources

_KEEP_CLUSTER = (
    "To keep the cluster, put `eks` back as it was, add `retain_on_delete: true` to it, and run "
    "`pulumi up`. Then set `existing` and `volcano.node_autoscaler: true`, and run it again."
)
_KEEP_NETWORK = (
    "To keep the cluster's network, put it back as it was, add `retain_on_delete: true` to it, and "
    "run `pulumi up`. Then remove it, and run `pulumi up` again."
)


async def is_id_in_state(resource_id: str) -> bool:
    return any(resource.output("id") == resource_id for resource in await recorded_resources())


async def refuse_deleting_existing(
    name: str, cluster: pulumi.Output[aws.eks.GetClusterResult], network: RayNetwork | None
) -> None:
    """Raises if the stack would delete the cluster that `existing` names, or that cluster's VPC."""
    vpc = cluster.vpc_config.vpc_id
    await refuse_deletion(name, {("existing",): cluster.name}, _KEEP_CLUSTER)
    await refuse_deletion(name, {("existing",): vpc}, _KEEP_NETWORK)
    if not network or not handle_of(network).owns_subnets or handle_of(network).is_retained:
        return
    if (vpc_id := await known(vpc)) and vpc_id == await known(network.vpc_id):
        report(name, _vpc_not_retained(vpc_id))


@rule("still-in-use", mandatory=True)
def _vpc_not_retained(vpc_id: str) -> Iterator[Problem]:
    """A VPC of the stack's own that holds an `existing` cluster has `retain_on_delete`."""
    yield error(
        ("existing",),
        f"The cluster runs in this stack's own VPC {vpc_id}, which destroy would delete under it.",
        "Add `retain_on_delete: true` to `network`.",
    )


async def record_problems(domain: Domain, zone: pulumi.Output[str], opts: Options) -> list[Problem]:
    """Reports a DNS record for the domain that is not this stack's."""
    if not (zone_id := await known(zone)):
        return []
    query = {"zoneId": zone_id, "nameRegex": rf"^{re.escape(domain.name)}\.?$"}
    answer = await or_stop("route53/getRecords", query, opts, f"whether {domain.name} is taken")
    for record in answer.get("resourceRecordSets") or ():
        is_address = record["type"] in ("A", "CNAME")
        if is_address and not await is_id_in_state(f"{zone_id}_{domain.name}_A"):
            return list(_domain_taken(domain, record))
    return []


@rule("domain-taken", mandatory=True)
def _domain_taken(domain: Domain, record: Json) -> Iterator[Problem]:
    """A service's `domain` has no A or CNAME record that someone else created."""
    target = dig(record, "aliasTarget", "dnsName") or dig(record, "resourceRecords", 0, "value")
    yield error(
        ("domain", "name"),
        f"{domain.name} already points at {target}, by a record that this stack did not create.",
        "Choose another name, or have the record's owner delete it first.",
    )


async def certificate_problems(spec: ServiceSpec) -> list[Problem]:
    """Reports a `manifest` that names the certificate of a `domain` which is being removed."""
    fix = "Keep `domain`, or name a certificate that was requested outside this stack."
    return await deletion_problems({("manifest",): spec.manifest}, fix)
