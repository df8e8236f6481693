"""A full disk or a closed stream gets a message and the exit status 2, never a traceback."""

import resource
import subprocess
import sys

import pytest

from pulumi_ray.cli.out_folder import RECORD
from tests.support import DATA, EXAMPLE

FAULTY = DATA / "inputs/stack-two-faults.yaml"


def run(*arguments, redirection):
    command = [sys.executable, "-m", "pulumi_ray.cli", *arguments]
    return subprocess.run(
        ["sh", "-c", f'"$@" {redirection}', "sh", *command], capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("arguments", "redirection", "words"),
    [
        (
            ["check", FAULTY],
            ">/dev/full",
            "standard output: error: The output cannot be written: No space",
        ),
        (
            ["check", FAULTY],
            ">&-",
            "standard output: error: The output cannot be written: it is closed",
        ),
        (["check", "-"], "<&-", "Standard input is closed"),
        (["diff", "/dev/null"], ">/dev/full", "No space left"),
        (["check", "missing.yaml"], "2>/dev/full", ""),
    ],
    ids=["full", "closed output", "closed input", "diff", "full errors"],
)
def test_a_stream_that_fails(arguments, redirection, words):
    result = run(*arguments, redirection=redirection)
    assert result.returncode == 2
    assert words in result.stdout + result.stderr
    assert "Traceback" not in result.stderr
    assert "Exception ignored" not in result.stderr


def test_with_no_standard_error_the_findings_still_stand_alone():
    result = run("check", "--format", "json", FAULTY, redirection="2>&-")
    assert (result.returncode, result.stdout[0]) == (1, "[")


def test_a_full_disk_leaves_the_rendered_file_that_was_there(tmp_path):
    assert run("render", EXAMPLE, "--out", tmp_path, redirection="").returncode == 0
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def fill_the_disk():
        most = len(before[tmp_path / RECORD])
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))

    command = [sys.executable, "-B", "-m", "pulumi_ray.cli", "render", EXAMPLE, "--out", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=fill_the_disk)
    assert result.returncode == 2
    assert "cluster.yaml: error: The file cannot be written: File too large" in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
