"""Where `logs` looks once a cluster is gone, and how it follows a log that breaks off."""

import json
import signal
import subprocess
import sys
import time
from functools import partial
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import boto3
import pytest
from moto import mock_aws

from pulumi_ray.cli import main
from pulumi_ray.core.errors import CommandError
from pulumi_ray.live.logs import lines
from pulumi_ray.live.logs.lines import Note
from pulumi_ray.live.logs.ray_files import RayFiles
from pulumi_ray.live.tunnel import Dashboard
from sandbox.web import QuietHandler, serving

pytestmark = pytest.mark.slow

ON_EC2 = {"platform": "ec2", "cluster": "ray-a", "head": "", "region": "us-east-1"}
ON_KUBERNETES = {"platform": "kubernetes", "kubectl_flags": [], "namespace": "ray", "name": "a"}
# Prints what `answers.json` has for its first words, each of a list in turn.
KUBECTL = """
import json, pathlib, sys
file = pathlib.Path(sys.argv[0]).with_name("answers.json")
answers, words = json.loads(file.read_text()), " ".join(sys.argv[1:])
key = next((key for key in answers if key in words), None)
if key is None:
    sys.exit(print("" if "--ignore-not-found" in words else '{"items": []}', end=""))
answer = answers[key].pop(0) if len(answers[key]) > 1 else answers[key][0]
file.write_text(json.dumps(answers))
print(answer if isinstance(answer, str) else json.dumps(answer), end="")
sys.exit("error: unexpected EOF" if str(answer).endswith("cut\\n") else 0)
"""
FAILED = {
    "metadata": {"name": "a", "namespace": "ray", "creationTimestamp": "1"},
    "status": {"jobDeploymentStatus": "Failed", "reason": "AppFailed", "message": "the last line"},
}


@pytest.fixture
def logs(tmp_path, monkeypatch, capsys):
    """Runs the command on a stack whose cluster `a` has this connection."""
    scripts = {
        "pulumi": f"#!/bin/sh\n/bin/cat {tmp_path}/outputs",
        "kubectl": f"#!{sys.executable} -S\n{KUBECTL}",
        **dict.fromkeys(("aws", "session-manager-plugin"), "#!/bin/sh\nexit 1"),
    }
    for name, script in scripts.items():
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(lines, "POLL_SECONDS", 0.02)

    def run(connection, *words, answers=(), status=0):
        outputs = connection and {"a": connection | {"dashboard_port": 8265}}
        (tmp_path / "outputs").write_text(json.dumps(outputs))
        (tmp_path / "answers.json").write_text(json.dumps(dict(answers)))
        assert main(["logs", "a", *words]) == status, capsys.readouterr()
        return capsys.readouterr()

    return run


def submitter(name, state):
    status = {"containerStatuses": [{"name": "submitter", "state": {state: {"at": "1"}}}]}
    metadata = {"name": name, "uid": name, "creationTimestamp": "1"}
    return {"metadata": metadata, "spec": {"containers": [{"name": "submitter"}]}, "status": status}


def stamped(*texts, start=0):
    return "".join(f"2030-01-01T00:00:00.{n:09}Z {t}\n" for n, t in enumerate(texts, start))


JOB = ON_KUBERNETES | {"kind": "RayJob"}


def test_a_jobs_output_comes_from_its_submitter_then_its_status_then_its_record(logs):
    answers = {
        "rayjob.ray.io a": [FAILED],
        "job-name=a": [{"items": [submitter("one", "terminated")]}],
        "logs one": [stamped("first", "\x1b[31mred\x1b[0m\x07")],
        "configmap a-run": [{"metadata": {"annotations": {"pulumi-ray/failure": "recorded"}}}],
    }
    assert logs(JOB, answers=answers).out == "first\nred\n"
    answers["logs one"] = ["unable to retrieve container logs for containerd://1"]
    assert logs(JOB, answers=answers).out.endswith("(AppFailed). the last line\n")
    del answers["rayjob.ray.io a"]
    assert logs(JOB, answers=answers).out == "recorded\n"
    assert "With `wait: true`" in logs(JOB, status=2).err


def test_following_outlasts_a_cut_stream_and_a_retry_and_repeats_no_line(logs):
    running = FAILED | {"status": {"jobStatus": "RUNNING"}}
    one, two = submitter("one", "running"), submitter("two", "terminated")
    answers = {
        "rayjob.ray.io a": [running, running, FAILED],
        "job-name=a": [{"items": [one]}, {"items": [two]}],
        "get pod one": [submitter("one", "terminated")],
        "logs one": [stamped("a", "cut"), stamped("cut", "b", start=1)],
        "logs two": [stamped("again")],
    }
    said = logs(JOB, "--follow", answers=answers)
    assert said.out.split() == ["a", "cut", "b", "again"]
    assert "has failed (AppFailed)" in said.err


def test_a_schedule_gives_its_latest_run_or_the_one_that_is_named(logs):
    runs = [FAILED | {"metadata": {"name": f"a-{n}", "creationTimestamp": n}} for n in "12"]
    answers = {"cronjob-name=a": [{"items": runs}], "rayjob.ray.io a-": [FAILED]}
    for n in "12":
        answers[f"job-name=a-{n}"] = [{"items": [submitter(f"run{n}", "terminated")]}]
        answers[f"logs run{n}"] = [stamped(n)]
    schedule = JOB | {"kind": "RayCronJob"}
    assert logs(schedule, answers=answers).out == "2\n"
    assert logs(schedule, "a-1", answers=answers).out == "1\n"
    assert "a-2 and a-1" in logs(schedule, "yesterday", answers=answers, status=2).err


def test_a_reader_that_leaves_ends_it_and_its_kubectl_in_silence(logs, tmp_path):
    answers = {
        "rayjob.ray.io a": [FAILED],
        "job-name=a": [{"items": [submitter("one", "terminated")]}],
        "logs one": [stamped(*["line"] * 30_000)],
    }
    logs(JOB, answers=answers)
    script = f"{sys.executable} -m pulumi_ray.cli logs a | {{ read -r first; echo $first; }}"
    done = subprocess.run(["/bin/sh", "-c", script], capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("line\n", "From container submitter of pod one.\n")


def test_ctrl_c_ends_the_wait_for_a_job_in_silence(logs):
    waiting = {"rayjob.ray.io a": [FAILED | {"status": {}}]}
    assert "has not started. Add --follow." in logs(JOB, answers=waiting, status=2).err
    # A shell that runs the tests in the background hands SIGINT down as ignored.
    listening = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    argv = [sys.executable, "-m", "pulumi_ray.cli", "logs", "a", "--follow"]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True, preexec_fn=listening) as process:
        assert process.stderr.readline() == "Waiting for the job a to start.\n"
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (130, "")


def test_a_cluster_on_ec2_that_is_gone_is_read_from_cloudwatch(logs, monkeypatch):
    folder = "i-0a__tmp_ray_session_1_logs_"
    streams = {
        f"{folder}job-driver-old.log": "older",
        f"{folder}job-driver-a_b.log": "newer\nlast",
        f"{folder}monitor.log": "scaling",
        f"{folder}log_monitor.log": "not the autoscaler",
        f"{folder}setup-cpu-i-0b.log": "of cpu",
        f"{folder}setup-cpu-big-i-0c.log": "of cpu-big",
        "i-0a_journal": "booting",
    }
    types = {"available_node_types": {"h": {}, "cpu": {}, "cpu-big": {}}, "head_node_type": "h"}
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    with mock_aws():
        s3, cloudwatch = (boto3.client(service, "us-east-1") for service in ("s3", "logs"))
        s3.create_bucket(Bucket="ray-a")
        s3.put_object(Bucket="ray-a", Key="cluster.yaml", Body=json.dumps(types))
        said = logs(ON_EC2, status=2).err
        assert "is suspended" in said
        assert "Set `logs: {retention_days: 30}`" in said

        config = types | {"metadata": {"logs": {"group": "g"}}}
        s3.put_object(Bucket="ray-a", Key="cluster.yaml", Body=json.dumps(config))
        cloudwatch.create_log_group(logGroupName="g")
        for number, (name, text) in enumerate(streams.items()):
            stream = {"logGroupName": "g", "logStreamName": name}
            cloudwatch.create_log_stream(**stream)
            event = {"timestamp": int(time.time() * 1000) + number * 1000, "message": text}
            cloudwatch.put_log_events(**stream, logEvents=[event])
        for words, expected in {
            "--follow": "newer\nlast",
            "--follow old": "older",
            "--autoscaler": "scaling",
            "--setup cpu": "of cpu",
            "--setup i-0c": "of cpu-big",
            "--setup head": "booting",
        }.items():
            assert logs(ON_EC2, *words.split()).out == f"{expected}\n"
        assert "Did you mean cpu?" in logs(ON_EC2, "--setup", "cpus", status=2).err
        assert "--log-group-name-prefix ray-a-logs" in logs({}, status=2).err
        assert logs({}, "a/b", "--log-group", "g").out == "newer\nlast\n"


def test_following_through_the_dashboard_loses_and_repeats_nothing(monkeypatch):
    """Each stream starts at the top and breaks off, and the last bytes come with the job's end."""
    output, streams = "één\r\n10%\r99%\nend".encode(), []

    class Handler(QuietHandler):
        def do_GET(self):
            url = urlsplit(self.path)
            status = "FAILED" if len(streams) > 3 else "RUNNING"
            job = {"submission_id": "j", "status": status, "entrypoint": "x", "driver_node_id": "n"}
            body = json.dumps([job] if url.path == "/api/jobs/" else job).encode()
            if url.path.startswith("/api/v0/logs/"):
                assert parse_qs(url.query)["filename"] == ["job-driver-j.log"]
                streams.append(url.path)
                body = output if url.path.endswith("file") else output[: 3 * len(streams)]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(body)

    monkeypatch.setattr(lines, "POLL_SECONDS", 0.02)
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as server:
        files = RayFiles(Dashboard(server.server_port), None, follow=True)
        read = list(files.job(None))
        with pytest.raises(CommandError, match="has no job other"):
            list(files.job("other"))
    assert [line for line in read if not isinstance(line, Note)] == ["één", "10%", "99%", "end"]
    assert read[-1] == "The job is FAILED."
