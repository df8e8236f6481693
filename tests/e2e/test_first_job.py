"""The README's first lines, word for word, to a job's result on booted instances.

The AWS CLI and Ray's are real. Session Manager is the sandbox's stand-in.
"""

import os
import re
import shutil
import socket
import subprocess
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from sandbox.cluster import BootedCluster
from sandbox.namespaces import ENV
from sandbox.processes import wait_until
from sandbox.tools import CACHE
from tests.e2e.newcomer import BESIDE, Project, assert_has_a_shell_with_ray, assert_ran_its_job
from tests.support import ROOT

pytestmark = [pytest.mark.boots, pytest.mark.slow, pytest.mark.sandbox(kubernetes=False, boot=True)]

SYSTEM_PYTHON = "/usr/bin/python3"  # which Debian and Ubuntu mark as externally managed
FIRST_BLOCK = re.search("```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
*TO_THE_JOB, DESTROY = FIRST_BLOCK.splitlines()


@pytest.fixture(scope="module")
def project(sandbox, tmp_path_factory):
    """A newcomer's terminal, in the checkout. `python3` is the system's."""
    if subprocess.run([SYSTEM_PYTHON, "-c", "import ensurepip"], capture_output=True).returncode:
        pytest.skip(f"needs {SYSTEM_PYTHON} with its venv module")
    home = tmp_path_factory.mktemp("home")
    (home / "passwd").write_text(f"root:x:0:0::{home}:/bin/sh\n")
    # The stand-in plugins are installed for these versions.
    (home / "constraints").write_text("\n".join(pin for pin in BESIDE if "pulumi-" in pin))
    aws, pulumi = (Path(shutil.which(name, path=sandbox.env["PATH"])) for name in ("aws", "pulumi"))
    env = sandbox.env | {
        "HOME": str(home),
        "PATH": f"{aws.parent}:{ENV['PATH']}:{pulumi.parent}",  # Pulumi's folder has a Python too
        "AWS_REGION": "eu-west-1",
        "PULUMI_SKIP_CONFIRMATIONS": "true",
        "PULUMI_BACKEND_URL": home.as_uri(),  # where `pulumi login --local` leads
        "XDG_CONFIG_HOME": os.environ.get("XDG_CONFIG_HOME", str(Path.home() / ".config")),
        "PIP_CONSTRAINT": str(home / "constraints"),
        "PIP_CACHE_DIR": str(CACHE / "pip"),
        "PIP_COMPILE": "false",  # it would take most of the time
    }
    return Project(ROOT, env)


def enter(project, line):
    """Run a line in a shell, and keep the folder and the variables that it leaves."""
    # Pulumi takes the home folder for `login --local` from /etc/passwd, and not from $HOME.
    script = f"""mount --bind ~/passwd /etc/passwd || exit
        unset PULUMI_BACKEND_URL
        trap 'env -0 > ~/variables' EXIT
        {line}"""
    result = project.run("unshare", "--mount", "bash", "-c", script)
    assert result.returncode == 0, f"{line}\n{result.stdout}{result.stderr}"
    variables = Path(project.env["HOME"], "variables").read_text().split("\0")[:-1]
    project.env |= dict(variable.split("=", 1) for variable in variables)
    project.path = Path(project.env["PWD"])
    return result


def command_lines():
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            yield file.read_bytes().decode(errors="replace")


def is_open(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


@pytest.mark.step
def test_the_readmes_lines_run_the_job_and_status_shows_its_worker(project):
    *_, job = [enter(project, line) for line in TO_THE_JOB]
    assert_ran_its_job(project, job)


def test_a_shell_has_rays_environment(project):
    assert_has_a_shell_with_ray(project)


def test_the_token_is_on_no_command_line_and_a_kill_closes_the_tunnel(project):
    told = project.connect("sh", "-c", "echo $RAY_ADDRESS $RAY_AUTH_TOKEN; exit 7")
    url, token = told.stdout.split()
    assert (told.returncode, len(token), is_open(url)) == (7, 64, False)

    argv, place = ["pulumi-ray", "connect", "train"], {"cwd": project.path, "env": project.env}
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, **place) as waiting:
        try:
            url = waiting.stdout.readline().strip()
            assert is_open(url)
            assert not any(token in line for line in command_lines())
        finally:
            waiting.kill()
    wait_until(lambda: not is_open(url), "the tunnel to close", 10)


@pytest.mark.step
def test_status_names_a_failing_setup_command_with_its_output(project):
    broken = {"instance_type": "c6i.large", "setup_commands": ["echo no $((6*7)); exit 3"]}
    changes = {"wait_for_workers": False, "workers": {"cpu": None, "broken": broken}}
    project.up({"ec2.clusters.train": changes})
    wait_until(lambda: project.status()["faults"], "the fault", 240, pause=5)
    text = project.run("pulumi-ray", "status").stdout
    assert text.startswith("train: unhealthy (head running, autoscaler working)\n")
    assert "Workers of group broken keep failing at the step: " in text
    assert "    no 42\n    exit status 3\n" in text


@pytest.mark.step
def test_status_and_connect_name_a_lost_head(project, sandbox):
    head = BootedCluster(sandbox, "*").head
    sandbox.aws("ec2").terminate_instances(InstanceIds=[head])
    cause = f"The head {head} is terminated. To launch a new one, run `pulumi up --refresh`."
    status = project.status()
    assert (status["head"], status["faults"]) == ("lost", [cause])
    assert project.connect("true").stderr == f"error: {cause}\n"


@pytest.mark.step
def test_the_readmes_last_line_terminates_every_instance_and_status_says_so(project, sandbox):
    enter(project, DESTROY)
    reservations = sandbox.aws("ec2").describe_instances()["Reservations"]
    instances = [instance for launch in reservations for instance in launch["Instances"]]
    assert {instance["State"]["Name"] for instance in instances} == {"terminated"}
    result = project.run("pulumi-ray", "status")
    assert result.returncode == 2
    assert result.stderr.startswith("error: The stack is not up. Run `pulumi up`.")
