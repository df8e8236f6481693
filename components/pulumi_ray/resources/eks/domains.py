"""Whether a service's DNS name and certificate are the stack's to make and to delete."""

import re

import pulumi

from pulumi_ray.core.data import dig
from pulumi_ray.core.problems import Problem
from pulumi_ray.resources.awaiting import known
from pulumi_ray.resources.aws.answers import Options, ask_or_stop
from pulumi_ray.resources.aws.ownership import deletion_problems
from pulumi_ray.resources.state import recorded
from pulumi_ray.spec.kubernetes.domain import Domain
from pulumi_ray.spec.kubernetes.workloads import ServiceSpec, WorkloadSpec


async def record_problems(domain: Domain, zone: pulumi.Output[str], opts: Options) -> list[Problem]:
    if not (zone_id := await known(zone)):
        return []
    asked = {"zoneId": zone_id, "nameRegex": rf"^{re.escape(domain.name)}\.?$"}
    found = await ask_or_stop("route53/getRecords", asked, opts, f"whether {domain.name} is taken")
    taken = [it for it in found.get("resourceRecordSets") or () if it["type"] in ("A", "CNAME")]
    if not taken or any(it.output("id") == f"{zone_id}_{domain.name}_A" for it in await recorded()):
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
