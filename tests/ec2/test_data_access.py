"""What `iam.s3_read` and `iam.s3_write` let a node do, evaluated as AWS would."""

import json

import pytest

from pulumi_ray.aws.policies import s3_policy
from sandbox.iam import Call, denials
from tests.support import example, problems

ROLE = "arn:aws:iam::123456789012:role/workers"
READ = ["s3://data/train/", "s3://data/labels.csv", "s3://public"]
WRITE = ["s3://runs", "s3://data/out"]
IAM = "ec2.clusters.train.iam"


@pytest.mark.e2e  # the evaluator is downloaded
@pytest.mark.parametrize(
    ("operation", "place", "is_allowed"),
    [
        ("GetObject", "data/train/a/b.parquet", True),
        ("HeadObject", "data/train", True),
        ("GetObject", "data/labels.csv", True),
        ("GetObject", "data/out/a", True),
        ("GetObject", "public/a", True),
        ("GetObject", "data/train2/a", False),
        ("GetObject", "data/labels.csv.old", False),
        ("GetObject", "public2/a", False),
        ("ListObjectsV2", "data/train/", True),
        ("ListObjectsV2", "data/train/a/", True),
        ("ListObjectsV2", "runs/", True),
        ("ListObjectsV2", "data/train2/", False),
        ("ListObjectsV2", "data/", False),
        ("PutObject", "runs/a", True),
        ("PutObject", "data/out/a", True),
        ("DeleteObject", "data/out/a", True),
        ("AbortMultipartUpload", "data/out/a", True),
        ("PutObject", "data/outer/a", False),
        ("PutObject", "data/train/a", False),
        ("DeleteObject", "public/a", False),
        ("PutObjectAcl", "runs/a", False),
        ("DeleteBucket", "runs", False),
    ],
)
def test_a_node_has_its_places_and_no_neighbour(operation, place, is_allowed):
    bucket, slash, key = place.partition("/")
    where = {"Prefix" if operation == "ListObjectsV2" else "Key": key} if slash else {}
    call = Call(f"s3:{operation}", {"Bucket": bucket, **where})
    assert (not denials([json.loads(s3_policy(READ, WRITE, ROLE))], call)) == is_allowed


def test_order_repeats_and_places_within_others_change_nothing():
    more = ["s3://public/a", "s3://data/train", *reversed(READ)]
    assert s3_policy(more, WRITE, ROLE) == s3_policy(READ, WRITE, ROLE)


def test_the_policy_is_in_the_roles_partition():
    assert '"arn:aws-cn:s3:::runs/*"' in s3_policy([], WRITE, ROLE.replace("aws", "aws-cn"))


@pytest.mark.parametrize(
    "place", ["data/train", "s3://data/*", "s3://data/${aws:userid}", "s3://*", "s3://data//a"]
)
def test_what_a_policy_would_take_for_a_pattern_is_refused(place):
    found = problems(example({IAM: {"s3_read": [place]}}))
    assert "Write it like s3://example-data/train" in found[f"{IAM}.s3_read[0]"]


@pytest.mark.parametrize(("count", "found"), [(30, []), (45, ["warning"]), (60, ["error"])])
def test_a_policy_must_fit_a_role(count, found):
    settings = example({IAM: {"s3_write": [f"s3://example-data/run-{n:03}" for n in range(count)]}})
    assert [each for each in ("warning", "error") if IAM in problems(settings, each)] == found
