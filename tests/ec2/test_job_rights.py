"""What a job can do to its own cluster, with all the policies that its node's role is given."""

import json

import pytest

import pulumi_ray
from pulumi_ray.ec2.cluster import policies
from sandbox.iam import Call, denials
from sandbox.iam.evaluator import allows
from sandbox.iam.requests import Request
from tests.mocks import ACCOUNT, declare

pytestmark = pytest.mark.e2e  # the evaluator is downloaded

TOKEN, FUNCTION = "/pulumi-ray/train/token", "train-lifecycle"
EVERYTHING = {
    "Version": "2012-10-17",
    "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}],
}
CHANGES = [
    *(Call(f"ssm:{verb}Parameter", {"Name": TOKEN}) for verb in ("Put", "Delete")),
    Call("lambda:InvokeFunction", {"FunctionName": FUNCTION}),  # whose `destroy` deletes the token
    Call("lambda:InvokeFunction", {"FunctionName": f"{FUNCTION}:$LATEST"}),
    Call("lambda:UpdateFunctionCode", {"FunctionName": FUNCTION}),
    Call("s3:PutBucketPolicy", {"Bucket": "train"}),
    *(
        Call(f"s3:{verb}Object", {"Bucket": "train", "Key": key})
        for verb in ("Put", "Delete")
        for key in ("agent.py", "cluster.yaml", "files/a.zip", "closed/subnet-1")
    ),
]


def cluster(**settings):
    workers = {"cpu": {"instance_type": "c6i.large", "max": 2}}
    return declare(
        lambda: (
            pulumi_ray.Ec2RayCluster("train", ray_version="2.61.0", workers=workers, **settings).urn
        )
    )


@pytest.fixture(scope="module")
def declared():
    return cluster()


def policies_of(declared, role):
    inline = (policy.inputs for policy in declared.all("RolePolicy"))
    return [json.loads(policy["policy"]) for policy in inline if policy["role"] == role]


def events(declared):
    return {call.name: json.loads(call.inputs["input"]) for call in declared.all("Invocation")}


@pytest.mark.parametrize("attached", [[], [EVERYTHING]], ids=["alone", "with a wide policy"])
@pytest.mark.parametrize("role", ["train-head", "train-workers"])
def test_no_node_can_replace_the_token_or_what_runs_the_cluster(declared, role, attached):
    rights = [*policies_of(declared, role), *attached]
    assert [call for call in CHANGES if not denials(rights, call)] == []


def test_an_existing_role_gains_no_such_right_and_loses_none_of_its_own():
    rights = policies_of(cluster(iam={"head_profile": "mine"}), "mine")
    assert [call for call in CHANGES if not denials(rights, call)] == []
    assert [call for call in CHANGES if denials([*rights, EVERYTHING], call)] == []


def test_a_token_of_your_own_cannot_be_replaced_either():
    declared = cluster(token_parameter="/ml/token")
    rights = [*policies_of(declared, "train-head"), EVERYTHING]
    assert denials(rights, Call("ssm:PutParameter", {"Name": "/ml/token"}))
    assert not any("generate_token" in event for event in events(declared).values())


def test_the_head_still_reads_all_of_it_and_reports(declared):
    calls = [
        Call("ssm:GetParameter", {"Name": TOKEN}),
        Call("s3:GetObject", {"Bucket": "train", "Key": "agent.py"}),
        Call("s3:PutObject", {"Bucket": "train", "Key": "status.json"}),
    ]
    assert [call for call in calls if denials(policies_of(declared, "train-head"), call)] == []


def test_the_lambda_generates_the_token_before_a_head_boots(declared):
    assert events(declared)["train-edit"]["generate_token"] == TOKEN
    agent = declared.one("BucketObjectv2", "train-agent")
    assert declared.one("Invocation", "train-edit").urn in agent.options["dependencies"]
    assert agent.urn in declared.one("Instance").options["dependencies"]


def test_the_head_may_launch_a_new_type_before_it_is_told_to(declared):
    agent = declared.one("BucketObjectv2", "train-agent")
    assert declared.one("RolePolicy", "train-autoscaler").urn in agent.options["dependencies"]


def test_the_bucket_refuses_plain_http_even_to_an_administrator(declared):
    attached = declared.one("BucketPolicy").inputs["policy"]
    assert attached == policies.tls_only(f"arn:aws:iam::{ACCOUNT}:bucket/train")  # the mocks' ARN
    bucket = json.loads(policies.tls_only("arn:aws:s3:::train"))
    for action, resource in ("s3:GetObject", "train/agent.py"), ("s3:ListBucket", "train"):
        for is_tls in (True, False):
            context = {"aws:SecureTransport": json.dumps(is_tls)}
            request = Request(action, f"arn:aws:s3:::{resource}", context)
            assert allows([EVERYTHING], ACCOUNT, request, bucket=bucket) is is_tls
