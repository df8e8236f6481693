"""Judges AWS calls against identity policies, since moto ignores their conditions.

Only the part of the policy language that this project writes is known. The rest raises.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from sandbox.aws.calls import Call

__all__ = ["Call", "Unsupported", "denials", "launch", "role_policies", "tag", "terminate"]

Json = dict[str, Any]
Tags = Mapping[str, str]

_ELEMENTS = {"Sid", "Effect", "Action", "Resource", "Condition"}
_OPERATORS = {"StringEquals": False, "StringEqualsIfExists": True}  # the result for a missing key
_KEYS = re.compile(
    r"(aws:RequestTag|aws:ResourceTag|ec2:ResourceTag)/.+"
    r"|ec2:CreateAction|iam:AWSServiceName|iam:PassedToService",
    re.IGNORECASE,
)
_ON_INSTANCES = {f"ec2:{verb}Instances" for verb in ("Reboot", "Start", "Stop", "Terminate")} | {
    "ec2:GetConsoleOutput"
}
_ON_PARAMETER = {f"ssm:{verb}Parameter" for verb in ("Delete", "Get", "Put")}
_KINDS = {
    "eni": "network-interface",
    "i": "instance",
    "sg": "security-group",
    "sir": "spot-instances-request",
    "subnet": "subnet",
    "vol": "volume",
}


class Unsupported(Exception):
    """Any verdict would be a guess."""


class _Check(NamedTuple):
    """One of the authorizations that a call needs."""

    action: str
    resource: str | None  # None where this module cannot tell
    context: dict[str, str]


def denials(policies: list[Json], call: Call) -> list[str]:
    """Each "<action> on <ARN>" that the call needs and no policy allows."""
    statements = [_known(each) for policy in policies for each in _listed(policy["Statement"])]
    denied = (
        f"{check.action} on {check.resource or '*'}"
        for check in _checks(call)
        if not any(_allows(statement, check) for statement in statements)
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


def launch(params: Json, role_arn: str | None, region: str = "eu-west-1") -> Call:
    """RunInstances with boto3's `params`, whose instance profile holds this role."""
    return Call("ec2:RunInstances", params, passed_role=role_arn, region=region)


def terminate(instance_id: str, has: Tags, region: str = "eu-west-1") -> Call:
    """TerminateInstances on an instance that has these tags."""
    params = {"InstanceIds": [instance_id]}
    return Call("ec2:TerminateInstances", params, {instance_id: dict(has)}, region=region)


def tag(resource_id: str, has: Tags, new: Tags, region: str = "eu-west-1") -> Call:
    """CreateTags on a resource that already has some."""
    params = {"Resources": [resource_id], "Tags": [{"Key": k, "Value": v} for k, v in new.items()]}
    return Call("ec2:CreateTags", params, {resource_id: dict(has)}, region=region)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _known(statement: Json) -> Json:
    conditions = statement.get("Condition", {})
    unknown = [
        *(statement.keys() - _ELEMENTS),
        *({statement["Effect"]} - {"Allow"}),
        *(conditions.keys() - _OPERATORS.keys()),
        *(key for tests in conditions.values() for key in tests if not _KEYS.fullmatch(key)),
        *re.findall(r"\$\{.*?\}", str(statement)),
    ]
    if unknown:
        raise Unsupported(f"cannot judge a statement with {', '.join(unknown)}")
    return statement


def _allows(statement: Json, check: _Check) -> bool:
    if not any(_like(each.lower(), check.action.lower()) for each in _listed(statement["Action"])):
        return False
    resources, conditions = _listed(statement["Resource"]), statement.get("Condition", {})
    if check.resource is None:
        if conditions or "*" not in resources:
            raise Unsupported(f"cannot tell what {check.action} acts on")
        return True
    context = {key.lower(): value for key, value in check.context.items()}
    return any(_covers(each, check.resource) for each in resources) and all(
        context[key.lower()] in _listed(wanted) if key.lower() in context else _OPERATORS[operator]
        for operator, tests in conditions.items()
        for key, wanted in tests.items()
    )


def _like(pattern: str, text: str) -> bool:
    expression = re.escape(pattern).replace(r"\*", ".*").replace(r"\?", ".")
    return re.fullmatch(expression, text, re.DOTALL) is not None


def _covers(pattern: str, arn: str) -> bool:
    """A wildcard stays within its own field of an ARN, unless it ends the pattern."""
    wanted = pattern.split(":", 5)
    fields = arn.split(":", len(wanted) - 1)
    return len(fields) == len(wanted) and all(map(_like, wanted, fields))


def _arn(call: Call, service: str, resource: str) -> str:
    partition = {"cn": "aws-cn", "us-gov": "aws-us-gov"}.get(call.region.rsplit("-", 2)[0], "aws")
    if service == "s3":
        return f"arn:{partition}:s3:::{resource}"
    account = "" if resource.startswith(("image/", "snapshot/")) else call.account
    return f"arn:{partition}:{service}:{call.region}:{account}:{resource}"


def _requested(tags: list[Json]) -> dict[str, str]:
    return {f"aws:RequestTag/{each['Key']}": each.get("Value", "") for each in tags}


def _checks(call: Call) -> Iterator[_Check]:
    action, params = call.action, call.params
    if action == "ec2:RunInstances":
        yield from _launch_checks(call)
    elif action in ("ec2:CreateTags", "ec2:DeleteTags"):
        for each in params["Resources"]:
            yield _existing(call, each, _requested(params.get("Tags", [])))
    elif action in _ON_INSTANCES:
        for each in params.get("InstanceIds") or [params["InstanceId"]]:
            yield _existing(call, each, {})
    elif action.startswith("ec2:Describe") and not action.endswith("Attribute"):
        yield _Check(action, "*", {})
    elif action in _ON_PARAMETER:
        name = params["Name"]
        arn = (
            name if name.startswith("arn:") else _arn(call, "ssm", f"parameter/{name.lstrip('/')}")
        )
        yield _Check(action, arn, {})
        if params.get("Tags"):
            yield _Check("ssm:AddTagsToResource", arn, _requested(params["Tags"]))
    elif action.startswith("s3:") and params.get("Bucket"):
        path = "/".join(filter(None, [params["Bucket"], params.get("Key")]))
        yield _Check(action, _arn(call, "s3", path), {})
    elif action != "sts:GetCallerIdentity":  # which needs no permission
        yield _Check(action, None, {})


def _existing(call: Call, resource_id: str, context: dict[str, str]) -> _Check:
    kind = _KINDS.get(resource_id.partition("-")[0])
    has = {
        f"{prefix}:ResourceTag/{key}": value
        for prefix in ("aws", "ec2")
        for key, value in call.resource_tags.get(resource_id, {}).items()
    }
    return _Check(call.action, kind and _arn(call, "ec2", f"{kind}/{resource_id}"), context | has)


def _launch_checks(call: Call) -> Iterator[_Check]:
    """EC2 authorizes each resource by itself, and shows it only the tags asked for its type."""
    requested: dict[str, dict[str, str]] = {}
    for each in call.params.get("TagSpecifications", []):
        requested.setdefault(each["ResourceType"], {}).update(_requested(each.get("Tags", [])))
    # A spot request is authorized only when it is tagged.
    for kind in dict.fromkeys(["instance", "volume", "network-interface", *requested]):
        arn, tags = _arn(call, "ec2", f"{kind}/*"), requested.get(kind, {})
        yield _Check(call.action, arn, tags)
        if tags:
            yield _Check("ec2:CreateTags", arn, tags | {"ec2:CreateAction": "RunInstances"})
    for kind, name in _used(call.params):
        if name:
            yield _Check(call.action, _arn(call, "ec2", f"{kind}/{name}"), {})
    if call.params.get("IamInstanceProfile"):
        if not call.passed_role:
            raise Unsupported(f"no role is known for {call.params['IamInstanceProfile']}")
        yield _Check("iam:PassRole", call.passed_role, {"iam:PassedToService": "ec2.amazonaws.com"})


def _used(params: Json) -> Iterator[tuple[str, str | None]]:
    """The type and name of what a launch uses and does not make."""
    interfaces = params.get("NetworkInterfaces", [])
    placement = params.get("Placement", {})
    capacity = params.get("CapacityReservationSpecification", {})
    capacity = capacity.get("CapacityReservationTarget", {})
    given = {*params, *capacity, *(key for interface in interfaces for key in interface)}
    if indirect := given & {
        "CapacityReservationResourceGroupArn",
        "LaunchTemplate",
        "LicenseSpecifications",
        "NetworkInterfaceId",
        "SecurityGroups",
    }:
        raise Unsupported(f"cannot judge a launch with {', '.join(sorted(indirect))}")
    yield "image", params["ImageId"]
    yield "key-pair", params.get("KeyName")
    yield "placement-group", placement.get("GroupName") or placement.get("GroupId")
    yield "capacity-reservation", capacity.get("CapacityReservationId")
    for device in params.get("BlockDeviceMappings", []):
        yield "snapshot", device.get("Ebs", {}).get("SnapshotId")
    # What is left out falls to the VPC's default, which is authorized like any other.
    for network in interfaces or [params]:
        yield "subnet", network.get("SubnetId", "default")
        for group in network.get("Groups") or network.get("SecurityGroupIds") or ["default"]:
            yield "security-group", group
