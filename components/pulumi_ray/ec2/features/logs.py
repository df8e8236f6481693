"""`logs`: every node sends its logs to a group in CloudWatch Logs."""

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator

from pulumi_ray.aws.policies import allow
from pulumi_ray.core.data import Json
from pulumi_ray.core.errors import InvalidValueError
from pulumi_ray.core.problems import listed
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.features.base import (
    LOG_POLICY,
    ClusterSpec,
    Contribution,
    Fact,
    Feature,
    Grant,
    LogGroup,
)
from pulumi_ray.formats.located import Located
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.types import Positive
from pulumi_ray.upstream.aws import LOG_RETENTION_DAYS
from pulumi_ray.upstream.listeners import ROLES, Role

_PROXY = re.compile("(https?|no)_proxy", re.IGNORECASE)


def _validate_retention(days: int) -> int:
    if days in LOG_RETENTION_DAYS:
        return days
    shorter = [period for period in LOG_RETENTION_DAYS if period < days]
    longer = [period for period in LOG_RETENTION_DAYS if period > days]
    nearest = listed([*shorter[-1:], *longer[:1]], "or")
    raise InvalidValueError(f"CloudWatch Logs has no retention of {days} days.", f"Use {nearest}.")


class Logs(Spec):
    """Boot, autoscaler, job and worker logs, in a CloudWatch log group that outlives the stack."""

    retention_days: Annotated[Positive, AfterValidator(_validate_retention)] = 30
    """How long each line is kept: one of CloudWatch's periods, such as 7, 30, 90 or 365."""


def _contribute(spec: ClusterSpec, deployed: Deployed) -> Contribution:
    if not spec.logs:
        return Contribution()
    days = spec.logs.retention_days
    proxy = {name: spec.env[name] for name in sorted(spec.env) if _PROXY.fullmatch(name)}
    arn = deployed.log_group_arn
    return Contribution(
        agent={"logs": {"group": deployed.log_group, "retention_days": days, "proxy": proxy}},
        grants=[Grant(LOG_POLICY, role, write_statements, [arn, role]) for role in ROLES],
        resources=[LogGroup(days)],
    )


def write_statements(group_arn: str, role: Role) -> Iterator[Json]:
    """The head may also list streams, to see that its lines arrive. No node can read one."""
    actions = ["logs:CreateLogStream", "logs:PutLogEvents"]
    if role == "head":
        actions.append("logs:DescribeLogStreams")
    yield allow(actions, [group_arn, f"{group_arn}:*"])


def _facts(cluster_yaml: Located) -> Iterator[Fact]:
    days = cluster_yaml.at("metadata", "logs", "retention_days").integer
    yield Fact("Logs", "the retention", str(days or ""), describe=_describe_retention)


def _describe_retention(old: str, new: str, is_new_cluster: bool) -> str:
    if not new:
        return "sends no more logs. Its log group stays."
    if not old:
        running = "" if is_new_cluster else " Workers that are running send none."
        return f"sends logs to a new log group, for {new} days.{running}"
    loss = " **Older lines are deleted.**" if int(new) < int(old) else ""
    return f"keeps logs for {old} → {new} days.{loss}"


LOGS = Feature(_contribute, facts=_facts)
