"""The oldest Ray on EC2, through each fault that a head must survive."""

import hashlib

import pytest
import yaml

from sandbox.processes import wait_until
from sandbox.stack import PulumiError
from tests.e2e.booted import (
    AUTOSCALER,
    GCS,
    TRAIN,
    Deployment,
    assert_runs_work,
    user_data,
)
from tests.e2e.conftest import sandbox_or_skip
from tests.support import written_files

pytestmark = [pytest.mark.boots, pytest.mark.slow, pytest.mark.soak]


@pytest.fixture(scope="module")
def old():
    """This version of Ray is installed at boot."""
    with sandbox_or_skip(kubernetes=False, boot=True) as sandbox:
        changes = {"ray_version": "2.51.1", "auth": "none", f"{TRAIN}.orphan_timeout_minutes": 1}
        yield Deployment(sandbox, "old").up(changes)


def test_a_worker_runs_a_task_and_a_job_succeeds(old):
    assert_runs_work(old)


@pytest.mark.parametrize("signal", ["KILL", "STOP"])
def test_a_dead_or_hung_autoscaler_comes_back_and_launches(old, signal):
    autoscaler, gcs = old.pid(AUTOSCALER), old.pid(GCS)
    old.run(f"kill -{signal} {autoscaler}")
    wait_until(lambda: old.pid(AUTOSCALER) not in ("", autoscaler), "a new autoscaler", 120)
    lost = [node["InstanceId"] for node in old.instances("worker")]
    if signal == "STOP":
        assert old.task()
    else:
        old.sandbox.aws("ec2").terminate_instances(InstanceIds=lost)
        assert old.task()["InstanceId"] not in lost
    assert old.pid(GCS) == gcs


def test_the_cluster_recovers_when_gcs_is_killed(old):
    gcs = old.pid(GCS)
    old.run(f"kill -KILL {gcs}")
    wait_until(lambda: old.pid(GCS) not in ("", gcs), "a new GCS", 120)
    assert old.task()


def test_a_rebooted_head_comes_up_with_the_current_settings(old):
    since = old.run("cat /proc/1/stat | cut -d' ' -f22")
    old.sandbox.hosts.reboot(old.head)
    assert old.task()
    assert old.run("cat /proc/1/stat | cut -d' ' -f22") != since
    live = old.sandbox.aws("s3").get_object(Bucket=old.name, Key="cluster.yaml")["Body"].read()
    assert old.run("cat /etc/ray/cluster.yaml") == live.decode().strip()


@pytest.mark.step
def test_a_new_head_gets_a_large_yaml_the_same_address_and_new_workers(old):
    head, address = old.head, old.outputs["dashboard_url"]
    workers = {node["InstanceId"] for node in old.instances("worker")}
    old.up({"ports.gcs": 61380, f"{TRAIN}.env.LARGE": "x" * 20_000})
    assert old.head != head
    assert old.outputs["dashboard_url"] == address
    assert old.task()["InstanceId"] not in workers
    assert not workers & {node["InstanceId"] for node in old.instances()}

    files = written_files(user_data(old, old.head))
    text = old.run("cat /etc/ray/cluster.yaml") + "\n"
    assert "/etc/ray/cluster.yaml" not in files
    assert hashlib.sha256(text.encode()).hexdigest() in files["/etc/ray/boot.env"]
    assert yaml.safe_load(text)["metadata"]["gcs_port"] == 61380


@pytest.mark.step
def test_without_the_gcs_rule_a_worker_cannot_join_and_terminates_itself(old):
    ec2, group = old.sandbox.aws("ec2"), old.outputs["head_security_group_id"]
    rules = ec2.describe_security_group_rules(Filters=[{"Name": "group-id", "Values": [group]}])
    (rule,) = [
        r for r in rules["SecurityGroupRules"] if r["FromPort"] == old.settings["ports"]["gcs"]
    ]
    ec2.revoke_security_group_ingress(
        GroupId=group, SecurityGroupRuleIds=[rule["SecurityGroupRuleId"]]
    )
    (inside,) = old.instances("worker")
    ec2.terminate_instances(InstanceIds=[inside["InstanceId"]])

    wait_until(lambda: old.instances("worker"), "a new worker", 120)
    assert old.try_task(timeout=30) is None
    # From here on only the worker can end itself.
    head, last = old.head, old.instances("worker")[-1]["InstanceId"]
    ec2.terminate_instances(InstanceIds=[head])
    wait_until(lambda: not old.instances("worker"), "the worker to end itself", 150)
    ended = [call for call in old.sandbox.calls(head) if call.action == "ec2:TerminateInstances"]
    assert last not in str(ended)


@pytest.mark.step
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"ray_version": "2.99.0"}, "failed at the step: install Ray"),
        (
            {"ray_version": "2.61.0", f"{TRAIN}.setup_commands": ["echo no luck; exit 3"]},
            "exit status 3",
        ),
    ],
    ids=["install", "setup"],
)
def test_up_fails_with_the_boot_step_that_went_wrong(old, changes, words):
    with pytest.raises(PulumiError, match=words):
        old.up(changes)
