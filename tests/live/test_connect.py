"""A tunnel that lasts, and Ray's commands through it."""

import json
import os
import subprocess
import sys
import time
from contextlib import nullcontext
from http.server import HTTPServer
from pathlib import Path
from types import SimpleNamespace

import botocore.session
import pytest
from botocore.credentials import ReadOnlyCredentials

from pulumi_ray.cli import connect, ray_cli
from pulumi_ray.core.errors import CommandError
from pulumi_ray.live import tunnel
from pulumi_ray.live.aws import login_environment
from pulumi_ray.live.programs import Command
from sandbox.processes import wait_until
from sandbox.web import QuietHandler, serving

pytestmark = pytest.mark.slow

IDLE_SECONDS = 2
# As Session Manager, it ends a session that has been idle. It answers with the keys that it got.
SESSION = f"""
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(sys.argv[2].encode())
        self.server.is_cut = self.path == "/cut"
server = http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
server.timeout, server.handle_timeout, server.is_cut = {IDLE_SECONDS}, sys.exit, False
while not server.is_cut:
    server.handle_request()
"""


@pytest.fixture
def logins(monkeypatch):
    monkeypatch.setattr(tunnel, "KEEP_ALIVE_SECONDS", 0.1, raising=False)
    monkeypatch.setattr(tunnel, "POLL_SECONDS", 0.05, raising=False)
    return []


def session(port, keys):
    return Command([sys.executable, "-c", SESSION, str(port), str(keys)])


def test_a_quiet_tunnel_keeps_its_session(logins):
    def forward_command(port):
        logins.append(port)
        return session(port, len(logins))

    with tunnel.open_tunnel(forward_command) as dashboard:
        time.sleep(IDLE_SECONDS + 0.5)
        assert dashboard.get("/", None) == 1


def test_a_broken_tunnel_opens_again_with_a_new_login_or_says_why_not(logins, monkeypatch):
    def open_cluster():
        logins.append(keys := len(logins) + 1)
        if keys > 2:
            raise CommandError("The head is terminated", "Launch another.")
        forward = {"forward_command": lambda port: session(port, keys), "token": lambda: "t"}
        return nullcontext(SimpleNamespace(**forward))

    monkeypatch.setattr(tunnel, "RECONNECT_SECONDS", 0)
    with tunnel.connect(open_cluster) as (dashboard, _):
        assert dashboard.get("/cut", None) == 1
        wait_until(lambda: len(logins) == 2 and dashboard.answers(), "a second session", 20)
        assert (dashboard.get("/cut", None), dashboard.lost) == (2, None)
        wait_until(lambda: "terminated" in str(dashboard.lost), "the cause of its loss", 20)


def test_the_plugin_gets_a_login_that_it_can_renew_or_else_keys(fake_aws, monkeypatch, tmp_path):
    config = tmp_path / "config"
    config.write_text("[profile ci]\nrole_arn = arn:role\nweb_identity_token_file = token\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    session = botocore.session.Session(profile="ci")
    env = login_environment(session)
    assert (env["AWS_PROFILE"], env.get("AWS_ACCESS_KEY_ID")) == ("ci", None)

    session.set_credentials("assumed", "secret", "token")  # as after the provider's own roles
    assert login_environment(session)["AWS_ACCESS_KEY_ID"] == "assumed"


def test_a_role_that_is_assumed_with_the_environments_keys_is_passed_as_keys(
    fake_aws, monkeypatch, tmp_path
):
    config = tmp_path / "config"
    config.write_text("[profile ci]\nrole_arn = arn:role\ncredential_source = Environment\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    session = botocore.session.Session(profile="ci")
    keys = ReadOnlyCredentials("assumed", "secret", "token")
    monkeypatch.setattr(session.get_credentials(), "get_frozen_credentials", lambda: keys)
    assert login_environment(session).get("AWS_ACCESS_KEY_ID") == "assumed"


@pytest.fixture
def connected(tmp_path, monkeypatch):
    """Runs a command as `connect` does, with a `ray` that only says that it ran."""

    class Handler(QuietHandler):
        def do_GET(self):
            is_right = self.path == "/api/cluster_status?format=1"
            is_right &= self.headers["Authorization"] == "Bearer t"
            self.send_response(200 if is_right else 401)
            self.end_headers()
            self.wfile.write(json.dumps({"data": {"clusterStatus": "0.0/4.0 CPU"}}).encode())

    (tmp_path / "ray").write_text('#!/bin/sh\necho "Ray ran $*"\n')
    (tmp_path / "ray").chmod(0o755)
    (tmp_path / "shlex.py").write_text("raise SystemExit('a module of the user')")
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    with serving(HTTPServer(("127.0.0.1", 0), Handler)) as server:
        env = connect._command_env(f"http://127.0.0.1:{server.server_port}", "t")

        def run(*argv):
            with ray_cli.through_tunnel(Command(argv, env)) as command:
                done = subprocess.run(
                    command.argv, env=command.env, cwd=tmp_path, capture_output=True, text=True
                )
            return done.returncode, done.stdout, done.stderr

        yield run


def test_ray_status_is_answered_from_the_dashboard(connected, tmp_path):
    assert connected(str(Path(tmp_path, "ray")), "status") == (0, "0.0/4.0 CPU\n", "")
    script = "ray status; ray job list; ray status --address=a:1"
    assert connected("sh", "-c", script)[1].splitlines() == [
        "0.0/4.0 CPU",
        "Ray ran job list",
        "Ray ran status --address=a:1",
    ]


def test_another_command_that_needs_the_gcs_says_where_to_run_it(connected):
    status, _, said = connected("ray", "memory")
    assert (status, said.count("\n")) == (2, 1)
    assert "Run `pulumi-ray shell`" in said
