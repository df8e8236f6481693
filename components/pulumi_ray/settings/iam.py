"""A stack's IAM roles, and what a cluster's code may do in AWS, on EC2 and on EKS."""

from collections.abc import Iterator
from typing import Annotated

from pulumi_ray.core.placeholders import DeferredText
from pulumi_ray.core.problems import Problem
from pulumi_ray.core.rules import rule, warning
from pulumi_ray.settings.base import Spec
from pulumi_ray.settings.types import INPUT, INPUT_LIST, matches_pattern

PolicyArn = Annotated[
    str,
    matches_pattern(
        r"arn:[\w-]+:iam::\w+:policy/\S+",
        "the ARN of an IAM policy",
        "Write it like arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess.",
    ),
    INPUT,
]
S3Place = Annotated[
    str,
    matches_pattern(
        r"s3://[a-z0-9][a-z0-9.-]{1,61}[a-z0-9](/[^/*?$\x00-\x1f]+)*/?",
        "a bucket or a folder in S3",
        "Write it like s3://example-data/train, with no *, ? or $. It covers everything below it.",
    ),
    INPUT,
]


class Roles(Spec):
    """Settings for every IAM role that is created."""

    permissions_boundary: PolicyArn | None = None
    """A managed policy that limits each role, whatever other policies the role is given."""


class WorkloadIam(Spec):
    """What the pods of a workload on EKS may do in AWS."""

    policy_arns: list[PolicyArn] = []
    """Policies for the head and the workers."""
    s3_read: Annotated[list[S3Place], INPUT_LIST] = []
    """Buckets and folders in S3 that every Ray node may list and read."""
    s3_write: Annotated[list[S3Place], INPUT_LIST] = []
    """Buckets and folders in S3 that every Ray node may list, read, write and delete in."""

    def problems(self) -> Iterator[Problem]:
        return _bucket_unlisted(self)


@rule("s3-bucket-unlisted")
def _bucket_unlisted(iam: WorkloadIam) -> Iterator[Problem]:
    """Ray's libraries check that a bucket exists before they write to a folder in it."""
    folders = [folder for folder in iam.s3_write if not isinstance(folder, DeferredText)]
    for folder in folders:
        bucket = "/".join(folder.split("/")[:3])
        if not {bucket, f"{bucket}/"} & {*iam.s3_read, *folders}:
            yield warning(
                ("s3_write",),
                f"s3_write names only a part of {bucket}. Ray Train, Tune and write_parquet ask "
                "whether the bucket exists before they write, and would be denied.",
                f"If you use them, name {bucket} here or under s3_read.",
            )
