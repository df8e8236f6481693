"""AWS calls, and the files in which moto's process keeps them."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

ACCOUNT = "123456789012"
# Operations that IAM knows by another name.
_IAM_NAMES = {
    "lambda:Invoke": "lambda:InvokeFunction",
    "s3:CompleteMultipartUpload": "s3:PutObject",
    "s3:CreateMultipartUpload": "s3:PutObject",
    "s3:DeleteObjects": "s3:DeleteObject",
    "s3:DeletePublicAccessBlock": "s3:PutBucketPublicAccessBlock",
    "s3:GetBucketAccelerateConfiguration": "s3:GetAccelerateConfiguration",
    "s3:GetBucketCors": "s3:GetBucketCORS",
    "s3:GetBucketEncryption": "s3:GetEncryptionConfiguration",
    "s3:GetBucketLifecycleConfiguration": "s3:GetLifecycleConfiguration",
    "s3:GetBucketReplication": "s3:GetReplicationConfiguration",
    "s3:GetObjectLockConfiguration": "s3:GetBucketObjectLockConfiguration",
    "s3:GetPublicAccessBlock": "s3:GetBucketPublicAccessBlock",
    "s3:HeadBucket": "s3:ListBucket",
    "s3:HeadObject": "s3:GetObject",
    "s3:ListObjects": "s3:ListBucket",
    "s3:ListObjectsV2": "s3:ListBucket",
    "s3:ListObjectVersions": "s3:ListBucketVersions",
    "s3:PutPublicAccessBlock": "s3:PutBucketPublicAccessBlock",
    "s3:UploadPart": "s3:PutObject",
}


@dataclass(frozen=True)
class Call:
    """A request, and what the account held just before it was served."""

    action: str  # as IAM names it, such as "s3:GetObject"
    params: dict[str, Any] = field(default_factory=dict)  # as boto3 names them
    resource_tags: dict[str, dict[str, str]] = field(default_factory=dict)  # by EC2 id
    passed_role: str | None = None  # the ARN of the role in a launch's instance profile
    region: str = "eu-west-1"
    account: str = ACCOUNT
    role_boundary: str | None = None  # the permissions boundary of the role that it names


def iam_name(operation: str) -> str:
    return _IAM_NAMES.get(operation, operation)


def append(folder: Path, access_key: str, call: Call) -> None:
    # In one write, so that lines stay whole.
    with _file(folder, access_key).open("ab", buffering=0) as file:
        file.write(json.dumps(asdict(call), default=str).encode() + b"\n")


def read(folder: Path, access_key: str) -> list[Call]:
    file = _file(folder, access_key)
    *lines, _unfinished = file.read_text().split("\n") if file.exists() else [""]
    return [Call(**json.loads(line)) for line in lines]


def _file(folder: Path, access_key: str) -> Path:
    return folder / f"{quote(access_key, safe='')}.jsonl"
