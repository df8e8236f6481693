"""The manual's policies for whoever deploys, against the calls that the real provider makes."""

import json

import pytest

from sandbox.iam import Call, denials, launch, requests, tag, terminate
from tests.e2e.conftest import sandbox_or_skip
from tests.e2e.deployer import BOUNDARY, BOUNDARY_ARN, OWN_PROFILE, READ, WRITE, record_calls

IAM = "arn:aws:iam::123456789012"
OURS = {"ray-cluster-name": "ray-train-0123456"}
FUNCTION = {"FunctionName": "ray-train-lifecycle-0123456"}
# What a real account needs, though the sandbox never or only sometimes records it.
UNRECORDED = {
    "GetFunction needs it for a function with tags": [Call("lambda:ListTags", FUNCTION)],
    "a stack that was deployed without the boundary gets it": [
        Call(
            "iam:PutRolePermissionsBoundary",
            {"RoleName": "ray-train-head-0123456", "PermissionsBoundary": BOUNDARY_ARN},
        )
    ],
    "a preview checks what other settings name, as in tests/ec2/test_preflight.py": [
        Call(action)
        for action in (
            "ec2:DescribeCapacityReservations",
            "ec2:DescribeKeyPairs",
            "ec2:DescribeManagedPrefixLists",
            "ec2:DescribeSnapshots",
            "ecr:BatchGetImage",
            "ecr:DescribeImages",
            "ecr:DescribePullThroughCacheRules",
            "elasticfilesystem:DescribeMountTargets",
            "kms:DescribeKey",
            "secretsmanager:DescribeSecret",
        )
    ],
    "a new release may change the Lambda": [
        Call("lambda:UpdateFunctionCode", FUNCTION),
        Call("lambda:UpdateFunctionConfiguration", FUNCTION),
    ],
    "an edit to iam.head_profile, for which the provider would wait for ever on moto": [
        Call("ec2:DescribeIamInstanceProfileAssociations"),
        Call("ec2:ReplaceIamInstanceProfileAssociation", {"InstanceId": "i-1"}, {"i-1": OURS}),
    ],
    "removing the provider's last default tag, which the stand-in plugin leaves on an object": [
        Call("s3:DeleteObjectTagging", {"Bucket": OURS["ray-cluster-name"], "Key": "agent.py"})
    ],
    "the provider undoes an attachment that it has since read into the state": [
        Call("ec2:DetachNetworkInterface"),
        Call("ec2:DisassociateAddress"),
    ],
    "EC2 may ask for these on the caller's behalf, for a flow log": [
        Call("logs:CreateLogDelivery"),
        Call("logs:DeleteLogDelivery"),
    ],
}
# The look-up of an image passes it for an instance, and ignores the error.
ALWAYS_FAILS = "ec2:GetInstanceUefiData"


@pytest.fixture(scope="module")
def recorded():
    with sandbox_or_skip(kubernetes=False) as sandbox:
        return record_calls(sandbox)


def listed(value):
    return value if isinstance(value, list) else [value]


def with_own_profile(policy):
    """The edit that the manual asks for."""
    own = [f"{IAM}:{kind}/{OWN_PROFILE}" for kind in ("role", "instance-profile")]
    statements = [
        statement | {"Resource": listed(statement["Resource"]) + own}
        if "Roles" in statement["Sid"]
        else statement
        for statement in policy["Statement"]
    ]
    return policy | {"Statement": statements}


def assert_allowed(policies, calls, where):
    policies = [with_own_profile(policy) for policy in policies]
    calls = [call for call in calls if call.action != ALWAYS_FAILS]
    missing = sorted({denial for call in calls for denial in denials(policies, call)})
    assert not missing, "\n".join([f"Allow these in {where}:", *missing])


@pytest.mark.slow
def test_the_read_policy_is_enough_for_a_preview_and_a_refresh(recorded):
    assert "ec2:DescribeVpcs" in {call.action for call in recorded.reads}
    assert_allowed([READ], recorded.reads, "docs/policies/read.json")


@pytest.mark.slow
def test_both_policies_are_enough_for_up_an_edit_and_destroy(recorded):
    calls = recorded.calls + [call for calls in UNRECORDED.values() for call in calls]
    assert_allowed([READ, WRITE], calls, "docs/policies/write.json, or read.json if they only read")


@pytest.mark.slow
def test_the_boundary_is_enough_for_the_lambda(recorded):
    assert "ssm:PutParameter" in {call.action for call in recorded.lambda_calls}
    assert_allowed([BOUNDARY], recorded.lambda_calls, "docs/policies/boundary.json")


@pytest.mark.slow
def test_the_policies_allow_no_action_without_a_reason(recorded):
    needed = {
        request.action for call in recorded.reads + recorded.calls for request in requests(call)
    }
    explained = {call.action for calls in UNRECORDED.values() for call in calls}
    statements = READ["Statement"] + WRITE["Statement"]
    allowed = {action for statement in statements for action in listed(statement["Action"])}
    spare = sorted(allowed - needed - explained)
    assert not spare, f"Remove {spare} from docs/policies, or give the reason in UNRECORDED."


@pytest.mark.parametrize("policy", [READ, WRITE, BOUNDARY], ids=["read", "write", "boundary"])
def test_each_policy_fits_in_a_managed_policy(policy):
    assert len(json.dumps(policy, separators=(",", ":"))) <= 6144


def test_the_read_policy_changes_nothing():
    verbs = ("Describe", "Get", "BatchGet", "List")
    actions = [action for statement in READ["Statement"] for action in listed(statement["Action"])]
    assert [action for action in actions if not action.partition(":")[2].startswith(verbs)] == []


@pytest.mark.parametrize(
    "call",
    [
        terminate("i-1", {}),
        terminate("i-1", {"ray-cluster-name": "another"}),
        tag("i-1", {}, OURS),
        launch({"ImageId": "ami-1"}, None),
        Call("ec2:DescribeInstanceAttribute", {"InstanceId": "i-1"}),
        Call("iam:PutRolePolicy", {"RoleName": "admin"}),
        Call("lambda:CreateFunction", FUNCTION | {"Role": f"{IAM}:role/admin"}),
        Call("lambda:InvokeFunction", {"FunctionName": "billing"}),
        Call("s3:DeleteBucket", {"Bucket": "data"}),
        Call("s3:GetObject", {"Bucket": "ray-data", "Key": "train.csv"}),
        Call("ssm:GetParameter", {"Name": "/pulumi-ray/ray-train-0123456/token"}),
        Call("logs:DeleteLogGroup", {"logGroupName": "audit"}),
    ],
    ids=lambda call: call.action,
)
def test_the_policies_deny_access_to_other_resources(call):
    assert len(denials([READ, WRITE], call)) == 1
