"""The head's agent."""

import getpass
import json
import os
import signal
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import pytest
import yaml

from pulumi_ray import remote
from pulumi_ray.remote.head import cluster_yaml, outdated
from pulumi_ray.remote.head.agent import Agent
from pulumi_ray.remote.shared import fleet, report
from pulumi_ray.remote.shared.bucket import AGENT
from pulumi_ray.remote.shared.errors import StepError
from tests.remote.head import CLUSTER, RENDERED, TOKEN, VALIDATE
from tests.support import DATA, changed, written_files


def test_a_first_boot_starts_ray_with_a_key_and_a_token_and_says_so(ready):
    assert ready.systemctl == ["start ray-node.service ray-autoscaler.service"]
    assert (ready.status["state"], ready.status["sha256"]) == ("ready", ready.sha256)
    for_ray = yaml.safe_load(ready.read("ray_bootstrap_config.yaml"))
    worker = yaml.safe_load(for_ray["available_node_types"]["cpu"]["node_config"]["UserData"])
    assert worker["ssh_authorized_keys"] == ["ssh-ed25519 AAAA"]
    assert "watchdog.sh 127.0.0.1 61379 1200" in worker["write_files"][1]["content"]
    assert ready.read(".ray/auth_token") == TOKEN
    assert (ready.host.ray_home / "auth_token").stat().st_mode & 0o777 == 0o600


def test_a_head_never_generates_a_token_of_its_own(head):
    head.host.client("ssm").delete_parameter(Name=RENDERED["metadata"]["token"]["parameter"])
    with pytest.raises(StepError):
        head.agent.set_up()
    assert "ParameterNotFound" in head.status["detail"]
    assert not head.systemctl


def test_a_failed_command_is_reported_and_setup_goes_on_from_it(head):
    commands = ["echo ran >>~/first", "echo no luck; test -e ~/fixed"]
    head.publish({"head_setup_commands": commands})
    with pytest.raises(StepError):
        head.agent.set_up()
    assert (head.status["state"], head.status["detail"]) == ("failed", "no luck\nexit status 1")
    assert not head.systemctl
    (head.host.home / "fixed").touch()
    head.agent.set_up()
    assert (head.status["state"], head.read("first")) == ("ready", "ran\n")


def test_a_command_may_leave_a_process_in_the_background(head):
    head.publish({"head_setup_commands": ["sleep 60 & echo $! >~/pid"]})
    head.agent.set_up()
    os.kill(int(head.read("pid")), signal.SIGKILL)  # it is still there
    assert head.status["state"] == "ready"


def test_the_report_lists_each_step(head):
    head.publish({"head_setup_commands": ["true\ntrue"]})
    head.agent.set_up()
    assert {"run true ...", "wait for the autoscaler health check"} < set(head.status["steps"])


def test_the_head_and_its_workers_are_spared_restarts_and_ageing(head):
    head.publish({"head_start_ray_commands": ["ray start --temp-dir=/tmp/own --head"]})
    head.agent.set_up()
    for_ray = yaml.safe_load(head.read("ray_bootstrap_config.yaml"))
    on_worker = written_files(for_ray["available_node_types"]["cpu"]["node_config"]["UserData"])
    for name in ("etc/tmpfiles.d/ray.conf", "etc/needrestart/conf.d/ray.conf"):
        assert head.read(name) == on_worker[f"/{name}"]
    assert head.read("etc/tmpfiles.d/ray.conf") == "x /tmp/own\n"


def alive(head, cluster=CLUSTER):
    """Whether each instance is outdated."""
    found = fleet.instances(head.host.client("ec2"), cluster)
    return {node["InstanceId"]: fleet.is_outdated(node) for node in found}


def test_only_a_first_boot_terminates_the_previous_heads_workers(head, launch):
    launch(CLUSTER)
    strangers = launch("another")
    head.agent.set_up()
    token, own = head.read(".ray/auth_token"), launch(CLUSTER)
    Agent(head.host).set_up()  # as after a reboot
    assert ([*alive(head)], alive(head, "another")) == ([own], {strangers: False})
    assert head.read(".ray/auth_token") == token


def test_an_edit_outdates_the_workers_that_cannot_stay(ready, launch):
    subnet = ready.host.client("ec2").describe_subnets()["Subnets"][0]["SubnetId"]
    kept, removed = (launch(CLUSTER, group=name, SubnetId=subnet) for name in ("cpu", "old"))
    ready.publish({"available_node_types.cpu.node_config.SubnetIds": [subnet]})
    ready.agent.apply_edits()
    assert alive(ready) == {kept: False, removed: True}


@pytest.mark.parametrize("is_edited", [False, True])
def test_an_upgrade_makes_workers_stale_only_with_an_edit(head, launch, is_edited):
    ec2 = head.host.client("ec2")
    subnet = ec2.describe_subnets()["Subnets"][0]["SubnetId"]
    group = {"SubnetIds": [subnet], "InstanceType": "c6i.large"}
    settings = {"available_node_types.cpu.node_config": group}
    head.publish(settings | {"metadata.worker_settings": None})  # as 0.2.0 wrote it
    head.agent.set_up()
    launch(CLUSTER, SubnetId=subnet, InstanceType="c6i.large")
    edit = {"available_node_types.cpu.worker_setup_commands": ["make"]} if is_edited else {}
    head.publish(settings | edit)
    head.agent.apply_edits()
    (worker,), config = fleet.instances(ec2, CLUSTER), cluster_yaml.installed(head.host)
    assert outdated.is_stale(worker, config) is is_edited
    assert outdated.is_stale(worker, changed(config, {"metadata.worker_settings.cpu": "later"}))


@pytest.mark.parametrize("agent", [None, "next"])
def test_a_reboot_with_no_agent_in_the_bucket_uses_the_yaml_that_suits_its_own(ready, agent):
    ready.s3.delete_object(Bucket=CLUSTER, Key=AGENT)
    ready.publish({"max_workers": 99} | ({"metadata.agent": agent} if agent else {}))
    Agent(ready.host).set_up()
    assert ready.systemctl[-1] == ready.systemctl[0]
    assert ("max_workers: 99" in ready.read("etc/ray/cluster.yaml")) is (agent is None)


def test_an_existing_head_gets_the_boot_script_that_can_do_without_the_bucket(head):
    folder = head.host.agent.parent
    (folder / "boot.sh").write_text("that of its user data")
    head.agent.set_up()
    for name in ("boot.env", "install.sh"):
        (folder / name).touch()
    python = head.host.home / "python3"
    python.write_text('#!/bin/sh\n[ "$1" != -c ] && cat "$1"\n')  # the download fails
    python.chmod(0o755)
    boot = ["bash", "-c", head.read("etc/ray/boot.sh").replace("/etc/ray", str(folder))]
    assert subprocess.run(boot, capture_output=True).stdout == b"this agent"
    head.host.agent.unlink()
    assert b"failed at step: fetch the agent" in subprocess.run(boot, capture_output=True).stdout


def test_the_end_of_a_shell_does_not_count_as_the_users_last_logout(ready):
    assert ready.read("loginctl.log") == f"enable-linger {getpass.getuser()}\n"


@pytest.mark.parametrize("lack", [{"f_bavail": 3}, {"f_favail": 0}], ids=["space", "inodes"])
def test_a_full_disk_is_the_heads_failure_until_it_has_room(ready, monkeypatch, lack):
    disk = {"f_frsize": 4096, "f_blocks": 2**25, "f_bavail": 2**18, "f_files": 999, "f_favail": 99}
    monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(**disk | lack))
    ready.agent.check_disks()
    ready.agent.report()  # Ray's processes still answer
    assert (ready.status["state"], ready.status["steps"][-1]) == ("failed", report.WRITE_TO_DISK)
    assert ready.status["detail"].startswith("The head's disk is full at /: ")
    monkeypatch.setattr(os, "statvfs", lambda _: SimpleNamespace(**disk))
    ready.agent.check_disks()
    assert ready.status["state"] == "ready"


def test_a_workers_full_disk_is_reported(ready):
    def node(name, percent, state="ALIVE"):
        raylet = {"instanceId": name, "nodeTypeName": "cpu", "state": state, "isHeadNode": False}
        return {"raylet": raylet, "disk": {"/": {"percent": percent}}}

    ready.ray.nodes = [node("i-full", 95), node("i-roomy", 94), node("i-gone", 100, "DEAD")]
    ready.agent.check_disks()
    (sentence,) = report.full_disks(ready.status)
    assert sentence.startswith("The disk of the worker i-full of group cpu is full")


def test_a_new_agent_takes_over_before_the_edit_is_touched(ready, monkeypatch):
    monkeypatch.setattr(os, "execv", lambda _, argv: sys.exit(argv[1]))
    ready.s3.put_object(Bucket=CLUSTER, Key=AGENT, Body=b"the next agent")
    ready.publish({"metadata.agent": "next"})
    with pytest.raises(SystemExit, match=AGENT):
        ready.agent.apply_edits()
    assert (ready.read(f"etc/ray/{AGENT}"), ready.systemctl[1:]) == ("the next agent", [])


@pytest.mark.parametrize("ray", ["active", "inactive"])
def test_a_rotated_token_waits_until_ray_starts_again(ready, ray):
    name = RENDERED["metadata"]["token"]["parameter"]
    ready.host.client("ssm").put_parameter(Name=name, Value="rotated", Overwrite=True)
    (ready.host.home / "ray-state").write_text(ray)
    Agent(ready.host).set_up()
    assert (ready.read(".ray/auth_token") == "rotated") is (ray == "inactive")


def test_a_reboot_in_the_midst_of_an_upgrade_meets_the_first_releases_file(head):
    new = ("checks", "agent", "worker_ports", "drain_seconds", "setup_timeout_minutes")
    probes = {"metadata.probes": {"startup_seconds": 0, "timeout_seconds": 1}}
    head.publish({f"metadata.{key}": None for key in new} | probes)
    head.agent.set_up()
    assert head.status["state"] == "ready"


def test_rounds_that_keep_failing_are_a_failure_until_one_works(ready):
    ready.end_round(error="KeyError: 'gone'")
    ready.agent.report()
    assert (ready.status["state"], ready.status["detail"]) == ("failed", "KeyError: 'gone'")
    groups = {"cpu": {"min": 1, "running": 1, "step": "", "failure": None}}
    ready.end_round(groups=groups)
    ready.agent.report()
    assert (ready.status["state"], ready.status["groups"]) == ("ready", groups)


@pytest.mark.parametrize("outcome", [{"error": "KeyError"}, {"ended": 1}, {"worked": False}])
def test_an_autoscaler_that_answers_and_does_no_work_is_restarted(ready, outcome):
    ready.end_round(**outcome)
    ready.agent.check_health()
    with pytest.raises(StepError):  # since it stays so
        ready.agent.check_health()
    assert ready.systemctl[1:] == ["restart ray-autoscaler.service"]


def test_an_edit_restarts_the_autoscaler_alone_and_once(ready):
    ready.publish({"max_workers": 99})
    ready.agent.apply_edits()
    ready.agent.apply_edits()
    assert ready.systemctl[1:] == ["stop ray-autoscaler.service", "start ray-autoscaler.service"]
    assert "max_workers: 99" in ready.read("ray_bootstrap_config.yaml")
    assert (ready.status["state"], ready.status["sha256"]) == ("ready", ready.sha256)


@pytest.mark.parametrize(
    ("changes", "checksum"),
    [({"metadata.boot_settings": "the next head's"}, None), ({}, "wrong")],
    ids=["successor", "checksum"],
)
def test_a_yaml_that_is_not_this_heads_is_left_alone(ready, changes, checksum):
    ready.publish({"max_workers": 99, **changes}, checksum)
    ready.agent.apply_edits()
    assert ready.systemctl[1:] == []
    assert "max_workers: 99" not in ready.read("etc/ray/cluster.yaml")


def test_an_edit_that_ray_refuses_is_reported_and_not_applied(ready, monkeypatch):
    monkeypatch.setattr(cluster_yaml, "validate", VALIDATE)
    ready.publish({"no_such_key": 1})
    with pytest.raises(StepError):
        ready.agent.apply_edits()
    ready.agent.apply_edits()
    ready.agent.report()  # the old settings still work
    assert (ready.status["state"], ready.systemctl[1:]) == ("failed", [])
    assert "no_such_key" in ready.status["detail"]
    assert "no_such_key" not in ready.read("ray_bootstrap_config.yaml")


def test_a_reboot_with_the_bucket_out_of_reach_uses_the_last_yaml(ready):
    ready.s3.delete_object(Bucket=CLUSTER, Key="cluster.yaml")
    Agent(ready.host).set_up()
    assert ready.systemctl[-1] == ready.systemctl[0]


@pytest.mark.parametrize(
    ("path", "unit"), [("/api/gcs_healthz", "ray-node"), ("/metrics", "ray-autoscaler")]
)
def test_what_hangs_is_restarted_at_the_threshold(ready, path, unit):
    for status in (503, 200, 503):
        ready.ray.statuses[path] = status
        ready.agent.check_health()
    assert ready.systemctl[1:] == []
    with pytest.raises(StepError):  # since it stays down
        ready.agent.check_health()
    assert ready.systemctl[1:] == [f"restart {unit}.service"]
    assert ready.status["detail"] == f"{unit}.service does not come up:\nthe end of its log\n"


def test_metrics_that_want_the_token_are_alive(ready):
    ready.ray.statuses["/metrics"] = 401
    for _ in range(3):
        ready.agent.check_health()
    assert ready.systemctl[1:] == []


def test_a_head_that_the_first_release_booted_can_run_the_archive(tmp_path):
    """At each boot it fetches the agent and runs it, by the scripts in its first user data."""
    state = json.loads((DATA / "state/0.1.0/state.json").read_text())
    head = next(resource for resource in state if resource["type"] == "aws:ec2/instance:Instance")
    files = written_files(head["inputs"]["userData"])
    assert f'"$BOOT_BUCKET" {AGENT} /etc/ray/{AGENT}' in files["/etc/ray/boot.sh"]
    assert f'exec python3 /etc/ray/{AGENT} "$@"' in files["/etc/ray/boot.sh"]

    with zipfile.ZipFile(tmp_path / AGENT, "w") as archive:
        for name, text in remote.agent_archive().items():
            archive.writestr(name, text)
    start = "echo $RAY_CLOUD_INSTANCE_ID $RAY_NODE_TYPE_NAME"
    config = yaml.safe_dump(RENDERED | {"head_start_ray_commands": [start]})
    # Only the two files that lie outside the home folder are made up.
    runner = f"""
import pathlib, runpy, sys
pathlib.Path.read_text = lambda self: "i-1\\n"
pathlib.Path.read_bytes = lambda self: {config!r}.encode()
sys.argv, sys.modules["pulumi_ray"] = ["{AGENT}", "node"], None
runpy.run_path("{AGENT}", run_name="__main__")
"""
    command = ["bash", "-c", files["/etc/ray/boot.env"] + '"$0" -c "$1"', sys.executable, runner]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "i-1 head\n"
