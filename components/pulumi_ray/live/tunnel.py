"""A dashboard on a free local port, for as long as this process needs it and no longer."""

import http.client
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import IO, Any

from pulumi_ray.core.errors import CommandError
from pulumi_ray.live.programs import Command, is_access_denied, program_error

HOST = "127.0.0.1"
TIMEOUT_SECONDS = 45
# Our end of its input closes even if we are killed. On SIGINT, Session Manager ends its session.
_EXIT_WITH_PARENT = """
exec 3<&0 </dev/null
(read -r _ <&3; kill -INT 0; sleep 3; kill -KILL 0) &
exec "$@" 3<&-
"""
_NO_SUCH_PAGE = (404, 501)  # the second is Ray's answer where Serve is not installed
_NO_ANSWER = (OSError, http.client.HTTPException)


class DashboardError(CommandError):
    """The cluster is failing, and not this machine or its user's rights."""


class Tunnel:
    def __init__(
        self, program: str, port: int, process: subprocess.Popen[bytes], log: IO[str]
    ) -> None:
        self.url = f"http://{HOST}:{port}"
        self._program, self._port, self._process, self._log = program, port, process, log

    def get(self, path: str, token: str | None) -> Any:
        """Return the dashboard's JSON, or None if this Ray has no such page."""
        try:
            status, body = self._request(
                path, {"Authorization": f"Bearer {token}"} if token else {}
            )
        except _NO_ANSWER as error:
            raise DashboardError(
                f"The dashboard does not answer: {error}", "See its log."
            ) from None
        if status in (401, 403):
            fix = "A head reads its token only when it starts, so restart it."
            raise DashboardError("The dashboard rejects the token", fix)
        if status not in (200, *_NO_SUCH_PAGE):
            reason = body.decode(errors="replace").strip().rpartition("\n")[2][:300]
            raise DashboardError(
                f"The dashboard answers {path} with {status}: {reason}", "See its log."
            )
        return json.loads(body) if status == 200 else None

    def exit_error(self) -> CommandError:
        """Wait until the tunnel exits by itself, and return the error that explains why."""
        self._process.wait()
        self._log.seek(0)
        output = self._log.read()
        if is_access_denied(output):
            return program_error(self._program, output, "See the rights in docs/permissions.md.")
        return program_error(self._program, output, "Check that the head is up.", DashboardError)

    def wait_until_open(self) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            with suppress(*_NO_ANSWER):
                self._request("/api/version", {})
                return
            if self._process.poll() is not None:
                raise self.exit_error()
            time.sleep(0.2)
        cause = f"The dashboard gave no answer in {TIMEOUT_SECONDS} seconds"
        raise DashboardError(cause, "Check that Ray runs, with `pulumi-ray shell`.")

    def _request(self, path: str, headers: dict[str, str]) -> tuple[int, bytes]:
        with closing(http.client.HTTPConnection(HOST, self._port, timeout=15)) as connection:
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read()


@contextmanager
def open_tunnel(forward_command: Callable[[int], Command]) -> Iterator[Tunnel]:
    """Forward a free local port, with the command that `forward_command` returns for it."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    argv, env = forward_command(port)
    with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as log:
        process = subprocess.Popen(
            ["/bin/sh", "-c", _EXIT_WITH_PARENT, "sh", *argv],
            env=env,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,  # out of the reach of Ctrl-C
        )
        try:
            tunnel = Tunnel(argv[0], port, process, log)
            tunnel.wait_until_open()
            yield tunnel
        finally:
            process.communicate()  # closes its input, and waits
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
