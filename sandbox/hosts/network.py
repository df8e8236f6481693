"""The namespaces that hold every host, with their bridge and its one relay to moto."""

import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sandbox.namespaces import ENV, UNSHARE, CannotBootError, new_cgroup, relaying, socket_in
from sandbox.processes import running, wait_until

RELAY = ("198.18.0.1", 4566)  # in a range that is set aside for tests, so in no VPC
ECR = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"  # to a host, this is the relay's address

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
            raise CannotBootError(
                f"booting instances needs overlayfs and nftables: {error}"
            ) from None

    def seen_inside(self, path: Path) -> Path:
        return self._proc / "root" / path.relative_to("/")


@contextmanager
def network(workdir: Path, moto: tuple[str, int]) -> Iterator[Network]:
    log = workdir / "network.log"
    # With SIGCHLD ignored, the first process reaps orphans without doing anything.
    script = f"{_BRIDGE}echo ready; exec env --ignore-signal=CHLD sleep infinity"
    with (
        new_cgroup(workdir.parent.name) as cgroup,
        running([*UNSHARE, "sh", "-ec", script], log=log, env=ENV) as process,
    ):
        wait_until(lambda: process.poll() is not None or log.read_text(), "the bridge")
        if log.read_text() != "ready\n":
            raise CannotBootError(f"cannot create a bridge: {log.read_text()}")
        bridge = Network(process.pid, cgroup)
        with socket_in(bridge.namespace) as listener:
            listener.bind(RELAY)
            with relaying(listener, moto, socket.socket):
                yield bridge
