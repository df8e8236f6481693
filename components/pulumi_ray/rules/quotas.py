"""Limits that differ from one AWS account to the next."""

from collections.abc import Iterator

from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import error, rule, warning
from pulumi_ray.upstream.aws import Usage


@rule("aws-quota", Usage)
def aws_quota(usage: Usage) -> Iterator[Problem]:
    """Rules in a security group, security groups on a node and policies on a role stay within
    AWS's default quotas. Switch it off once your account's are higher."""
    name, default, most = usage.quota
    found = f'{usage.by} would take {usage.count} of the quota "{name}"'
    if most and usage.count > most:
        yield error(usage.path, f"{found}, which cannot be raised above {most}.", usage.advice)
    elif usage.count > default:
        fix = f"{usage.advice} Or have the quota raised, and add aws-quota to ignore_rules."
        yield warning(usage.path, f"{found}, which is {default} by default.", fix)
