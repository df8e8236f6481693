"""Child processes that never outlive whoever started them."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Argv = Sequence[str | Path]

# prctl(PR_SET_PDEATHSIG, SIGKILL), in a process of its own since preexec_fn is unsafe with threads.
_DIE_WITH_PARENT = """
import ctypes, os, sys
ctypes.CDLL(None).prctl(1, 9)
if os.getppid() == int(sys.argv[1]):
    os.execvp(sys.argv[2], sys.argv[2:])
"""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_until(
    predicate: Callable[[], T], what: str, timeout: float = 60, pause: float = 0.05
) -> T:
    """Poll the predicate, and return its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what} after {timeout:g} s")
        time.sleep(pause)
    return value


def kill_with_parent(argv: Argv) -> list[str]:
    """Wrap a command so that Linux kills it when the thread that started it exits."""
    wrapper = [sys.executable, "-ISc", _DIE_WITH_PARENT, str(os.getpid())]
    return [*(wrapper if sys.platform == "linux" else []), *map(str, argv)]


@contextmanager
def running(
    argv: Argv, *, log: Path, env: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a server for the length of the block, with its output in `log`."""
    with log.open("ab") as output:
        # In its own session Ctrl-C does not reach it, so its clients can wind down first.
        process = subprocess.Popen(
            kill_with_parent(argv),
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        process.kill()  # its state is thrown away, so a graceful stop would only be slower
        process.wait()


def run(
    argv: Argv, *, cwd: Path, env: Mapping[str, str], capture: bool = True
) -> subprocess.CompletedProcess[str]:
    """Run a command to completion, and then kill all its descendants, even on Ctrl-C."""
    output = subprocess.PIPE if capture else None
    with subprocess.Popen(
        kill_with_parent(argv),
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        encoding="utf-8",
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate()
        finally:
            process.kill()
            _kill_descendants(process.pid)
    return subprocess.CompletedProcess(argv, process.returncode, stdout or "", stderr or "")


def _kill_descendants(leader: int) -> None:
    # Pulumi gives each plugin a process group of its own, but they all keep its session id.
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(ProcessLookupError, PermissionError):
            if os.getsid(int(entry.name)) == leader:
                os.kill(int(entry.name), signal.SIGKILL)
