"""RaySecurityGroups: the head's and the workers' groups, with rules from the port model."""

from functools import partial
from typing import Any

import pulumi
import pulumi_aws as aws
from typing_extensions import Unpack

from pulumi_ray.args import SecurityGroupsArgs
from pulumi_ray.core.placeholders import DeferredText
from pulumi_ray.core.problems import Problem
from pulumi_ray.ec2.network.component import ANYWHERE
from pulumi_ray.ec2.network.firewall import description, ec2_openings
from pulumi_ray.ec2.network.foreign_rules import warn_of_foreign_ingress
from pulumi_ray.ec2.network.settings import SecurityGroupsSpec
from pulumi_ray.ec2.network.validate import security_group_problems
from pulumi_ray.ports.firewall import Opening
from pulumi_ray.runtime.arguments import Arguments
from pulumi_ray.runtime.component import Component
from pulumi_ray.runtime.inputs import with_outputs
from pulumi_ray.runtime.late_validation import validate_when_resolved
from pulumi_ray.runtime.reporting import RefusedError
from pulumi_ray.settings import allow
from pulumi_ray.upstream.listeners import ROLES

_SOURCE_ARGUMENTS = {
    "ipv4": "cidr_ipv4",
    "ipv6": "cidr_ipv6",
    "security_group": "referenced_security_group_id",
    "prefix_list": "prefix_list_id",
}


class RaySecurityGroups(Component[SecurityGroupsSpec]):
    """Security groups that admit Ray's own traffic and what `allow` names, and nothing else."""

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
        judged = validate_when_resolved(name, spec)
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
        workers = {group: each.ports for group, each in spec.workers.items()}
        for opening in ec2_openings(spec.ports, spec.head.ports, workers, spec.allow):
            source = self._source_name(opening)
            after = judged if isinstance(opening.source, DeferredText) else None
            ingress = aws.vpc.SecurityGroupIngressRule(
                f"{name}-{opening.target}-{opening.name}-from-{source}",
                security_group_id=self._groups[opening.target].id,
                description=description(opening, source),
                ip_protocol="tcp",
                from_port=opening.span[0],
                to_port=opening.span[1],
                tags=tags,
                # AWS refuses a duplicate rule.
                opts=self._child(
                    delete_before_replace=True, depends_on=after, deleted_by_edits=True
                ),
                **self._source(name, opening),
            )
            rules.append(ingress)
        warn_of_foreign_ingress(list(self._groups.values()), rules, self._child())
        self._export(
            head_security_group_id=self._groups["head"].id,
            worker_security_group_id=self._groups["workers"].id,
        )

    def _source_name(self, opening: Opening) -> str:
        if isinstance(opening.source, DeferredText):
            outputs = [
                each for each in self._spec.allow[opening.port] if isinstance(each, DeferredText)
            ]
            return f"output-{outputs.index(opening.source)}"
        return opening.source.replace(":", ".")  # a URN cannot hold "::"

    def _source(self, name: str, opening: Opening) -> dict[str, Any]:
        if opening.source in self._groups:
            return {"referenced_security_group_id": self._groups[opening.source].id}
        if not isinstance(opening.source, DeferredText):
            return {_SOURCE_ARGUMENTS[allow.kind_of(opening.source)]: opening.source}

        def argument(source: str, wanted: str) -> str | None:
            if (kind := allow.kind_of(source)) == "namespace":
                message = "is an Output that names a namespace, for which EC2 has no rule."
                fix = "Pass it as a plain value, or give this cluster an `allow` of its own."
                raise RefusedError(name, [Problem(("allow", opening.port), message, fix)])
            return source if _SOURCE_ARGUMENTS[kind] == wanted else None

        # What kind of source an Output is shows only once it is known.
        known = with_outputs(opening.source)
        return {
            each: known.apply(partial(argument, wanted=each)) for each in _SOURCE_ARGUMENTS.values()
        }
