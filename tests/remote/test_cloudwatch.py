"""How the head starts the CloudWatch agent, with a script in that agent's place."""

import json
import subprocess
from pathlib import PurePath

import pytest
import yaml

from pulumi_ray.remote.head import cloudwatch
from pulumi_ray.remote.shared.errors import StepError
from tests.remote.head import RENDERED
from tests.support import changed, written_files

LOGS = {"metadata.logs": {"group": "ours", "retention_days": 30, "proxy": {}}}
CONTROL = "cloudwatch/bin/amazon-cloudwatch-agent-ctl"


def program(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture(autouse=True)
def home(head, monkeypatch):
    home = head.host.home
    monkeypatch.setattr(cloudwatch, "HOME", str(home / "cloudwatch"))
    monkeypatch.setattr(cloudwatch, "LOG", str(home / "cloudwatch.log"))
    monkeypatch.setattr(cloudwatch, "APPENDED", str(home / "appended"))
    monkeypatch.setattr(cloudwatch, "WAIT_SECONDS", 0)
    program(home / CONTROL, 'echo "$@" >>~/control.log; touch ~/appended')
    program(home / "sleep", "")
    (home / "ray-state").write_text("active")  # of any unit
    program(home / "curl", 'echo "$https_proxy" "$@" >~/curl.log; echo "No route."; exit 7')
    head.host.client("logs").create_log_group(logGroupName="ours")
    return home


def arrives(head, instance="i-1"):
    head.host.client("logs").create_log_stream(logGroupName="ours", logStreamName=f"{instance}_a")


def test_an_edit_starts_it_once_and_another_stops_it(ready, home):
    arrives(ready)
    for changes in (LOGS, LOGS | {"max_workers": 9}):
        ready.publish(changes)
        ready.agent.apply_edits()
        assert (ready.status["state"], ready.status["sha256"]) == ("ready", ready.sha256)
    settings = ready.host.etc / cloudwatch.SETTINGS
    assert ready.read("control.log") == f"-a append-config -m ec2 -c file:{settings} -s\n"
    assert not ready.read("curl.log")

    ready.publish()
    ready.agent.apply_edits()
    assert not (home / "appended").exists()
    assert "disable --now journal-ray.service" in ready.systemctl


def test_workers_get_the_heads_files_and_run_its_command(head):
    arrives(head)
    head.publish(LOGS)
    head.agent.set_up()
    for_ray = yaml.safe_load(head.read("ray_bootstrap_config.yaml"))
    on_worker = written_files(for_ray["available_node_types"]["cpu"]["node_config"]["UserData"])
    for name in cloudwatch.files_in_etc(changed(RENDERED, LOGS)):
        assert on_worker[f"/etc/{name}"] == head.read(f"etc/{name}")
    subprocess.run(["bash", "-c", for_ray["initialization_commands"][-1]], check=True)
    assert head.read("control.log").count("append-config") == 2


def test_a_download_that_fails_fails_the_boot_before_any_setup(head, home):
    (home / CONTROL).unlink()
    proxy = "http://it's:$(id)%41@proxy"
    head.publish(
        LOGS
        | {"head_setup_commands": ["touch ~/ran"], "metadata.logs.proxy": {"HTTPS_PROXY": proxy}}
    )
    with pytest.raises(StepError):
        head.agent.set_up()
    assert head.status["steps"][-1] == "start the CloudWatch agent"
    assert "No route." in head.status["detail"]
    assert not (home / "ran").exists()
    assert head.read("curl.log").startswith(proxy)
    assert "amazonaws.com/amazoncloudwatch-agent-us-east-1/" in head.read("curl.log")
    assert head.read(f"etc/{cloudwatch.DROP_IN}").splitlines()[1:] == [
        f'Environment="https_proxy={proxy.replace("%", "%%")}"',
        'Environment="no_proxy=169.254.169.254,fd00:ec2::254"',
    ]


def test_an_agent_that_exits_at_once_fails_the_step_with_its_log(head, home):
    (home / "ray-state").unlink()
    program(home / "cloudwatch/logs/amazon-cloudwatch-agent.log", "E! No region")
    head.publish(LOGS)
    with pytest.raises(StepError):
        head.agent.set_up()
    assert head.status["detail"].endswith("E! No region\nexit status 1")


def test_an_agent_that_sends_nothing_fails_the_edit_with_its_log_until_it_does(ready, home):
    arrives(ready, "i-12")
    (home / "cloudwatch.log").write_text("E! AccessDenied\n")
    ready.publish(LOGS)
    with pytest.raises(StepError):
        ready.agent.apply_edits()
    assert (
        ready.status["detail"]
        == "No log of this head has reached the log group ours.\nE! AccessDenied\n"
    )
    assert "stop ray-autoscaler.service" not in ready.systemctl
    arrives(ready)
    ready.agent.apply_edits()
    assert ready.status["state"] == "ready"


@pytest.mark.parametrize(
    ("name", "times"),
    [
        ("session_2026-01-02_1/logs/monitor.log", 1),
        ("session_2026-01-02_1/logs/job-driver-nightly.log", 1),
        ("session_2026-01-02_1/logs/worker-ab-01000000-7.err", 1),
        ("session_2026-01-02_1/logs/monitor.log.1", 0),
        ("session_latest/logs/monitor.log", 0),
    ],
)
def test_each_of_rays_logs_is_sent_once_from_its_temp_dir(name, times):
    config = changed(RENDERED, LOGS | {"head_start_ray_commands": ["ray start --temp-dir=/own"]})
    settings = json.loads(cloudwatch.files_in_etc(config)[cloudwatch.SETTINGS])
    listed = settings["logs"]["logs_collected"]["files"]["collect_list"]
    assert sum(PurePath("/own", name).match(entry["file_path"]) for entry in listed) == times
