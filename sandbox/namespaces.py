"""Isolated Linux namespaces, and the TCP relays that are their only connection."""

import ctypes
import os
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from sandbox.processes import wait_until
from sandbox.tools import UnavailableError

ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
UNSHARE = ("unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child")
# Drops the capabilities that no namespace confines.
CONFINED = (
    "setpriv",
    "--bounding-set=-sys_module,-sys_time,-sys_rawio,-syslog,-audit_control,-audit_read",
)

_TOOLS = ("unshare", "nsenter", "setpriv", "ip", "pivot_root", "chroot", "apt-get")


class CannotBootError(UnavailableError):
    """The rest of the sandbox may still work."""


def check_machine(purpose: str) -> None:
    """Raise `CannotBootError`, with the reason, unless this machine can create the namespaces."""
    if sys.platform != "linux" or os.geteuid():
        raise CannotBootError(f"{purpose} needs root on Linux")
    if missing := [tool for tool in _TOOLS if not shutil.which(tool, path=ENV["PATH"])]:
        raise CannotBootError(f"{purpose} needs {', '.join(missing)}")
    if not ((cgroup := _own_cgroup()) and os.access(cgroup, os.W_OK)):
        raise CannotBootError(f"{purpose} needs a writable cgroup v2 hierarchy")
    bridge = ["ip", "link", "add", "name", "trial", "type", "bridge"]
    trial = subprocess.run([*UNSHARE, *bridge], env=ENV, capture_output=True, text=True)
    if trial.returncode:
        raise CannotBootError(f"{purpose} needs namespaces: {trial.stderr.strip()}")


def _own_cgroup() -> Path | None:
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    for _, place, kind, *_ in mounts:
        if kind == "cgroup2":
            return Path(place + Path("/proc/self/cgroup").read_text().split("0::")[1].strip())
    return None


@contextmanager
def new_cgroup(name: str) -> Iterator[Path]:
    """A cgroup below this process's own. Whatever runs in it must exit within the block."""
    cgroup = Path(str(_own_cgroup()), name)
    cgroup.mkdir()
    try:
        if not (cgroup / "cgroup.kill").exists():
            raise CannotBootError("the sandbox's namespaces need Linux 5.14 or later")
        yield cgroup
    finally:
        remove_cgroup(cgroup)


def remove_cgroup(cgroup: Path) -> None:
    def is_gone() -> bool:
        for folder, _, _ in os.walk(cgroup, topdown=False):
            with suppress(OSError):  # busy until its processes have died
                Path(folder).rmdir()
        return not cgroup.exists()

    wait_until(is_gone, f"the processes in {cgroup} to exit")


def socket_in(namespace: Path) -> socket.socket:
    """A TCP socket in a network namespace. Only a throwaway thread enters it."""

    def create() -> socket.socket:
        with namespace.open("rb") as handle:
            if ctypes.CDLL(None, use_errno=True).setns(handle.fileno(), 0):
                raise OSError(ctypes.get_errno(), f"cannot enter {namespace}")
        return socket.socket()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(create).result()


@contextmanager
def relaying(
    listener: socket.socket, target: tuple[str, int], new_socket: Callable[[], socket.socket]
) -> Iterator[None]:
    """Pass each connection to a bound socket on to `target`, which may be in another namespace."""

    def copy(source: socket.socket, sink: socket.socket) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def serve(client: socket.socket) -> None:
        with suppress(OSError), client, new_socket() as server:
            server.connect(target)
            answers = threading.Thread(target=copy, args=(server, client), daemon=True)
            answers.start()
            copy(client, server)
            answers.join()

    def accept() -> None:
        with suppress(OSError):  # the listener was shut down
            while True:
                threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()

    listener.listen(128)
    threading.Thread(target=accept, daemon=True).start()
    try:
        yield
    finally:
        listener.shutdown(socket.SHUT_RDWR)
