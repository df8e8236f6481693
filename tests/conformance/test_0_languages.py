"""examples/languages, with a current Pulumi CLI in the sandbox. It needs no cluster."""

import json
import os
import re
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest

from sandbox import Sandbox
from sandbox.supplied import Supplied
from sandbox.tools import node
from tests.conformance.git_server import served
from tests.e2e.newcomer import BESIDE, committed, run
from tests.support import ROOT

CONFIG = {"aws:region": "eu-west-1", "languages:vpnCidr": "10.8.0.0/16"}
# What AWS or Pulumi makes up anew for each deployment: uids, ids, digests, addresses and times.
MADE_UP = re.compile(
    r"\b\w{8}(-\w{4}){3}-\w{12}\b|(?<=-)[0-9a-f]{7,}\b|\b[0-9a-f]{16,}\b"
    r"|\b10\.40\.\d+\.\d+\b(?!/)|\b\d{10}\.\d+"
)


@pytest.fixture(scope="module")
def sandbox():
    if not (cli := Supplied.from_environment().pulumi or shutil.which("pulumi")):
        pytest.skip("needs a current Pulumi CLI on PATH, or in SANDBOX_PULUMI")
    with Sandbox(supplied=Supplied(pulumi=Path(cli).resolve())) as started:
        # So that the package asks for the versions of the sandbox's own plugins.
        (constraints := started.workdir / "constraints.txt").write_text("\n".join(BESIDE))
        started.env["PIP_CONSTRAINT"] = str(constraints)
        started.env["PATH"] = f"{node().parent}{os.pathsep}{started.env['PATH']}"
        yield started


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return committed(tmp_path_factory.mktemp("pulumi-ray"))


@pytest.fixture(scope="module")
def git_url(sandbox, folder, tmp_path_factory):
    if os.geteuid():
        pytest.skip("only root may serve a repository on port 443")
    tag, trusted = f"v{version('pulumi-ray')}", tmp_path_factory.mktemp("trusted")
    run("git", "tag", tag, cwd=folder)
    sandbox.env["SSL_CERT_DIR"] = str(trusted)
    with served(folder, trusted / "authority.pem") as url:
        yield f"{url}@{tag}"


def example(sandbox, language, source=None):
    stack = sandbox.stack("dev", CONFIG, ROOT / "examples" / "languages" / language)
    if source:
        stack.run("package", "add", str(source))
    return stack


def life(stack):
    """Up, a clean preview, and down. Returns the inputs of all that was there, by URN."""
    assert stack.changes()
    stack.up()
    assert stack.outputs()["notebooks"]["dashboard_port"] == 8265
    resources = stack.state("--show-secrets")
    assert stack.changes() == []
    stack.destroy()
    assert stack.state() == []
    return {
        each["urn"]: MADE_UP.sub("", json.dumps(each.get("inputs"), sort_keys=True))
        for each in resources
        if not each["type"].startswith("pulumi:providers:")
    }


@pytest.fixture(scope="module")
def twin(sandbox):
    life(example(sandbox, "python"))  # so that every later stack finds what a destroy leaves
    return life(example(sandbox, "python"))


@pytest.mark.parametrize("source", ["folder", "git_url"])
@pytest.mark.parametrize("language", ["yaml", "typescript"])
def test_it_deploys_what_its_python_twin_does(sandbox, twin, language, source, request):
    assert life(example(sandbox, language, request.getfixturevalue(source))) == twin


def test_pulumi_shows_a_refusal_with_the_path_of_its_property(sandbox, folder):
    stack = example(sandbox, "yaml", folder)
    program = stack.path / "Pulumi.yaml"
    program.write_text(program.read_text().replace("c6i.2xlarge", "c6i.2xlarge, diskGib: -1"))
    refusal = stack.run("preview", check=False)
    assert refusal.returncode
    assert "property workers.cpu.diskGib with value" in refusal.stdout
    assert "Traceback" not in refusal.stdout + refusal.stderr


def test_typescript_has_descriptions_and_its_compiler_finds_mistakes(sandbox, folder):
    typescript = example(sandbox, "typescript", folder)
    (source,) = typescript.path.glob("sdks/*/rayCluster.ts")
    assert "The exact version of Ray" in source.read_text()
    program = typescript.path / "index.ts"
    mistakes = {
        "ports: { gcs: 61379 }": "ports: pulumi.output({ gcs: 61379 })",
        "instanceType": "instanceTyp",
        "    operator,": "    operator: network,",
    }
    text = program.read_text()
    for right, wrong in mistakes.items():
        text = text.replace(right, wrong)
    program.write_text(text)
    command = ["npx", "tsc", "--noEmit"]
    result = subprocess.run(command, cwd=program.parent, env=typescript.env, capture_output=True)
    assert result.stdout.count(b"index.ts(") == len(mistakes), result.stdout
