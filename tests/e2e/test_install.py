"""The package as users get it: a wheel or a git URL, in a virtualenv far from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.support import EXAMPLE, ROOT, complete_in

pytestmark = pytest.mark.slow

UV = shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
PACKAGE = ROOT / "components" / "pulumi_ray"
# The stand-in plugins are installed for these versions, and Pulumi finds them with pip.
BESIDE = [
    f"{each}=={version(each)}" for each in ("pulumi", "pulumi-aws", "pulumi-kubernetes", "pip")
]
WHERE = "\nimport pulumi_ray\npulumi.export('imported', pulumi_ray.__file__)\n"


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def files(package):
    found = (each for each in package.rglob("*") if "__pycache__" not in each.parts)
    return {each.relative_to(package).as_posix() for each in found if each.is_file()}


def oldest_python():
    """3.10 if this machine has it, through pyenv too."""
    command = [UV, "python", "find", "--no-project", "--no-python-downloads", "3.10"]
    env = os.environ | {"PYENV_VERSION": "3.10"}
    found = subprocess.run(command, env=env, capture_output=True, text=True)
    return found.stdout.strip() or sys.executable


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed to a repository of its own."""
    copy = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "All"]):
        run(*git, *step, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--python", sys.executable, "--out-dir", folder, cwd=repository)
    (built,) = folder.glob("*.whl")  # from the sdist, so that is complete too
    return built


def installed(requirement, python, folder):
    virtualenv = folder / "venv"
    run(UV, "venv", "--python", python, virtualenv, cwd=folder)
    run(UV, "pip", "install", "--python", virtualenv, requirement, *BESIDE, cwd=folder)
    run(virtualenv / "bin" / "pulumi-ray", "render", EXAMPLE, "--out", "out", cwd=folder)
    assert (folder / "out/ec2/train/user-data").read_text().startswith("#cloud-config")
    return virtualenv


def deployed(sandbox, example, config, virtualenv):
    stack = sandbox.stack("dev", config, ROOT / "examples" / example)
    stack.use_virtualenv(virtualenv)
    with (stack.path / "__main__.py").open("a") as program:
        program.write(WHERE)
    stack.up()
    package = Path(stack.outputs()["imported"]).parent
    assert package.resolve().is_relative_to(virtualenv.resolve())
    assert {"py.typed", "remote/head/agent.py", "remote/head/boot.sh"} <= files(package)
    assert files(package / "remote") == files(PACKAGE / "remote")
    return stack


def test_the_wheel_holds_the_package_and_nothing_else(repository, wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = {name for name in archive.namelist() if ".dist-info/" not in name}
    source = files(repository / PACKAGE.relative_to(ROOT))
    assert names == {f"pulumi_ray/{name}" for name in source}


def test_a_wheel_deploys_what_the_checkout_would(sandbox, wheel, tmp_path):
    virtualenv = installed(wheel, oldest_python(), tmp_path)
    config = {
        "aws:region": "eu-west-1",
        "existing-vpc:subnet_ids": complete_in(sandbox)["network"]["existing"]["subnet_ids"],
        "existing-vpc:vpn_cidr": "10.8.0.0/16",
    }
    stack = deployed(sandbox, "existing-vpc", config, virtualenv)
    found = sandbox.aws("ec2").describe_instances(InstanceIds=[stack.outputs()["head_instance_id"]])
    assert found["Reservations"][0]["Instances"][0]["State"]["Name"] == "running"

    # As on a colleague's machine, where the package lies elsewhere.
    assert str(virtualenv) not in str([each.get("inputs") for each in stack.state()])
    shutil.rmtree(virtualenv)
    stack.use_virtualenv(Path(sys.prefix))
    assert stack.changes() == []


def test_a_git_url_deploys(sandbox, repository, tmp_path):
    virtualenv = installed(f"pulumi-ray @ git+{repository.as_uri()}", sys.executable, tmp_path)
    stack = deployed(sandbox, "platform", {"platform:vpn_cidr": "10.8.0.0/16"}, virtualenv)
    assert sandbox.kubernetes.get("scheduling.volcano.sh/v1beta1", "Queue", "vision")

    # Nor does it matter where a machine keeps its kubeconfig.
    stack.env["KUBECONFIG"] = str(shutil.copy(sandbox.kubernetes.kubeconfig, tmp_path))
    assert stack.changes() == []
