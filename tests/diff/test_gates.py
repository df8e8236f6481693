"""`--fail-on replace,delete,access` stops a redeployment of Serve and a role that widens."""

import json

import pytest

from pulumi_ray.core.yaml_writer import to_yaml
from pulumi_ray.diff.causes import format_change
from tests.diff.previews import UNKNOWN, child, diff, step
from tests.diff.test_partial import pods, workload
from tests.support import changed

GATES = ["--fail-on", "replace,delete,access"]
ROLE, POLICY = "aws:iam/role:Role", "aws:iam/rolePolicy:RolePolicy"
ATTACHMENT = "aws:iam/rolePolicyAttachment:RolePolicyAttachment"
BOUNDED = {"permissionsBoundary": "arn:aws:iam::1:policy/limit"}


def llm(model="Qwen/Qwen2.5-7B-Instruct", **deployment):
    models = [{"model_loading_config": {"model_id": "qwen", "model_source": model}}]
    return {
        "name": "llm",
        "import_path": "ray.serve.llm:build_openai_app",
        "args": {"llm_configs": models},
        "deployments": [{"name": "d", **deployment}],
    }


def edit(old, new, **more):
    def spec(config):
        text = config if isinstance(config, str) else to_yaml({"applications": config})
        return {"rayClusterConfig": pods(), "serveConfigV2": text}

    return workload("update", "RayService", spec(old), spec(new), **more)


def test_the_swap_of_a_model_is_blocked_and_the_warnings_are_open():
    warning = {"severity": "warning", "message": "The model fits no worker."}
    swap = edit([llm()], [llm("Qwen/Qwen2.5-72B-Instruct")])
    result = diff(swap, flags=GATES, diagnostics=[warning])
    assert result.status == 1
    assert "**Blocked:** this would replace running Serve applications." in result.out
    assert "#### Disruption\n\n- **Redeployed:** the application `llm` of RayService" in result.out
    assert "model_source` (`Qwen/Qwen2.5-7B-Instruct` → `Qwen/Qwen2.5-72B-Instruct`)" in result.out
    assert "<details open><summary><code>Warnings" in result.out


@pytest.mark.parametrize(
    ("new", "label", "status"),
    [
        ([llm() | {"import_path": "b:app"}], "Redeployed", 1),
        ([llm() | {"runtime_env": {"pip": ["a"]}}], "Redeployed", 1),
        ([llm(ray_actor_options={"num_gpus": 8})], "Redeployed", 1),
        ([llm(placement_group_bundles=[{"GPU": 8}])], "Redeployed", 1),
        ([llm() | {"name": "renamed"}], "Removed", 1),
        (UNKNOWN, "Redeployed", 1),
        ([llm(user_config={"threshold": 1})], "Reconfigured", 0),
        ([llm(num_replicas=3)], None, 0),
        ([llm(autoscaling_config={"max_replicas": 9})], None, 0),
        ([llm() | {"name": "other"}, llm()], None, 0),
    ],
)
def test_what_an_edit_does_to_an_application(new, label, status):
    result = diff(edit([llm()], new), flags=GATES)
    labels = [line.split("**")[1] for line in result.out.splitlines() if line.startswith("- **")]
    assert (labels, result.status) == ([f"{label}:"] if label else [], status)


def test_a_secret_serve_config_blocks_only_if_it_changes():
    differing = {"spec.serveConfigV2": {"kind": "update"}}
    assert diff(edit("[secret]", "[secret]", detailedDiff=differing), flags=GATES).status == 1
    assert diff(edit("[secret]", "[secret]"), flags=GATES).status == 0


def policy(*statements):
    return {"policy": json.dumps({"Statement": statements})}


READ = {"Effect": "Allow", "Action": ["s3:GetObject"], "Resource": ["arn:aws:s3:::a/*"]}
DENY = {"Effect": "Deny", "Action": "s3:*", "Resource": "*"}


@pytest.mark.parametrize(
    ("component", "kind", "old", "new", "words"),
    [
        ("EksCluster", ROLE, BOUNDED, {}, "the permissions boundary `arn:aws:iam::1:policy/limit`"),
        ("RayNetwork", ROLE, BOUNDED, {"permissionsBoundary": "wide"}, "`wide` takes its place"),
        ("RayJob", ROLE, BOUNDED, {"permissionsBoundary": UNKNOWN}, "the permissions boundary"),
        ("RayJob", ROLE, {"assumeRolePolicy": "a"}, {"assumeRolePolicy": "b"}, "who may assume"),
        ("RayJob", POLICY, policy(READ), policy(READ | {"Action": "iam:*"}), "actions `iam:*`"),
        ("RayJob", POLICY, policy(READ), policy(READ | {"Resource": "*"}), "`s3:GetObject on *`"),
        ("RayJob", POLICY, policy(READ, DENY), policy(READ), "a `Deny`"),
        ("Ec2RayCluster", POLICY, None, {"policy": UNKNOWN}, "not known yet"),
        ("EksCluster", ATTACHMENT, None, {"policyArn": "admin"}, "the policy `admin`"),
    ],
)
def test_a_role_that_widens_is_blocked(component, kind, old, new, words):
    result = diff(child("update" if old else "create", component, kind, old, new), flags=GATES)
    assert (result.status, words in result.out) == (1, True)


def test_a_role_that_narrows_or_only_scales_passes():
    launch = READ | {"Action": ["ec2:RunInstances", "iam:PassRole"]}
    for kind, old, new in (
        (ROLE, {}, BOUNDED),
        (POLICY, policy(READ | {"Resource": "*"}), policy(READ, DENY)),
        (POLICY, policy(READ), policy(READ, launch)),
    ):
        assert diff(child("update", "Ec2RayCluster", kind, old, new), flags=GATES).status == 0


def test_another_repository_is_access_and_another_tag_is_not():
    def status(image):
        old = {"settings": {"container": {"image": f"{registry}/train:1"}}}
        new = changed(old, {"settings.container.image": f"{registry}/{image}"})
        return diff(step("update", "ray:index:Ec2RayCluster", "a", old, new), flags=GATES).status

    registry = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"
    assert (status("train:2"), status("payroll:1")) == (0, 1)


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        (f"{'a' * 99}:1.4", f"{'a' * 99}:1.5", f"`…{'a' * 17}:1.4` → `…{'a' * 17}:1.5`"),
        (["a" * 99], ["a" * 99, "b"], f'`…{"a" * 19}"]` → `…{"a" * 19}", "b"]`'),
        ("1", 1, '`"1"` → `1`'),
        ("a", "a ", '`"a"` → `"a "`'),
        (None, "a", "unset → `a`"),
    ],
    ids=range(5),
)
def test_a_cause_shows_where_old_and_new_differ(old, new, shown):
    assert format_change(old, new) == shown


@pytest.mark.parametrize("kind", ["RayCluster", "RayJob", "RayService"])
def test_a_workload_that_is_deleted_with_its_policy_opens_nothing(kind):
    result = diff(
        workload("delete", kind, {"suspend": False}),
        child("delete", kind, "kubernetes:networking.k8s.io/v1:NetworkPolicy", {"spec": {}}),
        step("delete", f"ray:index:{kind}", "a", {"settings": {"ray_version": "2.61.0"}}),
        flags=["--fail-on", "access"],
    )
    assert (result.status, "Opens" in result.out) == (0, False)
