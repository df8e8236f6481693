"""The holder of the manual's policies cannot become an administrator, alone or through a role."""

import json

import pytest

from pulumi_ray.aws.policies import document
from pulumi_ray.ec2.cluster import policies
from pulumi_ray.ec2.features.logs import write_statements
from pulumi_ray.ec2.network.component import flow_logs_policy
from sandbox.iam import Call, denials, launch
from tests.e2e.deployer import BOUNDARY, BOUNDARY_ARN, MANAGED, READ, WRITE
from tests.ec2.test_policies import EFA, rendered, worker
from tests.support import KNOWN

IAM = "arn:aws:iam::123456789012"
HEAD, WORKERS, LIFECYCLE = (f"ray-train-{n}-0123456" for n in ("head", "workers", "lifecycle"))
ADMINISTRATOR = {
    "Version": "2012-10-17",
    "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}],
}
GRANT = {"PolicyArn": f"{MANAGED}AdministratorAccess"}
TAGS = [{"ResourceType": "instance", "Tags": [{"Key": "ray-cluster-name", "Value": "ray-a"}]}]
LAUNCH = {"ImageId": "ami-1", "TagSpecifications": TAGS, "IamInstanceProfile": {"Name": HEAD}}
# `ray up` makes the second, with all rights in EC2 and S3.
OTHER_ROLES = ("admin", "ray-autoscaler-v1", "ray-deployer")
EDITS = ("PutRolePolicy", "AttachRolePolicy", "DeleteRolePolicy", "DetachRolePolicy")


def on_role(verb, role, boundary=None, **params):
    return Call(f"iam:{verb}", {"RoleName": role, **params}, role_boundary=boundary)


WAYS_UP = {
    "create a role with no boundary": on_role("CreateRole", HEAD),
    **{
        f"{verb} with the boundary {arn}": on_role(verb, HEAD, PermissionsBoundary=arn)
        for verb in ("CreateRole", "PutRolePermissionsBoundary")
        for arn in (GRANT["PolicyArn"], f"{BOUNDARY_ARN}-2")
    },
    "remove the boundary": on_role("DeleteRolePermissionsBoundary", HEAD, BOUNDARY_ARN),
    **{
        f"{verb} on the boundary": Call(f"iam:{verb}", {"PolicyArn": BOUNDARY_ARN})
        for verb in ("CreatePolicyVersion", "SetDefaultPolicyVersion", "DeletePolicy")
    },
    **{f"{verb} with no boundary": on_role(verb, HEAD, **GRANT) for verb in EDITS},
    "assume a role with no boundary": on_role("UpdateAssumeRolePolicy", HEAD),
    **{
        f"{verb} on a user": Call(f"iam:{verb}", {"UserName": HEAD})
        for verb in ("AttachUserPolicy", "PutUserPolicy", "CreateAccessKey", "CreateLoginProfile")
    },
    "join a group": Call("iam:AddUserToGroup", {"GroupName": "admins"}),
    "assume any role": Call("sts:AssumeRole"),
    "run a command on another instance": Call("ssm:SendCommand"),
    "edit another instance's user data": Call("ec2:ModifyInstanceAttribute", {"InstanceId": "i-1"}),
    "read a secret": Call("secretsmanager:GetSecretValue", {"SecretId": "admin-keys"}),
    "read a parameter": Call("ssm:GetParameter", {"Name": "/admin/keys"}),
    "edit a template": Call("s3:PutObject", {"Bucket": "templates", "Key": "admin.yaml"}),
    "edit another function": Call("lambda:UpdateFunctionCode", {"FunctionName": "ray-clean-up"}),
    "share the function": Call(
        "lambda:AddPermission", {"FunctionName": LIFECYCLE, "Principal": "*"}
    ),
    "schedule another function": Call(
        "events:PutTargets",
        {"Rule": LIFECYCLE, "Targets": [{"Arn": "arn:aws:lambda:eu-west-1:1:function:admin"}]},
    ),
}
for name in OTHER_ROLES:
    arn = f"{IAM}:role/{name}"
    WAYS_UP |= {
        f"edit {name}": on_role("PutRolePolicy", name),
        f"bound {name}": on_role(
            "PutRolePermissionsBoundary", name, PermissionsBoundary=BOUNDARY_ARN
        ),
        f"boot as {name}": launch(LAUNCH, arn),
        f"put {name} in a profile": on_role(
            "AddRoleToInstanceProfile", name, InstanceProfileName=HEAD
        ),
        **{
            f"{verb} as {name}": Call(f"lambda:{verb}", {"FunctionName": LIFECYCLE, "Role": arn})
            for verb in ("CreateFunction", "UpdateFunctionConfiguration")
        },
    }


def actions_of(policy):
    listed = (statement["Action"] for statement in policy["Statement"])
    return {action for one in listed for action in ([one] if isinstance(one, str) else one)}


@pytest.mark.parametrize("way", WAYS_UP)
def test_the_deployer_cannot_escalate(way):
    assert denials([READ, WRITE], WAYS_UP[way])


@pytest.mark.parametrize("way", WAYS_UP)
def test_a_role_with_every_right_cannot_escalate_past_the_boundary(way):
    assert not denials([ADMINISTRATOR], WAYS_UP[way])
    assert denials([ADMINISTRATOR], WAYS_UP[way], boundary=BOUNDARY)


def test_the_same_calls_pass_on_the_stacks_own_roles_within_the_boundary():
    calls = [
        on_role("CreateRole", HEAD, PermissionsBoundary=BOUNDARY_ARN),
        *(on_role(verb, HEAD, BOUNDARY_ARN, **GRANT) for verb in EDITS),
        launch(LAUNCH, f"{IAM}:role/{HEAD}"),
        Call(
            "lambda:CreateFunction", {"FunctionName": LIFECYCLE, "Role": f"{IAM}:role/{LIFECYCLE}"}
        ),
    ]
    assert [call for call in calls if denials([READ, WRITE], call)] == []


def test_no_action_is_a_pattern_that_would_hide_another_way():
    assert [a for policy in (READ, WRITE, BOUNDARY) for a in actions_of(policy) if "*" in a] == []


@pytest.mark.parametrize("group", [{}, {"spot": True}, EFA], ids=["plain", "spot", "efa"])
def test_the_boundary_lets_a_head_launch_its_workers(group):
    _, request = worker(group)
    assert denials([BOUNDARY], launch(request, f"{IAM}:role/{WORKERS}")) == []


def test_the_boundary_has_each_action_that_the_stack_gives_its_roles_for_itself():
    group = "arn:aws:logs:eu-west-1:123456789012:log-group:ray-train-logs-0123456"
    texts = [
        policies.lifecycle(KNOWN, f"{IAM}:role/{LIFECYCLE}"),
        policies.session_manager(),
        flow_logs_policy(group),
        document(*write_statements(group, "head")),
    ]
    granted = [*map(json.loads, texts), *rendered()[0]]
    granted += worker({"spot": True})[0] + worker({"capacity_reservation": "cr-01"})[0]
    assert {action for policy in granted for action in actions_of(policy)} == actions_of(BOUNDARY)
