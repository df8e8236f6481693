"""The log group of an EC2 cluster, and the rights to it."""

import json

import pulumi
import pytest
import yaml

import pulumi_ray
from pulumi_ray.aws.policies import document
from pulumi_ray.ec2.features.logs import write_statements
from sandbox.iam import Call, denials
from tests.mocks import declare
from tests.support import example, problems

LOGS = "ec2.clusters.train.logs"


def deploy(**settings):
    def program():
        env = {"https_proxy": pulumi.Output.from_input("http://proxy:3128"), "OTHER": "a"}
        return pulumi_ray.Ec2RayCluster("c", ray_version="2.61.0", env=env, **settings).log_group

    return declare(program)


def test_the_group_is_kept_and_named_by_pulumi_and_replaces_no_head():
    without, declared = deploy(), deploy(logs={"retention_days": 7})
    assert (without.returned, without.all("LogGroup")) == (None, [])
    group = declared.one("LogGroup")
    assert (group.inputs["retentionInDays"], group.options["retainOnDelete"]) == (7, True)
    assert "name" not in group.inputs
    assert declared.one("Instance").inputs["tags"] == without.one("Instance").inputs["tags"]

    live = declared.one("BucketObjectv2", "c-cluster-yaml")
    settings = yaml.safe_load(live.inputs["content"])["metadata"]["logs"]
    assert settings["group"] == declared.returned == "c-logs"
    assert settings["proxy"] == {"https_proxy": "http://proxy:3128"}
    for role in ("head", "workers"):
        policy = declared.one("RolePolicy", f"c-{role}-logs")
        assert policy.inputs["role"] == f"c-{role}"
        assert policy.urn in live.options["dependencies"]


@pytest.mark.parametrize(("days", "fix"), [(10, "Use 7 or 14."), (4000, "Use 3653.")])
def test_a_retention_that_cloudwatch_lacks_is_refused_with_the_nearest(days, fix):
    assert fix in problems(example({LOGS: {"retention_days": days}}))[f"{LOGS}.retention_days"]


@pytest.mark.e2e  # the evaluator is downloaded
@pytest.mark.parametrize(
    ("operation", "group", "allowed"),
    [
        ("CreateLogStream", "ours", ["head", "workers"]),
        ("PutLogEvents", "ours", ["head", "workers"]),
        ("DescribeLogStreams", "ours", ["head"]),
        ("PutLogEvents", "ours-2", []),
        ("GetLogEvents", "ours", []),
        ("DeleteLogStream", "ours", []),
        ("PutRetentionPolicy", "ours", []),
    ],
)
def test_nodes_may_only_add_lines_and_only_to_their_group(operation, group, allowed):
    arn = "arn:aws:logs:eu-west-1:123456789012:log-group:ours"
    stream = {"logStreamName": "i-1_boot"} if operation.endswith(("Stream", "Events")) else {}
    call = Call(f"logs:{operation}", {"logGroupName": group, **stream})
    policies = {
        role: json.loads(document(*write_statements(arn, role))) for role in ("head", "workers")
    }
    assert [role for role, policy in policies.items() if not denials([policy], call)] == allowed
