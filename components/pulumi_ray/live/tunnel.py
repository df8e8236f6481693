"""A dashboard on a free local port, for as long as this process needs it and no longer."""

import http.client
import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from typing import Any

from pulumi_ray.core.errors import CommandError, PulumiRayError
from pulumi_ray.live.cluster import Cluster
from pulumi_ray.live.programs import Command, is_access_denied, program_error

HOST = "127.0.0.1"
TIMEOUT_SECONDS = 45
# Session Manager ends a session after one to 60 idle minutes, and so do proxies on the way.
KEEP_ALIVE_SECONDS = 20
RECONNECT_SECONDS = 120  # after which a tunnel counts as lost
POLL_SECONDS = 1.0
_MAX_MISSES = 4  # a dashboard that is merely slow must not cost a command its connections
_QUIET_STREAM_SECONDS = 600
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


class Dashboard:
    """Ray's REST API on a local port."""

    def __init__(self, port: int) -> None:
        self.url, self._port = f"http://{HOST}:{port}", port

    def get(self, path: str, token: str | None) -> Any:
        """Return the dashboard's JSON, or None if this Ray has no such page."""
        body = b"".join(self.stream(path, token, timeout=15))
        return json.loads(body) if body else None

    def stream(
        self, path: str, token: str | None, timeout: float = _QUIET_STREAM_SECONDS
    ) -> Iterator[bytes]:
        """Yield a page as it arrives, or nothing if this Ray has no such page."""
        try:
            with self._request(path, token, timeout) as response:
                if response.status == 200:
                    yield from iter(response.read1, b"")
                    if response.length:
                        raise http.client.IncompleteRead(b"", response.length)
                elif response.status not in _NO_SUCH_PAGE:
                    raise _refusal(path, response)
        except _NO_ANSWER as error:
            raise DashboardError(
                f"The dashboard does not answer: {error}", "See its log."
            ) from None

    def answers(self) -> bool:
        with suppress(*_NO_ANSWER), self._request("/api/version", None, 15) as response:
            response.read()
            return True
        return False

    @contextmanager
    def _request(
        self, path: str, token: str | None, timeout: float
    ) -> Iterator[http.client.HTTPResponse]:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        with closing(http.client.HTTPConnection(HOST, self._port, timeout=timeout)) as connection:
            connection.request("GET", path, headers=headers)
            with connection.getresponse() as response:
                yield response


def _refusal(path: str, response: http.client.HTTPResponse) -> DashboardError:
    if response.status in (401, 403):
        fix = "A head reads its token only when it starts, so restart it."
        return DashboardError("The dashboard rejects the token", fix)
    reason = response.read().decode(errors="replace").strip().rpartition("\n")[2][:300]
    cause = f"The dashboard answers {path.partition('?')[0]} with {response.status}: {reason}"
    return DashboardError(cause, "See its log.")


class _Forwarder:
    """One run of the program that forwards the port."""

    def __init__(self, command: Command) -> None:
        self._program = command.argv[0]
        self._log = tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _EXIT_WITH_PARENT, "sh", *command.argv],
            env=command.env,
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,  # out of the reach of Ctrl-C
        )

    def exit_error(self) -> CommandError | None:
        """Return the error that explains why the program has exited, if it has."""
        if self._process.poll() is None:
            return None
        self._log.seek(0)
        output = self._log.read()
        if is_access_denied(output):
            return program_error(self._program, output, "See the rights in docs/permissions.md.")
        return program_error(self._program, output, "Check that the head is up.", DashboardError)

    def close(self) -> None:
        if self._log.closed:
            return
        self._process.communicate()  # closes its input, and waits
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._log.close()


class Tunnel(Dashboard):
    """Keeps a port forwarded: it is never idle, and it is opened again if it breaks."""

    def __init__(self, port: int, forward_command: Callable[[int], Command]) -> None:
        super().__init__(port)
        self._forward_command = forward_command
        self._forwarder: _Forwarder | None = None
        self._lock, self._closed = threading.Lock(), threading.Event()
        self.lost: PulumiRayError | None = None
        """Why the tunnel has been down for `RECONNECT_SECONDS`, while it is."""

    def open(self) -> None:
        command = self._forward_command(self._port)
        with self._lock:
            if self._closed.is_set():
                return
            if self._forwarder:
                self._forwarder.close()
            self._forwarder = _Forwarder(command)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not self.answers():
            if error := self._exit_error():
                raise error
            if time.monotonic() >= deadline:
                cause = f"The dashboard gave no answer in {TIMEOUT_SECONDS} seconds"
                raise DashboardError(cause, "Check that Ray runs, with `pulumi-ray shell`.")
            if self._closed.wait(0.2):
                return

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            if self._forwarder:
                self._forwarder.close()

    def keep_alive(self) -> None:
        """Run until the tunnel is closed."""
        misses, last_ping = 0, time.monotonic()
        while not self._closed.wait(POLL_SECONDS):
            if time.monotonic() - last_ping >= KEEP_ALIVE_SECONDS:
                misses, last_ping = 0 if self.answers() else misses + 1, time.monotonic()
            # A plugin that could not resume its session stays, and forwards nothing.
            if misses >= _MAX_MISSES or self._exit_error():
                self._reopen()
                misses = 0

    def _reopen(self) -> None:
        deadline = time.monotonic() + RECONNECT_SECONDS
        while True:
            try:
                self.open()
            except PulumiRayError as error:
                self.lost = error if time.monotonic() >= deadline else None
                if not self._closed.wait(5 * POLL_SECONDS):
                    continue
            else:
                self.lost = None
            return

    def _exit_error(self) -> CommandError | None:
        with self._lock:
            if self._closed.is_set() or not self._forwarder:
                return None
            return self._forwarder.exit_error()


@contextmanager
def open_tunnel(forward_command: Callable[[int], Command]) -> Iterator[Tunnel]:
    """Forward a free local port, with the command that `forward_command` returns for it."""
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    with closing(Tunnel(port, forward_command)) as tunnel:
        tunnel.open()
        threading.Thread(target=tunnel.keep_alive, daemon=True).start()
        yield tunnel


@contextmanager
def connect(
    open_cluster: Callable[[], AbstractContextManager[Cluster]],
) -> Iterator[tuple[Tunnel, str | None]]:
    """Yield a lasting tunnel and its token. Each attempt logs in, and finds the head, anew."""
    with ExitStack() as opened:
        cluster: Cluster

        def forward_command(port: int) -> Command:
            nonlocal cluster
            opened.close()
            cluster = opened.enter_context(open_cluster())
            return cluster.forward_command(port)

        with open_tunnel(forward_command) as tunnel:
            yield tunnel, cluster.token()
