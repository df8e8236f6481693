"""Builds IAM policy documents, and the ARNs in them."""

import json
from collections.abc import Iterator

from pulumi_ray.core.data import Json, drop_empty
from pulumi_ray.core.placeholders import accepts_placeholders, as_preview

_S3_READ = ["s3:GetObject"]
_S3_WRITE = [
    "s3:PutObject",
    "s3:DeleteObject",
    "s3:AbortMultipartUpload",
    "s3:ListMultipartUploadParts",
]


def allow(actions: list[str], resources: list[str], **conditions: Json) -> Json:
    """Returns an Allow statement. Each keyword is a condition's operator, such as StringEquals."""
    statement = {"Action": actions, "Resource": resources, "Condition": conditions}
    return {"Effect": "Allow", **drop_empty(statement)}


def document(*statements: Json) -> str:
    # IAM takes no policy without a statement, and an Output may turn out to need none.
    statements = statements or (allow(["sts:GetCallerIdentity"], ["*"]),)
    return json.dumps({"Version": "2012-10-17", "Statement": statements}, indent=1)


def policy_size(policy: str) -> int:
    """Returns the characters that count against IAM's limit, which leaves out white space."""
    return len("".join(as_preview(policy).split()))


def trust(service: str, tags_sessions: bool = False, **conditions: Json) -> str:
    """Returns the trust policy that lets an AWS service, such as ec2, assume a role."""
    statement = {
        "Effect": "Allow",
        "Action": ["sts:AssumeRole", "sts:TagSession"] if tags_sessions else "sts:AssumeRole",
        "Principal": {"Service": f"{service}.amazonaws.com"},
        "Condition": conditions,
    }
    return document(drop_empty(statement))


def partition_of(arn: str) -> str:
    return arn.removeprefix("arn:").partition(":")[0]


def arn_in_account(role_arn: str, service: str, region: str, resource: str) -> str:
    """Returns the ARN of a resource in the same account as the role."""
    account = role_arn.partition("::")[2].partition(":")[0]
    return f"arn:{partition_of(role_arn)}:{service}:{region}:{account}:{resource}"


@accepts_placeholders
def s3_policy(read: list[str], write: list[str], role_arn: str) -> str:
    return document(*s3_statements(read, write, role_arn))


def s3_statements(read: list[str], write: list[str], role_arn: str) -> Iterator[Json]:
    """Yields the statements that allow these s3:// buckets and folders, and no neighbour."""
    prefix = f"arn:{partition_of(role_arn)}:s3:::"
    readable, writable = _outermost([*read, *write]), _outermost(write)
    yield from _list_statements(readable, prefix)
    for actions, paths in ((_S3_READ, readable), (_S3_WRITE, writable)):
        if paths:
            yield allow(actions, [prefix + key for path in paths for key in _key_patterns(path)])


def _outermost(uris: list[str]) -> list[str]:
    """Returns each URI as `bucket` or `bucket/folder`, except those that lie inside another."""
    paths = {uri.removeprefix("s3://").removesuffix("/") for uri in uris}
    folders = tuple(f"{path}/" for path in paths)
    return sorted(path for path in paths if not path.startswith(folders))


def _key_patterns(path: str) -> list[str]:
    # The path may be one object, and clients ask for it as one before they list it.
    return [path, f"{path}/*"] if "/" in path else [f"{path}/*"]


def _list_statements(paths: list[str], prefix: str) -> Iterator[Json]:
    folders: dict[str, list[str]] = {}
    for path in paths:
        bucket, _, folder = path.partition("/")
        folders.setdefault(prefix + bucket, []).extend([folder, f"{folder}/*"] if folder else [])
    if folders:
        yield allow(["s3:GetBucketLocation"], list(folders))
    if whole_buckets := [bucket for bucket, patterns in folders.items() if not patterns]:
        yield allow(["s3:ListBucket"], whole_buckets)
    for bucket, patterns in folders.items():
        if patterns:
            yield allow(["s3:ListBucket"], [bucket], StringLike={"s3:prefix": patterns})
