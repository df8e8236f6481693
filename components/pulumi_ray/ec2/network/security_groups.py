"""RaySecurityGroups: the head's and the workers' groups, with rules from the port model."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import pulumi
import pulumi_aws as aws
from typing_extensions import Unpack

from pulumi_ray.args import SecurityGroupsArgs
from pulumi_ray.aws.invoke import InvokeError, or_warn, uncached
from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import DeferredText
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.ec2.network.component import ANYWHERE
from pulumi_ray.ec2.network.firewall import describe_rule, ec2_openings, parse_rule_description
from pulumi_ray.ec2.network.settings import SecurityGroupsSpec
from pulumi_ray.ec2.network.validate import security_group_problems
from pulumi_ray.ports.firewall import Opening
from pulumi_ray.runtime.arguments import Arguments
from pulumi_ray.runtime.component import Component
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.late_validation import validate_when_resolved
from pulumi_ray.runtime.outputs import in_background, known
from pulumi_ray.runtime.reporting import RefusedError, report
from pulumi_ray.settings import allow
from pulumi_ray.upstream.listeners import ROLES

_SOURCE_ARGUMENTS = {
    "ipv4": "cidr_ipv4",
    "ipv6": "cidr_ipv6",
    "security_group": "referenced_security_group_id",
    "prefix_list": "prefix_list_id",
}
_SOURCE_OUTPUTS = ("cidrIpv4", "cidrIpv6", "referencedSecurityGroupId", "prefixListId")


class RaySecurityGroups(Component[SecurityGroupsSpec]):
    """Security groups that allow Ray's own traffic and what `allow` names, and nothing else."""

    head_security_group_id: pulumi.Output[str]
    """The security group to put the head in."""
    worker_security_group_id: pulumi.Output[str]
    """The security group to put the workers in."""

    def __init__(
        self,
        name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **settings: Unpack[SecurityGroupsArgs],
    ) -> None:
        spec = Arguments(name, opts).accept(SecurityGroupsSpec, settings, security_group_problems)
        self._declare_plan(name, spec, opts)

    def _declare_plan(
        self, name: str, plan: SecurityGroupsSpec, opts: pulumi.ResourceOptions | None
    ) -> None:
        self._spec = spec = plan
        super().__init__("RaySecurityGroups", name, spec, opts, shown={})
        validated = validate_when_resolved(name, spec)
        tags = with_outputs(spec.tags)
        self._groups: dict[str, aws.ec2.SecurityGroup] = {}
        rules: list[pulumi.CustomResource] = []
        for role in ROLES:
            self._groups[role] = group = aws.ec2.SecurityGroup(
                f"{name}-{role}",
                vpc_id=with_outputs(spec.vpc_id),
                description=f"Ray {role}",
                tags={"Name": f"{name}-{role}", **tags},
                opts=self._child(),
            )
            egress = aws.vpc.SecurityGroupEgressRule(
                f"{name}-{role}",
                security_group_id=group.id,
                description="Packages, data and AWS APIs",
                ip_protocol="-1",
                cidr_ipv4=ANYWHERE,
                tags=tags,
                opts=self._child(),
            )
            rules.append(egress)
        workers = {key: node.ports for key, node in spec.workers.items()}
        for opening in ec2_openings(spec.ports, spec.head.ports, workers, spec.allow):
            source = self._source_name(opening)
            after = validated if isinstance(opening.source, DeferredText) else None
            ingress = aws.vpc.SecurityGroupIngressRule(
                f"{name}-{opening.target}-{opening.name}-from-{source}",
                security_group_id=self._groups[opening.target].id,
                description=describe_rule(opening, source),
                ip_protocol="tcp",
                from_port=opening.span[0],
                to_port=opening.span[1],
                tags=tags,
                # AWS refuses a duplicate rule.
                opts=self._child(
                    delete_before_replace=True, depends_on=after, deleted_by_edits=True
                ),
                **self._source_arguments(name, opening),
            )
            rules.append(ingress)
        warn_of_foreign_ingress(name, list(self._groups.values()), rules, self._child())
        self._export(
            head_security_group_id=self._groups["head"].id,
            worker_security_group_id=self._groups["workers"].id,
        )

    def _source_name(self, opening: Opening) -> str:
        if isinstance(opening.source, DeferredText):
            outputs = [
                source
                for source in self._spec.allow[opening.port]
                if isinstance(source, DeferredText)
            ]
            return f"output-{outputs.index(opening.source)}"
        return opening.source.replace(":", ".")  # a URN cannot hold "::"

    def _source_arguments(self, name: str, opening: Opening) -> dict[str, Any]:
        if opening.source in self._groups:
            return {"referenced_security_group_id": self._groups[opening.source].id}
        if not isinstance(opening.source, DeferredText):
            return {_SOURCE_ARGUMENTS[allow.kind_of(opening.source)]: opening.source}

        def argument(source: str, key: str) -> str | None:
            if (kind := allow.kind_of(source)) == "namespace":
                message = "This Output names a namespace, which no security group rule can allow."
                fix = "Pass it as a plain value, or give this cluster an `allow` of its own."
                raise RefusedError(name, [Problem(("allow", opening.port), message, fix)])
            return source if _SOURCE_ARGUMENTS[kind] == key else None

        # The kind of source shows only once the Output is known.
        output = with_outputs(opening.source)
        return {key: output.apply(partial(argument, key=key)) for key in _SOURCE_ARGUMENTS.values()}


def warn_of_foreign_ingress(
    name: str,
    groups: list[aws.ec2.SecurityGroup],
    declared: Sequence[pulumi.CustomResource],
    opts: pulumi.ResourceOptions,
) -> None:
    """Warns of ingress rules that the stack did not declare. Even a refresh does not see them."""

    async def check() -> None:
        if not (group_ids := await known([group.id for group in groups])):
            return
        declared_ids = {await known(resource.id) for resource in declared}
        answer = await or_warn(
            "vpc/getSecurityGroupRules",
            {"filters": [{"name": "group-id", "values": group_ids}]},
            opts,
            "Rules that are added to a security group by hand are not noticed.",
            "To notice them, allow ec2:DescribeSecurityGroupRules.",
        )
        for rule_id in sorted(set(answer.get("ids") or ()) - declared_ids):
            with suppress(InvokeError):  # this update has removed it meanwhile
                query = {"securityGroupRuleId": rule_id}
                live = await uncached("vpc/getSecurityGroupRule", query, opts)
                report(name, _foreign_ingress(rule_id, live))

    in_background(check())


@rule("foreign-ingress")
def _foreign_ingress(rule_id: str, live: Json) -> Iterator[Problem]:
    """Nobody else has added an ingress rule to one of a cluster's security groups."""
    # A rule with our description is one that this update is about to remove.
    if live["isEgress"] or parse_rule_description(live.get("description") or ""):
        return
    group = live["securityGroupId"]
    source = next((live[key] for key in _SOURCE_OUTPUTS if live.get(key)), "?")
    ports = "-".join(dict.fromkeys(f"{live.get(key) or 0:.0f}" for key in ("fromPort", "toPort")))
    traffic = "all traffic" if live["ipProtocol"] == "-1" else f"{live['ipProtocol']} {ports}"
    yield warning(
        (),
        f"The security group {group} allows {traffic} from {source}, which `allow` does not name.",
        "Move it to `allow`, or to a group of your own in security_group_ids. To remove it: "
        f"aws ec2 revoke-security-group-ingress --group-id {group} "
        f"--security-group-rule-ids {rule_id}",
    )
