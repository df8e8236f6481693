"""Warns of ingress that the stack did not declare. Pulumi does not see it, even in a refresh."""

from collections.abc import Sequence
from contextlib import suppress

import pulumi
import pulumi_aws as aws

from pulumi_ray.aws.invoke import InvokeError, or_warn, uncached
from pulumi_ray.core.data import Json
from pulumi_ray.ec2.network.firewall import read_description
from pulumi_ray.runtime.outputs import in_background, known

_UNCHECKED = (
    "Rules added by hand are not noticed.",
    "For that, allow ec2:DescribeSecurityGroupRules.",
)
_SOURCES = ("cidrIpv4", "cidrIpv6", "referencedSecurityGroupId", "prefixListId")


def warn_of_foreign_ingress(
    groups: list[aws.ec2.SecurityGroup],
    rules: Sequence[pulumi.CustomResource],
    opts: pulumi.ResourceOptions,
) -> None:
    async def look() -> None:
        if not (ids := await known([group.id for group in groups])):
            return
        ours = {await known(rule.id) for rule in rules}
        in_groups = {"filters": [{"name": "group-id", "values": ids}]}
        listed = await or_warn("vpc/getSecurityGroupRules", in_groups, opts, *_UNCHECKED)
        for other in sorted(set(listed.get("ids") or ()) - ours):
            asked = {"securityGroupRuleId": other}
            with suppress(InvokeError):  # this update has removed it meanwhile
                rule = await uncached("vpc/getSecurityGroupRule", asked, opts)
                # One with our description is a rule that this update is about to remove.
                if not rule["isEgress"] and not read_description(rule.get("description") or ""):
                    pulumi.log.warn(_message(other, rule), opts.parent)

    in_background(look())


def _message(rule_id: str, rule: Json) -> str:
    group, source = rule["securityGroupId"], next(filter(None, map(rule.get, _SOURCES)), "?")
    ports = "-".join(dict.fromkeys(f"{rule.get(key) or 0:.0f}" for key in ("fromPort", "toPort")))
    traffic = "all traffic" if rule["ipProtocol"] == "-1" else f"{rule['ipProtocol']} {ports}"
    return (
        f"The security group {group} admits {traffic} from {source}, which `allow` does not name.\n"
        "  Move it to `allow`, or to a group of your own in security_group_ids. To remove it: "
        f"aws ec2 revoke-security-group-ingress --group-id {group} "
        f"--security-group-rule-ids {rule_id}"
    )
