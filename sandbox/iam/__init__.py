"""Evaluates AWS calls against identity policies, since moto ignores their conditions."""

from collections.abc import Mapping
from typing import Any

from sandbox.aws.calls import Call
from sandbox.iam.evaluator import InvalidPolicyError, allows
from sandbox.iam.requests import Json, UnsupportedError, requests

__all__ = [
    "Call",
    "InvalidPolicyError",
    "UnsupportedError",
    "denials",
    "launch",
    "requests",
    "role_policies",
    "tag",
    "terminate",
]

Tags = Mapping[str, str]


def denials(policies: list[Json], call: Call, boundary: Json | None = None) -> list[str]:
    """Each "<action> on <ARN>" that the call needs and the policies do not allow."""
    limits = {"boundary": boundary} if boundary else {}
    denied = (
        str(request)
        for request in requests(call)
        if not allows(policies, call.account, request, **limits)
    )
    return list(dict.fromkeys(denied))


def role_policies(iam: Any, role: str) -> list[Json]:
    """The inline policies of a role, given a boto3 client and the role's name or ARN."""
    name = role.rpartition("/")[2]
    pages = iam.get_paginator("list_role_policies").paginate(RoleName=name)
    return [
        iam.get_role_policy(RoleName=name, PolicyName=policy)["PolicyDocument"]
        for policy in pages.search("PolicyNames")
    ]


def launch(params: Json, role_arn: str | None) -> Call:
    """RunInstances with boto3's `params`, whose instance profile holds this role."""
    return Call("ec2:RunInstances", params, passed_role=role_arn)


def terminate(instance_id: str, tags: Tags, region: str = "eu-west-1") -> Call:
    """TerminateInstances on an instance that has these tags."""
    params = {"InstanceIds": [instance_id]}
    return Call("ec2:TerminateInstances", params, {instance_id: dict(tags)}, region=region)


def tag(resource_id: str, existing: Tags, new: Tags) -> Call:
    """CreateTags on a resource that already has the `existing` tags."""
    params = {"Resources": [resource_id], "Tags": [{"Key": k, "Value": v} for k, v in new.items()]}
    return Call("ec2:CreateTags", params, {resource_id: dict(existing)})
