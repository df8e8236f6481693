"""Whether a service's DNS name and certificate are the stack's to make and to delete."""

import re

import pulumi

from pulumi_ray.aws.invoke import Options, or_stop
from pulumi_ray.aws.ownership import deletion_problems
from pulumi_ray.core.data import dig
from pulumi_ray.core.problems import Problem
from pulumi_ray.kubernetes.features.domain import Domain
from pulumi_ray.kubernetes.workloads.settings import ServiceSpec, WorkloadSpec
from pulumi_ray.runtime.outputs import known
from pulumi_ray.runtime.state import recorded_resources


async def record_problems(domain: Domain, zone: pulumi.Output[str], opts: Options) -> list[Problem]:
    if not (zone_id := await known(zone)):
        return []
    asked = {"zoneId": zone_id, "nameRegex": rf"^{re.escape(domain.name)}\.?$"}
    found = await or_stop("route53/getRecords", asked, opts, f"whether {domain.name} is taken")
    taken = [it for it in found.get("resourceRecordSets") or () if it["type"] in ("A", "CNAME")]
    if not taken or any(
        it.output("id") == f"{zone_id}_{domain.name}_A" for it in await recorded_resources()
    ):
        return []
    target = dig(taken, 0, "aliasTarget", "dnsName") or dig(taken, 0, "resourceRecords", 0, "value")
    message = f"{domain.name} already points at {target}, by a record that this stack did not make."
    fix = "Choose another name, or have the record's owner delete it first."
    return [Problem(("domain", "name"), message, fix)]


async def certificate_problems(spec: WorkloadSpec) -> list[Problem]:
    """An override may name the certificate that `domain` has made."""
    if not isinstance(spec, ServiceSpec):
        return []
    fix = "Keep `domain`, or name a certificate that was requested outside this stack."
    return await deletion_problems({("manifest",): spec.manifest}, fix)
