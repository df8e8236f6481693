"""Warns of ingress that the stack did not declare. Pulumi does not see it, even in a refresh."""

import pulumi
import pulumi_aws as aws

from pulumi_ray.core.data import Json
from pulumi_ray.render.ec2.firewall import read_description
from pulumi_ray.resources.awaiting import in_background, known
from pulumi_ray.resources.aws.live import Unanswered, look_up

_SOURCES = ("cidrIpv4", "cidrIpv6", "referencedSecurityGroupId", "prefixListId")


def warn_of_foreign_ingress(
    groups: list[aws.ec2.SecurityGroup],
    rules: list[pulumi.CustomResource],
    opts: pulumi.ResourceOptions,
) -> None:
    async def look() -> None:
        if not (ids := await known([group.id for group in groups])):
            return
        ours = {await known(rule.id) for rule in rules}
        filters = [{"name": "group-id", "values": ids}]
        listed = await look_up("vpc", "getSecurityGroupRules", opts, filters=filters)
        for other in sorted(set(listed.get("ids") or ()) - ours):
            rule = await look_up("vpc", "getSecurityGroupRule", opts, securityGroupRuleId=other)
            # One with our description is a rule that this update removes.
            if not rule["isEgress"] and not read_description(rule.get("description") or ""):
                pulumi.log.warn(_message(other, rule), opts.parent)

    async def try_to_look() -> None:
        try:
            await look()
        except Unanswered as error:
            pulumi.log.warn(f"EC2 could not be asked for rules added by hand: {error}", opts.parent)

    in_background(try_to_look())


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
