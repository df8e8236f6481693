"""The package as users get it, and the project that its `init` writes."""

import json
import os
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import yaml

from tests.support import ROOT, changed

UV = shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
# The stand-in plugins are installed for these versions, and Pulumi finds them with pip.
BESIDE = [
    f"{name}=={version(name)}" for name in ("pulumi", "pulumi-aws", "pulumi-kubernetes", "pip")
]
SUBMIT = ("ray", "job", "submit", "--working-dir", "app", "--", "python", "train.py")


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def committed(copy):
    """The working tree, in a repository of its own."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "All"]):
        run(*git, *step, cwd=copy)
    return copy


def built(source, folder):
    run(UV, "build", "--python", sys.executable, "--out-dir", folder, cwd=source)
    (wheel,) = folder.glob("*.whl")  # from the sdist, so that is complete too
    return wheel


def project_from_wheel(folder, env, *flags):
    """From an empty folder, up to where `pulumi stack init` comes next."""
    wheel, path = built(ROOT, folder / "dist"), folder / "my-ray"
    run(UV, "venv", "--python", sys.executable, path / ".venv", cwd=folder)
    run(UV, "pip", "install", "--python", ".venv", wheel, *BESIDE, cwd=path)
    run(".venv/bin/pulumi-ray", "init", ".", *flags, cwd=path)
    run(UV, "pip", "install", "--python", ".venv", "-r", "requirements.txt", cwd=path)
    programs = f"{path / '.venv/bin'}{os.pathsep}{env['PATH']}"
    return Project(path, {**env, "PATH": programs, "PULUMI_BACKEND_URL": folder.as_uri()})


class Project:
    """A terminal in a project's folder."""

    def __init__(self, path, env):
        self.path, self.env = path, env

    def run(self, *argv, stdin="", **env):
        return subprocess.run(
            argv,
            cwd=self.path,
            env=self.env | env,
            input=stdin,
            capture_output=True,
            text=True,
            timeout=900,
        )

    def pulumi(self, *words):
        result = self.run("pulumi", "--non-interactive", *words)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def up(self, changes=(), stack="dev"):
        """`changes` maps dotted paths in the stack's settings to values."""
        if changes:
            file = self.path / f"Pulumi.{stack}.yaml"
            edits = {f"config.ray:environment.{path}": value for path, value in changes.items()}
            file.write_text(yaml.safe_dump(changed(yaml.safe_load(file.read_text()), edits)))
        self.pulumi("up", "--yes", "--skip-preview", "--stack", stack)

    def connect(self, *command):
        return self.run("pulumi-ray", "connect", "train", "--", *command)

    def status(self, name="train"):
        result = self.run("pulumi-ray", "status", name, "--format", "json")
        assert result.stderr == ""
        (status,) = json.loads(result.stdout).values()
        assert result.returncode == (not status["healthy"])
        return status


def assert_ran_its_job(project, job):
    assert (job.returncode, "pi is about 3.14" in job.stdout) == (0, True), job.stdout + job.stderr
    status = project.status()
    assert (status["head"], status["autoscaler"]) == ("running", "working"), status
    assert (status["faults"], status["notes"]) == ([], [])
    assert status["groups"]["cpu"]["running"] >= 1
    assert [(entry["status"], entry["entrypoint"]) for entry in status["jobs"]] == [
        ("SUCCEEDED", "python train.py")
    ]


def assert_has_a_shell_with_ray(project):
    result = project.run("pulumi-ray", "shell", "train", stdin="ray job list; exit\n")
    assert "python train.py" in result.stdout, result.stdout + result.stderr
