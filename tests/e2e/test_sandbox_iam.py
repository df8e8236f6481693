"""How calls are put to the IAM evaluator."""

import pytest

from sandbox.iam import Call, InvalidPolicyError, UnsupportedError, denials, launch, tag, terminate

EC2 = "arn:aws:ec2:eu-west-1:123456789012"
FUNCTION = "arn:aws:lambda:eu-west-1:123456789012:function:f"
ROLE = "arn:aws:iam::123456789012:role/r"
TAGS = [{"Key": "team", "Value": "ml"}]


def policy(**changes):
    statement = {"Effect": "Allow", "Action": "*", "Resource": "*"} | changes
    return {"Version": "2012-10-17", "Statement": [statement]}


@pytest.mark.parametrize(
    ("call", "needs"),
    [
        (Call("lambda:Invoke", {"FunctionName": "f"}), [f"lambda:InvokeFunction on {FUNCTION}"]),
        (
            Call("lambda:InvokeFunction", {"FunctionName": FUNCTION}),
            [f"lambda:InvokeFunction on {FUNCTION}"],
        ),
        (
            Call("lambda:CreateFunction", {"FunctionName": "f", "Role": ROLE, "Tags": {"a": "b"}}),
            [
                f"lambda:CreateFunction on {FUNCTION}",
                f"lambda:TagResource on {FUNCTION}",
                f"iam:PassRole on {ROLE}",
            ],
        ),
        (Call("s3:HeadObject", {"Bucket": "b", "Key": "k"}), ["s3:GetObject on arn:aws:s3:::b/k"]),
        (
            Call("s3:DeleteObject", {"Bucket": "b", "Key": "k"}),
            ["s3:DeleteObject on arn:aws:s3:::b/k"],
        ),
        (
            Call(
                "s3:DeleteObjects",
                {"Bucket": "b", "Delete": {"Objects": [{"Key": "k", "VersionId": "null"}]}},
            ),
            ["s3:DeleteObjectVersion on arn:aws:s3:::b/k"],
        ),
        (tag("i-1", {}, {"a": "b"}), [f"ec2:CreateTags on {EC2}:instance/i-1"]),
        (
            Call("ec2:CreateVpc", {"TagSpecifications": [{"ResourceType": "vpc", "Tags": TAGS}]}),
            ["ec2:CreateVpc on *", f"ec2:CreateTags on {EC2}:vpc/*"],
        ),
        (Call("sts:GetCallerIdentity"), []),
    ],
    ids=lambda value: getattr(value, "action", ""),
)
def test_a_call_needs_these_permissions(call, needs):
    assert denials([], call) == needs
    assert denials([policy()], call) == []


def test_a_deny_wins():
    assert denials([policy(), policy(Effect="Deny", Action="ec2:Term*")], terminate("i-1", {}))


def test_a_right_to_one_instance_is_no_right_to_a_new_one():
    allowed = [policy(Resource=f"{EC2}:instance/i-1")]
    denied = denials(allowed, launch({"ImageId": "ami-1"}, None))
    assert f"ec2:RunInstances on {EC2}:instance/*" in denied


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"Action": "ec2:TerminateInstance"}, "no action ec2:TerminateInstance"),
        ({"Action": "ec3:*"}, "no action ec3:"),
        ({"Condition": {"StringEquals": {"aws:ResourceTags/a": "b"}}}, "no condition key"),
        ({"Effect": "Permit"}, "Effect"),
    ],
)
def test_a_misspelt_policy_is_refused_whatever_the_call(change, words):
    with pytest.raises(InvalidPolicyError, match=words):
        denials([policy(), policy(**change)], Call("ec2:DescribeInstances"))


@pytest.mark.parametrize(
    ("change", "action"),
    [
        ({"Resource": f"{EC2}:vpc/vpc-2"}, "ec2:DeleteVpc"),
        ({"Condition": {"StringEqualsIfExists": {"aws:ResourceTag/a": "b"}}}, "ec2:DeleteVpc"),
        ({}, "ec2:DeleteEverything"),
    ],
)
def test_an_unsupported_call_is_refused_and_not_guessed(change, action):
    with pytest.raises(UnsupportedError):
        denials([policy(**change)], Call(action, {"VpcId": "vpc-1"}))
