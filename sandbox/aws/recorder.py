"""Records each signed request in moto's process, whether or not it then succeeds."""

import json
import re
from pathlib import Path
from typing import Any

from moto.core.responses import BaseResponse
from moto.iam.models import iam_backends
from moto.s3.responses import S3Response

from sandbox.aws import calls
from sandbox.aws.mending import mends

_CREDENTIAL = re.compile(r"Credential=([^/]+)/\d+/([^/]+)/([^/]+)/")
# Operations that IAM knows by another name.
_RENAMED = {
    "lambda:Invoke": "lambda:InvokeFunction",
    "s3:CompleteMultipartUpload": "s3:PutObject",
    "s3:CreateMultipartUpload": "s3:PutObject",
    "s3:HeadBucket": "s3:ListBucket",
    "s3:HeadObject": "s3:GetObject",
    "s3:ListObjects": "s3:ListBucket",
    "s3:ListObjectsV2": "s3:ListBucket",
    "s3:UploadPart": "s3:PutObject",
}


def install(folder: Path) -> None:
    @mends(BaseResponse, "call_action")
    def _record_call(original: Any, self: Any) -> Any:
        _record(folder, self, _params(self))
        return original(self)

    @mends(S3Response, "_bucket_response")
    def _record_bucket_call(original: Any, self: Any, *args: Any) -> Any:
        _record(folder, self, {"Bucket": self.bucket_name})
        return original(self, *args)

    @mends(S3Response, "_key_response")
    def _record_object_call(original: Any, self: Any, *args: Any) -> Any:
        _record(folder, self, {"Bucket": self.bucket_name, "Key": self.parse_key_name()})
        return original(self, *args)


def _params(response: Any) -> dict[str, Any]:
    if response.automated_parameter_parsing:
        return dict(response.params)
    if "x-amz-json" in response.headers.get("Content-Type", ""):
        return dict(json.loads(response.body or "{}"))
    return {}


def _record(folder: Path, response: Any, params: dict[str, Any]) -> None:
    if not (signed := _CREDENTIAL.search(response.headers.get("Authorization", ""))):
        return
    access_key, region, service = signed.groups()
    action = f"{service}:{response._get_action()}"
    if action == "ssm:PutParameter":
        params.pop("Value", None)  # a failing test prints its calls
    call = calls.Call(
        action=_RENAMED.get(action, action),
        params=params,
        resource_tags=_resource_tags(response, params) if service == "ec2" else {},
        passed_role=_passed_role(response, params) if action == "ec2:RunInstances" else None,
        region=region,
        account=response.current_account,
    )
    calls.append(folder, access_key, call)


def _resource_tags(response: Any, params: dict[str, Any]) -> dict[str, dict[str, str]]:
    ids = [*params.get("InstanceIds", []), *params.get("Resources", []), params.get("InstanceId")]
    return {each: dict(response.ec2_backend.tags.get(each, {})) for each in ids if each}


def _passed_role(response: Any, params: dict[str, Any]) -> str | None:
    wanted = params.get("IamInstanceProfile", {}).values()
    iam = iam_backends[response.current_account][response.partition]
    for profile in iam.get_instance_profiles():
        if profile.roles and (profile.name in wanted or profile.arn in wanted):
            return str(profile.roles[0].arn)
    return None
