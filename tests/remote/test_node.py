"""What the agent does on every node: files, secrets, volumes and the container."""

import json
import os
import shlex
import socket
import stat
import subprocess
from unittest.mock import DEFAULT, Mock

import pytest
import yaml
from botocore.exceptions import ClientError

from pulumi_ray.core.packing import pack
from pulumi_ray.remote.head import file_sync, node_setup
from pulumi_ray.remote.node import container, files, secrets, subcommands, volumes
from pulumi_ray.remote.node.system import load_state, save_state
from pulumi_ray.remote.shared.errors import NodeError, StepError
from tests.remote.head import CLUSTER

REGION = "us-east-1"
PROGRAM = """#!/bin/sh
echo "$(basename "$0") $*" >>~/calls
case "$*" in *--password-stdin*) cat >~/password;; esac
"""


@pytest.fixture
def programs(head):
    """Stand-ins that note their arguments."""
    for name in ("docker", "loginctl", "mount", "mount.nfs4"):
        (head.host.home / name).write_text(PROGRAM)
        (head.host.home / name).chmod(0o755)
    return lambda: head.read("calls").splitlines()


@pytest.fixture
def place(head, tmp_path):
    def place(**sources):
        files = {}
        for name, source in sources.items():
            package = pack(source)
            head.s3.put_object(Bucket=CLUSTER, Key=name, Body=package.archive)
            told = {"key": name, "sha256": package.digest, "is_file": package.is_file}
            files[str(tmp_path / "node" / name)] = told
        subcommands.place(json.dumps({"region": REGION, "bucket": CLUSTER, "files": files}))
        found = (path for path in (tmp_path / "node").rglob("*") if path.is_file())
        return {str(path.relative_to(tmp_path / "node")): path.read_text() for path in found}

    return place


def test_files_follow_each_edit_and_what_a_job_wrote_stays(place, tmp_path):
    (app := tmp_path / "app").mkdir()
    for name in ("run it.sh", "lib"):
        (app / name).write_text("first")
    (app / "run it.sh").chmod(0o700)
    assert place(app=app, one=app / "lib") == dict.fromkeys(
        ["app/run it.sh", "app/lib", "one"], "first"
    )
    assert stat.S_IMODE((tmp_path / "node/app/run it.sh").stat().st_mode) == 0o755
    (tmp_path / "node/app/checkpoint").write_text("theirs")

    (app / "run it.sh").unlink()
    (app / "lib").unlink()
    (app / "lib").mkdir()
    (app / "lib/a.py").write_text("second")
    assert place(app=app) == {"app/lib/a.py": "second", "app/checkpoint": "theirs"}
    assert place() == {"app/checkpoint": "theirs"}


@pytest.mark.parametrize("denials", [20, 100])
def test_a_download_waits_a_minute_for_a_new_policy(head, place, tmp_path, monkeypatch, denials):
    denied = ClientError({"Error": {"Code": "AccessDenied"}}, "GetObject")
    s3 = Mock(wraps=head.s3)
    s3.get_object.side_effect = [denied] * denials + [DEFAULT]
    monkeypatch.setattr(files, "aws_client", lambda *_: s3)
    monkeypatch.setattr(files, "time", clock := Mock())
    if denials == 20:
        assert [*place(one=tmp_path / "sudo")] == ["one"]
    else:
        with pytest.raises(ClientError):
            place(one=tmp_path / "sudo")
        assert sum(call.args[0] for call in clock.sleep.call_args_list) == 60


def test_a_file_never_takes_the_place_of_a_folder_that_has_something(place, tmp_path):
    (tmp_path / "node/one").mkdir(parents=True)
    (tmp_path / "node/one/data").write_text("theirs")
    with pytest.raises(NodeError):
        place(one=tmp_path / "sudo")
    assert place() == {"one/data": "theirs"}


@pytest.fixture
def stored(head):
    head.host.client("ssm").put_parameter(Name="/plain", Value="s3cret", Type="SecureString")
    text = json.dumps({"username": "me", "password": "s3cret", "port": 5432})
    head.host.client("secretsmanager").create_secret(Name="json", SecretString=text)
    head.host.client("secretsmanager").create_secret(Name="binary", SecretBinary=b"s3cret")


@pytest.mark.parametrize(
    ("secret", "words"),
    [
        ({"ssm": "/missing"}, "ParameterNotFound"),
        ({"ssm": "/plain", "key": "a"}, "must be a JSON object with the key a"),
        ({"secrets_manager": "json", "key": "a"}, "must be a JSON object with the key a"),
        ({"secrets_manager": "binary"}, "is binary"),
    ],
)
def test_a_secret_that_cannot_be_read_is_named_and_not_quoted(stored, secret, words):
    with pytest.raises(NodeError, match=words) as failure:
        secrets.read(secret, REGION)
    assert "s3cret" not in str(failure.value)


@pytest.mark.parametrize("more", [{}, {"container": {"image": "a"}}], ids=["host", "container"])
def test_a_command_gets_its_secrets_by_its_environment_alone(stored, more, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(os, "execvp", execvp := Mock())
    wanted = {"A": {"ssm": "/plain"}, "PORT": {"secrets_manager": "json", "key": "port"}}
    save_state("node.json", {"region": REGION, "secret_env": wanted, **more})
    subcommands.run("true")
    argv = execvp.call_args.args[1]
    assert (os.environ["A"], os.environ["PORT"]) == ("s3cret", "5432")
    assert ("--env=A" in argv) == bool(more)
    assert "s3cret" not in "".join(argv)


@pytest.mark.parametrize(("image", "server"), [("team/a:1", ""), ("r.invalid/a", " r.invalid")])
def test_a_registrys_password_is_on_no_command_line(head, stored, programs, image, server):
    wanted = {"image": image, "pull_secret": {"secrets_manager": "json"}}
    node = {"region": REGION, "temp_dir": str(head.host.home), "has_gpus": False, "volumes": {}}
    container.start(node | {"container": wanted})
    (login,) = (call for call in programs() if " login " in call)
    assert login.endswith(f"login --username=me --password-stdin{server}")
    assert head.read("password") == "s3cret"
    assert programs()[-2].endswith(f"{image} infinity")


def test_a_new_container_gets_the_files_again_and_a_folder_for_ray(head, programs):
    save_state("placed.json", {"/opt/app": {}})
    temp_dir = head.host.home / "ray"
    node = {"region": REGION, "temp_dir": str(temp_dir), "has_gpus": False, "volumes": {}}
    container.start(node | {"container": {"image": "a"}})
    assert load_state("placed.json") == {}
    temp_dir.rmdir()  # as a reboot does
    container.resume(node)
    assert stat.S_IMODE(temp_dir.stat().st_mode) == 0o777


def test_what_setup_adds_to_the_containers_env_stays_until_env_is_edited(head, tmp_path):
    inside = container.ray_user({})._replace(home=str(tmp_path / "container"))
    own, copy = head.host.ray_home / "env", tmp_path / "container/.ray/env"
    own.write_text("first")
    files.copy_env(inside)
    copy.write_text("first, and more")
    files.copy_env(inside)
    assert copy.read_text() == "first, and more"
    own.write_text("second")
    files.copy_env(inside)
    assert copy.read_text() == "second"


def test_a_container_gets_the_devices_volumes_and_shared_memory(tmp_path):
    (tmp_path / "infiniband").mkdir()
    (tmp_path / "nvidia-caps").mkdir()
    for name in ("infiniband/uverbs0", "nvidia0", "other"):
        (tmp_path / name).symlink_to(os.devnull)
    node = {"temp_dir": "/tmp/ray", "has_gpus": True, "volumes": {"a": {"mount_path": "/mnt/a"}}}
    options = container.create_options(node, tmp_path)
    assert {"--ipc=host", "--gpus=all", "--ulimit=memlock=-1", "--volume=/mnt/a:/mnt/a"} < {
        *options
    }
    devices = [
        option.removeprefix(f"--device={tmp_path}/") for option in options if "--device" in option
    ]
    assert devices == ["infiniband/uverbs0", "nvidia0"]


@pytest.mark.parametrize(
    ("found", "words"),
    [
        (("3.12.1", "2.60.0", True), "has Ray 2.60.0 and Python 3.12.1, but .* Ray 2.61.0"),
        (("3.1.2", "2.61.0", True), "Python 3.1.2, but .* Python 3.12"),
        (("3.12.1", None, False), "has no Ray"),
        (("3.12.1", "2.61.0", False), r"Install ray\[default\]==2.61.0"),
    ],
)
def test_an_image_that_does_not_fit_is_refused_with_both_versions(found, words):
    with pytest.raises(NodeError, match=words):
        container.validate_image(
            {"image": "a", "ray_version": "2.61.0", "python_version": "3.12"}, *found
        )


def volume(head):
    return {"efs": "fs-01", "mount_path": str(head.host.home / "mnt"), "read_only": True}


def test_a_volume_is_mounted_by_its_name_in_the_region(head, programs, monkeypatch):
    monkeypatch.setattr(socket, "create_connection", Mock())
    volumes.mount(volume(head), REGION)
    (call,) = programs()
    assert call.endswith(f",ro fs-01.efs.us-east-1.amazonaws.com:/ {head.host.home}/mnt")


@pytest.mark.parametrize(
    ("error", "words"), [(socket.gaierror, "a mount target"), (TimeoutError, "must allow TCP 2049")]
)
def test_a_volume_out_of_reach_says_what_it_needs(head, error, words, monkeypatch):
    monkeypatch.setattr(socket, "create_connection", Mock(side_effect=error))
    with pytest.raises(NodeError, match=words):
        volumes.mount(volume(head), REGION)


def test_a_workers_commands_reach_the_wrapper_as_typed(ready):
    typed = 'echo "it\'s $HOME" `x`! # note\ntrue'
    own = {"cpu": {"secret_env": {"A": {"ssm": "/a"}}}}
    (ready.host.ray_home / "run").write_text('#!/bin/sh\nprintf %s "$1"')
    (ready.host.ray_home / "run").chmod(0o755)
    ready.publish({"metadata.surroundings": own, "worker_setup_commands": ["a", "b", typed]})
    ready.agent.apply_edits()
    for_ray = yaml.safe_load(ready.read("ray_bootstrap_config.yaml"))
    *first, prepare, wrapped = for_ray["available_node_types"]["cpu"]["worker_setup_commands"]
    assert first == ["a", "b"]
    assert json.loads(shlex.split(prepare)[-1])["secret_env"] == own["cpu"]["secret_env"]
    assert subprocess.check_output(["bash", "-c", f"({wrapped})"], text=True) == typed
    assert node_setup.original_command(f"export RAY_HEAD_IP=10.0.0.1; {wrapped}") == typed
    assert for_ray["worker_start_ray_commands"][0] == "~/.ray/run 'ray stop'"


@pytest.mark.parametrize("status", ["up-to-date", "setting-up"])
def test_the_head_is_not_ready_until_each_working_node_has_the_files(
    ready, launch, status, monkeypatch
):
    subnet = ready.host.client("ec2").describe_subnets()["Subnets"][0]["SubnetId"]
    worker = launch(CLUSTER, SubnetId=subnet)
    tags = [{"Key": "ray-node-status", "Value": status}]
    ready.host.client("ec2").create_tags(Resources=[worker], Tags=tags)
    monkeypatch.setattr(file_sync, "run", Mock())
    monkeypatch.setattr(file_sync, "run_and_tail", Mock(side_effect=[(1, "disk full\n"), (0, "")]))
    subnets = {"available_node_types.cpu.node_config.SubnetIds": [subnet]}
    ready.publish({"metadata.files": {"/opt/app": {}}} | subnets)
    ready.agent.apply_edits()
    assert ready.status["state"] == "working"
    if status == "up-to-date":
        with pytest.raises(StepError):
            ready.agent.sync_files()
        ready.agent.report()
        assert ready.status["detail"] == f"On the worker {worker}:\ndisk full\nexit status 1"
    ready.agent.sync_files()
    ready.agent.report()
    assert ready.status["state"] == "ready"
