"""What the live commands say when they cannot work. Small scripts print what each program would."""

import json
import sys

import pytest

import pulumi_ray
from pulumi_ray.cli import main
from pulumi_ray.core.errors import CommandError
from pulumi_ray.live import tunnel
from pulumi_ray.live.programs import Command
from tests.eks.support import NEW
from tests.mocks import declare
from tests.support import config

SETTINGS = {
    "ray_version": "2.61.0",
    "ec2": {"clusters": {"train": {}, "asleep": {"suspended": True}, "both": {}}},
    "kubernetes": {"context": "lab", "clusters": {"shared": {}, "both": {}}},
}


def outputs_of(settings, **more):
    program = lambda: pulumi_ray.RayEnvironment.from_config().outputs  # noqa: E731
    return declare(program, config(settings) | more).returned


@pytest.fixture(scope="module")
def outputs():
    return outputs_of(SETTINGS)


@pytest.fixture
def install(tmp_path, monkeypatch, outputs, fake_aws):
    def write(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "outputs").write_text(json.dumps(outputs))
    write("pulumi", f"/bin/cat {tmp_path}/outputs")
    return write


@pytest.fixture
def said(capsys):
    def run(*words):
        assert main(words) == 2
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run


def test_names(install, said):
    assert (
        said("shell", "trian") == "error: The stack has no cluster named trian. Did you mean train?"
    )
    assert said("shell", "both").endswith("Use ec2.clusters.both or kubernetes.clusters.both.")
    assert "kubectl is not on PATH" in said("shell", "kubernetes.clusters.both")


def test_missing_programs(install, said, tmp_path):
    assert said("connect", "train") == "error: aws is not on PATH. Install the AWS CLI."
    install("aws", "")
    assert said("connect", "train").endswith("Install the AWS CLI's Session Manager plugin.")
    install("session-manager-plugin", "")
    assert said("connect", "asleep").endswith("Remove `suspended` and run `pulumi up`.")
    (tmp_path / "pulumi").unlink()
    assert said("status") == "error: pulumi is not on PATH. Install the Pulumi CLI."


def test_expired_credentials(install, said, fake_aws):
    body = "<Error><Code>ExpiredToken</Code><Message>The token has expired.</Message></Error>"
    fake_aws.answer = lambda _: (400, body)
    assert said("status", "train").endswith(
        "expired. Log in again, for example with `aws sso login`."
    )
    install(
        "kubectl", "echo 'error: You must be logged in to the server (Unauthorized)' >&2; exit 1"
    )
    assert "(Unauthorized). Log in again" in said("status", "shared")


def test_no_stack(install, said):
    install("pulumi", 'echo "error: no stack named $5 found" >&2; exit 255')
    assert "pulumi failed: no stack named --stack=qa found. " in said("status", "-s", "qa")


def test_eks_needs_no_kubeconfig_of_the_users(install, said, tmp_path):
    made = outputs_of({"ray_version": "2.61.0", "kubernetes": {"eks": NEW, "clusters": {"a": {}}}})
    (tmp_path / "outputs").write_text(json.dumps(made))
    install("kubectl", f'/bin/cp "$4" {tmp_path}/given; exit 1')
    said("status")
    assert (tmp_path / "given").read_text().strip() == made["kubernetes"]["eks"]["kubeconfig"]


@pytest.mark.parametrize(
    ("main", "program"), [("", "."), ("main: src", "src"), ("main: src/app.py", "src")]
)
@pytest.mark.parametrize(("here", "flags"), [("infra/docs", ()), (".", ("--cwd", "infra"))])
def test_a_relative_kubeconfig_is_the_one_that_the_stack_used(
    install, said, tmp_path, monkeypatch, main, program, here, flags
):
    for folder in ("infra/src", "infra/docs", "infra", "."):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        (tmp_path / folder / "lab.yaml").write_text(f"# in {folder}")
    (tmp_path / "infra/Pulumi.yaml").write_text(f"name: ray\nruntime: python\n{main}")
    used = tmp_path / "infra" / program / "lab.yaml"
    monkeypatch.chdir(used.parent)
    kubernetes = {"kubeconfig": "lab.yaml", "clusters": {"a": {}}}
    made = outputs_of({"ray_version": "2.61.0", "kubernetes": kubernetes})
    (tmp_path / "outputs").write_text(json.dumps(made))
    install("kubectl", f'/bin/cp "$2" {tmp_path}/given; exit 1')
    monkeypatch.chdir(tmp_path / here)
    said("status", *flags)
    assert (tmp_path / "given").read_text() == used.read_text()

    (tmp_path / "infra/Pulumi.yaml").write_text("\tname: ray")
    assert "Pulumi.yaml:1: This line is indented with a tab." in said("status", *flags)


def test_a_connection_has_the_providers_profile_and_context():
    settings = SETTINGS | {"kubernetes": {"clusters": {"a": {}}}}
    found = outputs_of(settings, **{"aws:profile": "ml", "kubernetes:context": "lab"})
    assert found["ec2"]["clusters"]["train"]["connection"]["login"] == {"profile": "ml"}
    assert found["kubernetes"]["clusters"]["a"]["connection"]["kubectl_flags"] == [
        "--context",
        "lab",
    ]


def test_a_tunnel_that_exits_gives_its_last_line():
    ending = Command([sys.executable, "-c", "exit('first\\nTargetNotConnected')"])
    with (
        pytest.raises(CommandError, match="failed: TargetNotConnected"),
        tunnel.open_tunnel(lambda _: ending),
    ):
        pass
