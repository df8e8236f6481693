"""A program's own transform, which the engine applies to every resource in the stack."""

import pytest

from tests.e2e.steps import types
from tests.support import config

pytestmark = [pytest.mark.slow, pytest.mark.sandbox(upstream=False)]

PROGRAM = """
import os, pulumi, pulumi_ray

def add_owner(args):
    if args.type_ == "aws:ec2/instance:Instance":
        args.props["tags"]["owner"] = "ml"
    if args.type_ == "kubernetes:ray.io/v1:RayCluster":
        args.props["metadata"]["labels"]["owner"] = "ml"
    if args.type_ == "aws:lambda/function:Function" and "CODE" in os.environ:
        args.props["code"] = pulumi.AssetArchive({"a.py": pulumi.StringAsset(os.environ["CODE"])})
    return pulumi.ResourceTransformResult(args.props, args.opts)

if "PLAIN" not in os.environ:
    pulumi.runtime.register_resource_transform(add_owner)
pulumi_ray.RayEnvironment.from_config()
"""
SETTINGS = {
    "ray_version": "2.61.0",
    "network": {"zones": 1, "nat": "none"},
    "ec2": {"clusters": {"train": {}}},
    "kubernetes": {"clusters": {"shared": {"namespace": "default"}}},
}


def test_a_transform_changes_the_head_and_a_ray_cluster_and_nothing_else(sandbox):
    stack = sandbox.stack("transformed", config(SETTINGS), PROGRAM)
    stack.run("up", "--yes")  # with its preview, in which values are unknown

    (reservation,) = sandbox.aws("ec2").describe_instances()["Reservations"]
    assert {"Key": "owner", "Value": "ml"} in reservation["Instances"][0]["Tags"]
    cluster = sandbox.kubernetes.get("ray.io/v1", "RayCluster", "shared", "default")
    assert cluster["metadata"]["labels"]["owner"] == "ml"
    assert stack.changes() == []

    stack.env["CODE"] = "# An edit inside an archive."
    assert types(stack.changes(), "update") == ["aws:lambda/function:Function"]

    stack.env["PLAIN"] = "true"
    changed = types(stack.changes(), "update")
    assert sorted(changed) == ["aws:ec2/instance:Instance", "kubernetes:ray.io/v1:RayCluster"]
