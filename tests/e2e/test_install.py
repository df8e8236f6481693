"""The package as users get it: a wheel or a git URL, in a virtualenv far from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.e2e.newcomer import BESIDE, UV, built, committed, run
from tests.support import EXAMPLE, ROOT, complete_in

pytestmark = pytest.mark.slow

PACKAGE = ROOT / "components" / "pulumi_ray"
WHERE = "\nimport pulumi_ray\npulumi.export('imported', pulumi_ray.__file__)\n"


def files(package):
    paths = (path for path in package.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(package).as_posix() for path in paths if path.is_file()}


def oldest_python():
    """3.10 if this machine has it, through pyenv too."""
    command = [UV, "python", "find", "--no-project", "--no-python-downloads", "3.10"]
    env = os.environ | {"PYENV_VERSION": "3.10"}
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    return result.stdout.strip() or sys.executable


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return committed(tmp_path_factory.mktemp("repository"))


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    return built(repository, tmp_path_factory.mktemp("dist"))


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
    # Without pulumi-plugin.json, Pulumi would try to download a plugin named after the package.
    needed = json.loads(stack.run("about", "--json").stdout)["plugins"]
    assert {plugin["name"] for plugin in needed} == {"aws", "kubernetes", "python"}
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
    response = sandbox.aws("ec2").describe_instances(
        InstanceIds=[stack.outputs()["head_instance_id"]]
    )
    assert response["Reservations"][0]["Instances"][0]["State"]["Name"] == "running"

    # As on a colleague's machine, where the package lies elsewhere.
    assert str(virtualenv) not in str([resource.get("inputs") for resource in stack.state()])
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


def test_a_project_that_is_started_from_a_git_url_installs_with_the_stock_pip(repository, tmp_path):
    source = f"pulumi-ray @ git+{repository.as_uri()}"
    run(installed(source, sys.executable, tmp_path) / "bin/pulumi-ray", "init", "p", cwd=tmp_path)
    commit = run("git", "rev-parse", "HEAD", cwd=repository).strip()
    assert (tmp_path / "p/requirements.txt").read_text().startswith(f"{source}@{commit}\n")
    # A hosted repository's URL has a host, and pip 23 refuses one that has none.
    file = tmp_path / "p/requirements.txt"
    file.write_text(file.read_text().replace("git+file:///", "git+file://localhost/"))
    run(sys.executable, "-m", "venv", "stock", cwd=tmp_path)
    run("stock/bin/pip", "install", "--dry-run", "-r", "p/requirements.txt", cwd=tmp_path)
