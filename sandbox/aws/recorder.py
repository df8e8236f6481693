"""Records each signed request in moto's process, whether or not it then succeeds."""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

from moto.core.responses import BaseResponse
from moto.iam.models import iam_backends
from moto.s3.responses import S3Response

from sandbox.aws import calls
from sandbox.aws.patching import patches

_CREDENTIAL = re.compile(r"Credential=([^/]+)/\d+/([^/]+)/([^/]+)/")


def install(folder: Path) -> None:
    @patches(BaseResponse, "call_action")
    def _record_call(original: Any, self: Any) -> Any:
        _record(folder, self, _params(self))
        return original(self)

    @patches(S3Response, "_bucket_response")
    def _record_bucket_call(original: Any, self: Any, *args: Any) -> Any:
        _record(folder, self, _bucket_params(self))
        return original(self, *args)

    @patches(S3Response, "_key_response")
    def _record_object_call(original: Any, self: Any, *args: Any) -> Any:
        params = {"Bucket": self.bucket_name, "Key": self.parse_key_name()}
        if tags := self.headers.get("x-amz-tagging"):
            params["Tagging"] = tags
        _record(folder, self, params)
        return original(self, *args)


def _params(response: Any) -> dict[str, Any]:
    if response.automated_parameter_parsing:
        return dict(response.params)
    response._get_action()  # which fills uri_match
    in_path = {key: unquote(value) for key, value in response.uri_match.items()}
    if "json" in response.headers.get("Content-Type", ""):
        return dict(json.loads(response.body or "{}")) | in_path
    return in_path


def _bucket_params(response: Any) -> dict[str, Any]:
    def items(path: str) -> list[dict[str, str | None]]:
        elements = ElementTree.fromstring(response.body).findall(path) if response.body else []
        return [
            {field.tag.rpartition("}")[2]: field.text for field in element} for element in elements
        ]

    params = {"Bucket": response.bucket_name}
    if response._get_action() == "DeleteObjects":
        params["Delete"] = {"Objects": items("{*}Object")}
    elif response._get_action() == "CreateBucket":
        params["CreateBucketConfiguration"] = {"Tags": items("{*}Tags/{*}Tag")}
    return params


def _record(folder: Path, response: Any, params: dict[str, Any]) -> None:
    if not (signed := _CREDENTIAL.search(response.headers.get("Authorization", ""))):
        return
    access_key, region, service = signed.groups()
    action = f"{service}:{response._get_action()}"
    if action == "ssm:PutParameter":
        params.pop("Value", None)  # a failing test prints its calls
    call = calls.Call(
        action=calls.iam_name(action),
        params=params,
        resource_tags=_resource_tags(response, params) if service == "ec2" else {},
        passed_role=_passed_role(response, params) if action == "ec2:RunInstances" else None,
        region=region,
        account=response.current_account,
        role_boundary=_role_boundary(response, params) if service == "iam" else None,
    )
    calls.append(folder, access_key, call)


def _resource_tags(response: Any, params: dict[str, Any]) -> dict[str, dict[str, str]]:
    ids = [*params.get("InstanceIds", []), *params.get("Resources", []), params.get("InstanceId")]
    return {
        resource_id: dict(response.ec2_backend.tags.get(resource_id, {}))
        for resource_id in ids
        if resource_id
    }


def _role_boundary(response: Any, params: dict[str, Any]) -> str | None:
    roles = list(iam_backends[response.current_account][response.partition].roles.values())
    named = (role for role in roles if role.name == params.get("RoleName"))
    return next((role.permissions_boundary_arn for role in named), None)


def _passed_role(response: Any, params: dict[str, Any]) -> str | None:
    wanted = params.get("IamInstanceProfile", {}).values()
    iam = iam_backends[response.current_account][response.partition]
    for profile in iam.get_instance_profiles():
        if profile.roles and (profile.name in wanted or profile.arn in wanted):
            return str(profile.roles[0].arn)
    return None
