"""What a preview or an update makes of what is running in the account."""

import hashlib
import time

import pytest

import pulumi_ray
from pulumi_ray.runtime.reporting import RefusedError
from tests.mock_account import Account
from tests.mocks import Declared, declare

SETUP = {"step": "run make", "detail": "no rule", "lacks_capacity": False}
RULE = {
    "securityGroupId": "sg-1",
    "ipProtocol": "tcp",
    "fromPort": 22,
    "toPort": 22,
    "isEgress": False,
}


def deploy(preview=True, ignore_rules=(), earlier=None, **account):
    def program():
        settings = {"ray_version": "2.61.0", "network": {"zones": 2}}
        return pulumi_ray.Ec2RayCluster(
            "c", ignore_rules=list(ignore_rules), **settings
        ).head_instance_id

    declared = Declared(account=Account(**account), earlier=earlier)
    return declare(program, preview=preview, declared=declared)


def trouble(declared):
    return declared.one("Invocation", "c-ready").inputs["triggers"].get("trouble")


@pytest.fixture(scope="module")
def healthy():
    return deploy()


@pytest.fixture(scope="module")
def report(healthy):
    text = healthy.one("BucketObjectv2", "c-cluster-yaml").inputs["content"]
    about = {"instance": healthy.returned, "sha256": hashlib.sha256(text.encode()).hexdigest()}
    return about | {
        "state": "ready",
        "time": time.time() + 600,
        "steps": ["autoscale"],
        "groups": {},
    }


def test_a_running_head_is_no_trouble(healthy):
    assert (healthy.warnings, trouble(healthy)) == ([], None)


@pytest.mark.parametrize(
    ("state", "words"),
    [("stopped", "aws ec2 start-instances --region eu-west-1"), ("terminated", "up --refresh")],
)
def test_a_lost_head_is_told_and_makes_the_wait_run(state, words):
    declared = deploy(head_state=state)
    assert words in declared.warnings[0]
    assert trouble(declared) not in (None, trouble(deploy(head_state=state)))


def test_a_head_that_the_state_lacks_is_refused_with_the_command_that_ends_it(healthy):
    with pytest.raises(RefusedError, match=r"terminate-instances .*--instance-ids i-2 ") as refused:
        deploy(earlier=healthy, heads=[healthy.returned, "i-2"])
    assert healthy.returned not in str(refused.value)


@pytest.mark.parametrize(
    ("changes", "words", "waits_again"),
    [
        ({"state": "failed", "detail": "KeyError"}, "step: autoscale\nKeyError", True),
        ({"time": 0}, "has stopped reporting", True),
        (
            {"groups": {"cpu": {"min": 1, "running": 0, "failure": SETUP}}},
            "run make\nno rule",
            True,
        ),
        (
            {"groups": {"cpu": {"min": 0, "running": 0, "failure": SETUP}}},
            "run make\nno rule",
            False,
        ),
    ],
    ids=["head", "silent", "below min", "above min"],
)
def test_a_failure_shows_with_no_edit(report, changes, words, waits_again):
    declared = deploy(status=report | changes)
    (warning,) = declared.warnings
    assert words in warning
    assert bool(trouble(declared)) is waits_again


def test_a_failure_under_settings_that_this_update_replaces_does_not(report):
    declared = deploy(status=report | {"state": "failed", "sha256": "old"})
    assert (declared.warnings, trouble(declared)) == ([], None)


def test_only_ingress_that_is_not_ours_draws_a_warning():
    rules = {
        "sgr-1": RULE | {"cidrIpv4": "0.0.0.0/0"},
        "sgr-2": RULE | {"cidrIpv4": "0.0.0.0/0", "isEgress": True},
        "sgr-3": RULE | {"description": "Ray dashboard on head from 10.0.0.0/8"},
    }
    (warning,) = deploy(rules=rules).warnings
    assert "sg-1 allows tcp 22 from 0.0.0.0/0" in warning
    assert warning.endswith("--group-id sg-1 --security-group-rule-ids sgr-1")


def test_each_subnet_is_emptied_before_it_is_replaced(healthy):
    for position in range(2):
        guard = healthy.one("Invocation", f"c-subnet.{position}")
        subnet = healthy.one("Subnet", f"c-private-{position}")
        assert guard.options["propertyDependencies"]["triggers"]["urns"] == [subnet.urn]
        assert guard.inputs["lifecycleScope"] == "CRUD"


def test_each_warning_about_the_running_cluster_can_be_switched_off(report):
    failing = report | {"groups": {"cpu": {"min": 0, "running": 0, "failure": SETUP}}}
    for rule, account in {
        "cluster-unhealthy": {"head_state": "stopped"},
        "workers-failing": {"status": failing},
        "foreign-ingress": {"rules": {"sgr-1": RULE | {"cidrIpv4": "0.0.0.0/0"}}},
    }.items():
        (warning,) = deploy(**account).warnings
        assert f"[{rule}]" in warning
        assert deploy(ignore_rules=[rule], **account).warnings == []
