"""The policy that gives a cluster's nodes the user's data in S3, and nothing beside it."""

from collections.abc import Iterator

from pulumi_ray.core.data import Json
from pulumi_ray.core.placeholders import accepts_placeholders
from pulumi_ray.ec2.cluster.policies import NOTHING_MORE, allow, document, partition_of

_READ = ["s3:GetObject"]
_WRITE = [
    "s3:PutObject",
    "s3:DeleteObject",
    "s3:AbortMultipartUpload",
    "s3:ListMultipartUploadParts",
]


@accepts_placeholders
def s3_policy(read: list[str], write: list[str], role_arn: str) -> str:
    arn = f"arn:{partition_of(role_arn)}:s3:::"
    readable, writable = _places([*read, *write]), _places(write)
    statements = [
        *_listing(readable, arn),
        *(
            allow(actions, [arn + each for place in places for each in _objects(place)])
            for actions, places in ((_READ, readable), (_WRITE, writable))
            if places
        ),
    ]
    return document(*statements or [NOTHING_MORE])


def _places(uris: list[str]) -> list[str]:
    """Each as `bucket` or `bucket/folder`, but for those that lie in another."""
    places = {each.removeprefix("s3://").removesuffix("/") for each in uris}
    folders = tuple(f"{each}/" for each in places)
    return sorted(each for each in places if not each.startswith(folders))


def _objects(place: str) -> list[str]:
    """The place may be one object, and clients ask for it as one before they list it."""
    return [place, f"{place}/*"] if "/" in place else [f"{place}/*"]


def _listing(places: list[str], arn: str) -> Iterator[Json]:
    folders: dict[str, list[str]] = {}
    for bucket, _, folder in (place.partition("/") for place in places):
        folders.setdefault(arn + bucket, []).extend([folder, f"{folder}/*"] if folder else [])
    if folders:
        yield allow(["s3:GetBucketLocation"], list(folders))
    if whole := [bucket for bucket, prefixes in folders.items() if not prefixes]:
        yield allow(["s3:ListBucket"], whole)
    for bucket, prefixes in folders.items():
        if prefixes:
            yield allow(["s3:ListBucket"], [bucket], StringLike={"s3:prefix": prefixes})
