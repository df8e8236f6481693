"""The namespaces that hold every host, with their bridge and its one relay to moto."""

import ctypes
import os
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from sandbox.processes import running, wait_until
from sandbox.tools import Unavailable

RELAY = ("198.18.0.1", 4566)  # in a range that is set aside for tests, so in no VPC
ENV = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}

_TOOLS = ("unshare", "nsenter", "setpriv", "ip", "pivot_root", "chroot", "apt-get")
_UNSHARE = ("unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child")
# Every address counts as being on the bridge, so nothing needs a router and nothing leaves.
_BRIDGE = f"""
ip link set lo up
ip link add name bridge0 address 02:01:00:00:00:01 type bridge
ip address add {RELAY[0]}/32 dev bridge0
ip link set bridge0 up
ip route add default dev bridge0
"""
_TRIAL = """
mkdir "$1"; cd "$1"; mkdir root disk work
unshare --mount --net sh -ec '
  mount -t overlay -o "lowerdir=$0,upperdir=disk,workdir=work,volatile" overlay root
  chroot root nft "table inet trial { chain input { ct state established accept; }; }"' "$2"
"""


class CannotBoot(Unavailable):
    """The rest of the sandbox may still work."""


def check_machine() -> None:
    """Raise `CannotBoot`, with the reason, unless hosts can boot here."""
    if sys.platform != "linux" or os.geteuid():
        raise CannotBoot("booting instances needs root on Linux")
    if missing := [tool for tool in _TOOLS if not shutil.which(tool, path=ENV["PATH"])]:
        raise CannotBoot(f"booting instances needs {', '.join(missing)}")
    if not os.access(_own_cgroup(), os.W_OK):
        raise CannotBoot("booting instances needs a writable cgroup v2 hierarchy")
    trial = subprocess.run([*_UNSHARE, "sh", "-ec", _BRIDGE], env=ENV, capture_output=True)
    if trial.returncode:
        raise CannotBoot(f"booting instances needs namespaces: {trial.stderr.decode().strip()}")


def _own_cgroup() -> Path:
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    for _, place, kind, *_ in mounts:
        if kind == "cgroup2":
            return Path(place + Path("/proc/self/cgroup").read_text().split("0::")[1].strip())
    raise CannotBoot("booting instances needs cgroup v2")


def remove_cgroup(cgroup: Path) -> None:
    def is_gone() -> bool:
        for folder, _, _ in os.walk(cgroup, topdown=False):
            with suppress(OSError):  # busy until its processes have died
                Path(folder).rmdir()
        return not cgroup.exists()

    wait_until(is_gone, f"the processes in {cgroup} to end")


class Network:
    """The outer net, mount and pid namespaces, and a cgroup."""

    def __init__(self, pid: int, cgroup: Path) -> None:
        self.cgroup = cgroup
        self._proc = Path(f"/proc/{pid}")
        self.namespace = self._proc / "ns/net"
        self.enter = [
            "nsenter",
            f"--net={self.namespace}",
            f"--mount={self._proc}/ns/mnt",
            f"--pid={self._proc}/ns/pid_for_children",
        ]

    def shell(self, script: str, *args: str | Path) -> None:
        argv = [*self.enter, "sh", "-ec", script, "sh", *args]
        done = subprocess.run(argv, env=ENV, capture_output=True, start_new_session=True)
        if done.returncode:
            raise RuntimeError(f"{script.strip()}\nfailed: {done.stderr.decode()}")

    def try_host(self, image: list[Path], folder: Path) -> None:
        """Find out now, and not at the first launch, if the kernel or file system falls short."""
        try:
            self.shell(_TRIAL, folder, ":".join(map(str, image)))
        except RuntimeError as error:
            raise CannotBoot(f"booting instances needs overlayfs and nftables: {error}") from None

    def seen_inside(self, path: Path) -> Path:
        return self._proc / "root" / path.relative_to("/")


@contextmanager
def network(workdir: Path, moto: tuple[str, int]) -> Iterator[Network]:
    log, cgroup = workdir / "network.log", _own_cgroup() / workdir.parent.name
    # With SIGCHLD ignored, the first process reaps orphans without doing anything.
    script = f"{_BRIDGE}echo ready; exec env --ignore-signal=CHLD sleep infinity"
    cgroup.mkdir()
    try:
        if not (cgroup / "cgroup.kill").exists():
            raise CannotBoot("booting instances needs Linux 5.14 or later")
        with running([*_UNSHARE, "sh", "-ec", script], log=log, env=ENV) as process:
            wait_until(lambda: process.poll() is not None or log.read_text(), "the bridge")
            if log.read_text() != "ready\n":
                raise CannotBoot(f"cannot make a bridge: {log.read_text()}")
            made = Network(process.pid, cgroup)
            with socket_in(made.namespace) as listener:
                listener.bind(RELAY)
                listener.listen(128)
                threading.Thread(target=_relay, args=(listener, moto), daemon=True).start()
                try:
                    yield made
                finally:
                    listener.shutdown(socket.SHUT_RDWR)
    finally:
        remove_cgroup(cgroup)


def socket_in(namespace: Path) -> socket.socket:
    """A TCP socket in a network namespace. Only a throwaway thread enters it."""

    def make() -> socket.socket:
        with namespace.open("rb") as handle:
            if ctypes.CDLL(None, use_errno=True).setns(handle.fileno(), 0):
                raise OSError(ctypes.get_errno(), f"cannot enter {namespace}")
        return socket.socket()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(make).result()


def _relay(listener: socket.socket, target: tuple[str, int]) -> None:
    def copy(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def serve(client: socket.socket) -> None:
        with suppress(OSError), client, socket.create_connection(target) as server:
            answers = threading.Thread(target=copy, args=(server, client), daemon=True)
            answers.start()
            copy(client, server)
            answers.join()

    with suppress(OSError):  # the listener was shut down
        while True:
            threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()
