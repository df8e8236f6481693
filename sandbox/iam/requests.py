"""The authorization requests behind an AWS call: each an action, a resource and a context."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sandbox.aws.calls import Call, iam_name

Json = dict[str, Any]

_EC2_KINDS = {
    "eipalloc": "elastic-ip",
    "eni": "network-interface",
    "fl": "vpc-flow-log",
    "i": "instance",
    "igw": "internet-gateway",
    "nat": "natgateway",
    "pg": "placement-group",
    "rtb": "route-table",
    "sg": "security-group",
    "sgr": "security-group-rule",
    "sir": "spot-instances-request",
    "subnet": "subnet",
    "vol": "volume",
    "vpc": "vpc",
    "vpce": "vpc-endpoint",
}
# By service: the parameters that may name a call's resource, and what precedes that in its ARN.
_NAMED_BY = {
    "ecr": {"repositoryName": "repository/"},
    "events": {"Name": "rule/", "Rule": "rule/", "ResourceARN": ""},
    "iam": {
        "InstanceProfileName": "instance-profile/",
        "RoleName": "role/",
        "UserName": "user/",
        "GroupName": "group/",
        "PolicyArn": "",
    },
    "lambda": {"FunctionName": "function:", "Resource": ""},
    "logs": {"logGroupName": "log-group:", "resourceArn": ""},
    "s3": {"Bucket": "", "ResourceArn": ""},
    "secretsmanager": {"SecretId": "secret:"},
    "ssm": {"Name": "parameter/", "ResourceId": "parameter/"},
}
# What a call also needs if it tags what it creates.
_TAGGING = {
    "events:PutRule": "events:TagResource",
    "iam:CreateInstanceProfile": "iam:TagInstanceProfile",
    "iam:CreateRole": "iam:TagRole",
    "lambda:CreateFunction": "lambda:TagResource",
    "logs:CreateLogGroup": "logs:TagResource",
    "s3:CreateBucket": "s3:TagResource",
    "s3:PutObject": "s3:PutObjectTagging",
    "ssm:PutParameter": "ssm:AddTagsToResource",
}


class UnsupportedError(Exception):
    """The call cannot be evaluated without guessing."""


class Request(NamedTuple):
    action: str
    resource: str  # "*" if the action takes none, or if this module cannot tell
    context: Json

    def __str__(self) -> str:
        return f"{self.action} on {self.resource}"


def requests(call: Call) -> Iterator[Request]:
    """Yields the requests that must all be allowed for the call to succeed."""
    action = iam_name(call.action)
    if action == "sts:GetCallerIdentity":  # which needs no permission
        return
    yield from (
        _ec2_requests(call) if action.startswith("ec2:") else _named_resource_requests(call, action)
    )
    yield from _passed_roles(call)


def _arn(call: Call, service: str, resource: str) -> str:
    partition = {"cn": "aws-cn", "us-gov": "aws-us-gov"}.get(call.region.rsplit("-", 2)[0], "aws")
    region = "" if service in ("iam", "s3") else call.region
    ownerless = service == "s3" or resource.startswith(("image/", "snapshot/"))
    return f"arn:{partition}:{service}:{region}:{'' if ownerless else call.account}:{resource}"


def _named_resource_requests(call: Call, action: str) -> Iterator[Request]:
    service, params = action.partition(":")[0], call.params
    arn = "*"
    for key, kind in _NAMED_BY.get(service, {}).items():
        if name := params.get(key):
            arn = name if name.startswith("arn:") else _arn(call, service, kind + name.lstrip("/"))
            arn += "-AbC123" if kind == "secret:" and arn != name else ""  # AWS's random end
            break
    if stream := params.get("logStreamName"):
        arn += f":log-stream:{stream}"
    for target in params.get("Delete", {}).get("Objects", [params]):
        resource = f"{arn}/{target['Key']}" if "Key" in target else arn
        version = "Version" if service == "s3" and target.get("VersionId") else ""
        yield Request(action + version, resource, _context(call))
    configuration = params.get("CreateBucketConfiguration", params)
    if action in _TAGGING and any(configuration.get(key) for key in ("Tags", "tags", "Tagging")):
        yield Request(_TAGGING[action], resource, {})


def _context(call: Call) -> Json:
    params = call.params
    context = {
        "s3:prefix": params.get("Prefix"),
        # The one that the call sets, or else the one that the role has.
        "iam:PermissionsBoundary": params.get("PermissionsBoundary", call.role_boundary),
        "lambda:Principal": params.get("Principal"),
        "events:TargetArn": [target["Arn"] for target in params.get("Targets", [])] or None,
    }
    return {key: value for key, value in context.items() if value is not None}


def _passed_roles(call: Call) -> Iterator[Request]:
    def passing(role: str, service: str) -> Request:
        return Request("iam:PassRole", role, {"iam:PassedToService": f"{service}.amazonaws.com"})

    params = call.params
    if profile := params.get("IamInstanceProfile"):
        if not call.passed_role:
            raise UnsupportedError(f"no role is known for {profile}")
        yield passing(call.passed_role, "ec2")
    elif call.action == "iam:AddRoleToInstanceProfile":
        yield passing(_arn(call, "iam", f"role/{params['RoleName']}"), "ec2")
    elif call.action.startswith("lambda:") and "Role" in params:
        yield passing(params["Role"], "lambda")
    elif "DeliverLogsPermissionArn" in params:
        yield passing(params["DeliverLogsPermissionArn"], "vpc-flow-logs")


def _ec2_requests(call: Call) -> Iterator[Request]:
    """EC2 authorizes each resource by itself, and shows it only the tags asked for its type."""
    action, params = call.action, call.params
    verb = action.partition(":")[2]
    requested: dict[str, dict[str, str]] = {}
    for specification in params.get("TagSpecifications", []):
        requested.setdefault(specification["ResourceType"], {}).update(
            _request_tag_context(specification)
        )
    named = params.get("Resources") or params.get("InstanceIds") or [params.get("InstanceId")]
    ids = list(filter(None, named))

    if verb == "RunInstances":
        # A spot request is authorized only when it is tagged.
        for kind in dict.fromkeys(["instance", "volume", "network-interface", *requested]):
            context = requested.get(kind, {})
            if kind == "instance":
                context = context | {"ec2:InstanceType": params.get("InstanceType", "m1.small")}
            yield Request(action, _arn(call, "ec2", f"{kind}/*"), context)
        for kind, name in _resources_used(params):
            if name:
                yield Request(action, _arn(call, "ec2", f"{kind}/{name}"), {})
    elif ids and (not verb.startswith("Describe") or verb.endswith("Attribute")):
        yield from (_request_on_existing(call, resource_id) for resource_id in ids)
    else:
        yield Request(action, "*", {})
    for kind, tags in requested.items():
        if tags:
            arn = _arn(call, "ec2", f"{kind}/*")
            yield Request("ec2:CreateTags", arn, tags | {"ec2:CreateAction": verb})


def _request_tag_context(params: Json) -> Json:
    tags = {tag["Key"]: tag.get("Value", "") for tag in params.get("Tags", [])}
    keys = {"aws:TagKeys": list(tags)} if tags else {}
    return keys | {f"aws:RequestTag/{key}": value for key, value in tags.items()}


def _request_on_existing(call: Call, resource_id: str) -> Request:
    kind = _EC2_KINDS.get(resource_id.partition("-")[0])
    has = {
        f"{prefix}:ResourceTag/{key}": value
        for prefix in ("aws", "ec2")
        for key, value in call.resource_tags.get(resource_id, {}).items()
    }
    arn = _arn(call, "ec2", f"{kind}/{resource_id}") if kind else "*"
    return Request(call.action, arn, _request_tag_context(call.params) | has)


def _resources_used(params: Json) -> Iterator[tuple[str, str | None]]:
    """The type and name of what a launch uses but does not create."""
    placement = params.get("Placement", {})
    capacity = params.get("CapacityReservationSpecification", {})
    capacity = capacity.get("CapacityReservationTarget", {})
    if indirect := {*params, *capacity} & {
        "CapacityReservationResourceGroupArn",
        "LaunchTemplate",
        "LicenseSpecifications",
        "SecurityGroups",
    }:
        raise UnsupportedError(f"cannot evaluate a launch with {', '.join(sorted(indirect))}")
    yield "image", params["ImageId"]
    yield "key-pair", params.get("KeyName")
    yield "placement-group", placement.get("GroupName") or placement.get("GroupId")
    yield "capacity-reservation", capacity.get("CapacityReservationId")
    for device in params.get("BlockDeviceMappings", []):
        yield "snapshot", device.get("Ebs", {}).get("SnapshotId")
    # What is left out falls to the interface's own or the VPC's default, and is authorized too.
    for network in params.get("NetworkInterfaces") or [params]:
        yield "network-interface", network.get("NetworkInterfaceId")
        yield "subnet", network.get("SubnetId", "default")
        for group in network.get("Groups") or network.get("SecurityGroupIds") or ["default"]:
            yield "security-group", group
