"""Two EC2 clusters that really boot, with custom ports and the firewall on."""

import json
import shlex
import shutil
from unittest.mock import patch

import pytest

from sandbox import iam
from sandbox.aws import SOLD_OUT
from sandbox.cluster import BootedCluster
from sandbox.processes import wait_until
from tests.e2e.booted import COMMAND, GCS, GREETING, TRAIN, Deployment, assert_runs_work, user_data
from tests.support import CUSTOM_PORTS, ROOT

pytestmark = [pytest.mark.boots, pytest.mark.sandbox(kubernetes=False, boot=True)]


@pytest.fixture(scope="module")
def new(sandbox):
    """The image has this version of Ray."""
    return Deployment(sandbox, "new").up({"ray_version": "2.61.0"})


def test_a_green_up_has_shown_each_step_and_means_that_the_worker_has_joined(new):
    assert new.nodes() == 2
    for step in ("step: run printf", "step: start ray-node", "group cpu has 0 of 1 workers"):
        assert step in new.output
    assert new.run("test -e ~/.ray/venv || echo skipped") == "skipped"


def test_a_command_arrives_as_typed_and_has_its_effect_on_a_worker(new):
    assert COMMAND in new.run("cat /etc/ray/cluster.yaml")
    proof = new.sandbox.hosts.run(new.task()["InstanceId"], "cat ~/proof").stdout
    assert proof == f"ubuntu|t'ick|$RAY_HEAD_IP|{GREETING}|42!|"


def test_the_units_pass_systemds_own_verifier(new):
    assert new.run("sudo systemd-analyze verify /etc/systemd/system/ray-*.service 2>&1") == ""
    command = "sudo systemd-analyze verify /etc/systemd/system/*ray*.service 2>&1"
    assert new.sandbox.hosts.run(new.task()["InstanceId"], command).stdout == ""


def test_cleaning_up_tmp_keeps_rays_files(new):
    clean = (
        "touch /tmp/other /tmp/ray/own; echo 'd /tmp - - - 0' | sudo tee /etc/tmpfiles.d/tmp.conf; "
        "sudo systemd-tmpfiles --clean; ls /tmp/other /tmp/ray/own || true"
    )
    for node in new.instances():
        assert new.sandbox.hosts.run(node["InstanceId"], clean).stdout.endswith("0\n/tmp/ray/own\n")


def test_the_dashboard_is_open_to_ssm_and_allow_alone(new):
    address, port = new.outputs["gcs_address"].split(":")[0], CUSTOM_PORTS["dashboard"]
    assert new.run(f": </dev/tcp/127.0.0.1/{port} && echo open") == "open"
    assert new.sandbox.hosts.reaches("10.8.0.7", address, port)
    assert not new.sandbox.hosts.reaches("10.9.0.7", address, port)
    assert not new.sandbox.hosts.reaches("10.8.0.7", address, CUSTOM_PORTS["gcs"])


def test_the_token_and_the_key_stay_secret(new):
    words = shlex.split(new.outputs["token_command"])
    response = new.sandbox.aws("ssm").get_parameter(
        Name=words[words.index("--name") + 1], WithDecryption=True
    )
    token = response["Parameter"]["Value"]
    assert token == new.run("cat ~/.ray/auth_token")
    key = new.run("cat ~/.ray/ssh_key").splitlines()[2]
    places = [json.dumps(new.stack.state()), new.run("sudo journalctl; cat /tmp/ray/*/logs/*.*")]
    places += [user_data(new, node["InstanceId"]) for node in new.instances()]
    assert not any(secret in place for place in places for secret in (token, key))
    assert "401" in new.run(
        "python3 -c 'import requests, sys; print(requests.get(sys.argv[1]))' "
        f"{new.outputs['dashboard_url']}/api/jobs/"
    )


@pytest.mark.step
def test_scaling_up_falls_back_and_leaves_the_head_and_a_running_job_alone(new):
    head, worker, gcs = new.head, new.task()["InstanceId"], new.pid(GCS)
    job = "until [ -e /tmp/go ]; do sleep 1; done"
    new.run(
        f"ray job submit --no-wait --submission-id long --entrypoint-num-cpus 1 -- bash -c '{job}'"
    )
    wait_until(lambda: "RUNNING" in new.run("ray job status long"), "the job to start")

    subnets = new.settings["network"]["existing"]["subnet_ids"]
    sold_out = [{"Key": SOLD_OUT, "Value": "c6i.large"}]
    new.sandbox.aws("ec2").create_tags(Resources=subnets, Tags=sold_out)
    changes = {"min": 2, "max": 2, "fallback": {"instance_types": ["c5.large"]}}
    new.up({f"{TRAIN}.workers.cpu.{key}": value for key, value in changes.items()})
    assert new.nodes() == 3
    types = sorted(node["InstanceType"] for node in new.instances("worker"))
    assert types == ["c5.large", "c6i.large"]
    assert (new.head, new.pid(GCS)) == (head, gcs)
    assert "RUNNING" in new.run("ray job status long")
    new.sandbox.hosts.run(worker, "touch /tmp/go")
    wait_until(lambda: "succeeded" in new.run("ray job status long"), "the job to succeed")


@pytest.mark.step
def test_the_head_installs_a_new_agent_and_leaves_ray_running(new, tmp_path):
    shutil.copytree(ROOT / "components", tmp_path / "next")
    with (tmp_path / "next/pulumi_ray/remote/head/agent.py").open("a") as agent:
        agent.write("log('the next agent is here')\n")
    before = new.pid(GCS), new.workers()
    with patch.dict(new.stack.env, PYTHONPATH=str(tmp_path / "next")):
        new.up()
    assert "the next agent is here" in new.run("sudo journalctl -u ray-head")
    assert (new.pid(GCS), new.workers()) == before


def test_a_worker_runs_a_task_and_a_job_succeeds(new):
    assert_runs_work(new)


def test_the_heads_policy_allows_what_it_did_and_denies_another_clusters_instance(new):
    policies = iam.role_policies(new.sandbox.aws("iam"), new.outputs["head_role_arn"])
    calls = new.sandbox.calls(new.head)
    assert {"ec2:RunInstances", "ec2:CreateTags", "ssm:GetParameter"} <= {c.action for c in calls}
    assert [denial for call in calls for denial in iam.denials(policies, call)] == []

    (function,) = new.sandbox.aws("lambda").list_functions()["Functions"]
    its_policies = iam.role_policies(new.sandbox.aws("iam"), function["Role"])
    its_calls = new.sandbox.calls(function["FunctionName"])
    assert {denial for call in its_calls for denial in iam.denials(its_policies, call)} == set()

    (worker, *_) = new.instances("worker")
    tags = {tag["Key"]: tag["Value"] for tag in worker["Tags"]}
    assert iam.denials(policies, iam.terminate(worker["InstanceId"], tags)) == []
    strangers = tags | {"ray-cluster-name": "another"}
    assert iam.denials(policies, iam.terminate(worker["InstanceId"], strangers))


@pytest.mark.step
def test_destroy_terminates_this_clusters_instances_and_no_others(new):
    ec2 = new.sandbox.aws("ec2")
    new.run("sudo systemctl stop ray-head ray-autoscaler")  # or it would end a stopped worker
    stopped, _ = (node["InstanceId"] for node in new.instances("worker"))
    ec2.stop_instances(InstanceIds=[stopped])
    tags = [{"Key": "ray-cluster-name", "Value": "another"}, {"Key": "ray-node-type", "Value": "x"}]
    ec2.run_instances(
        ImageId=new.instances("head")[0]["ImageId"],
        MinCount=1,
        MaxCount=1,
        SubnetId=new.settings["network"]["existing"]["subnet_ids"][0],
        TagSpecifications=[{"ResourceType": "instance", "Tags": tags}],
    )
    new.stack.destroy()
    assert new.instances(states="pending running stopping stopped") == []
    names = [entry["Name"] for entry in new.sandbox.aws("ssm").describe_parameters()["Parameters"]]
    assert not any(new.name in name for name in names)
    assert len(BootedCluster(new.sandbox, "another").instances()) == 1
