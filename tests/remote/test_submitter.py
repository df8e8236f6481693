"""The submitter has one try, so it must outlast a broken stream of logs."""

import runpy
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest

from pulumi_ray import remote


def run_submitter(monkeypatch, client):
    for name, value in {"DASHBOARD_ADDRESS": "a:1", "JOB_SUBMISSION_ID": "j"}.items():
        monkeypatch.setenv(f"RAY_{name}", value)
    monkeypatch.setenv("JOB", '{"entrypoint": "true"}')
    monkeypatch.setitem(sys.modules, "ray", Mock())
    monkeypatch.setitem(
        sys.modules, "ray.job_submission", Mock(JobSubmissionClient=lambda _: client)
    )
    monkeypatch.setattr(subprocess, "run", follow := Mock())
    monkeypatch.setattr(time, "sleep", Mock())
    monkeypatch.setattr("os.execvp", Mock())
    client.list_jobs.return_value = []
    runpy.run_path(str(Path(remote.__file__).parent / "submitter/submit.py"))
    return follow


def test_it_follows_the_logs_again_until_the_job_ends(monkeypatch):
    client = Mock()
    client.get_job_status().is_terminal.side_effect = [False, True]
    assert run_submitter(monkeypatch, client).call_count == 2
    client.submit_job.assert_called_once_with(submission_id="j", entrypoint="true")


def test_it_fails_if_a_new_head_does_not_know_the_job(monkeypatch):
    client = Mock(**{"get_job_status.side_effect": RuntimeError("Job j does not exist")})
    with pytest.raises(RuntimeError, match="does not exist"):
        run_submitter(monkeypatch, client)
    assert client.submit_job.call_count == 1
