"""One booted instance. Its disk and network interface persist while its systemd restarts."""

import os
import signal
import subprocess
import threading
import tty
from contextlib import suppress
from pathlib import Path

from sandbox.hosts.disk import write_disk
from sandbox.hosts.network import Network
from sandbox.namespaces import CONFINED, ENV, remove_cgroup
from sandbox.processes import wait_until

_CREATE = """
cd "$1"
mkdir root work
mount -t overlay -o "lowerdir=$2,upperdir=disk,workdir=work,volatile" overlay root
touch net
unshare --net=net ip link set lo up
"""
_PLUG_IN = """
ip link add name "$2" up master bridge0 type veth peer name eth0 address "$4" netns "$1/net"
nsenter --net="$1/net" sh -ec "
  ip address add $3/32 dev eth0; ip link set eth0 up; ip route add default dev eth0"
"""


def first_process(cgroup: Path) -> int | None:
    """The pid of a host's systemd, once it runs."""
    with suppress(OSError):
        for pid in (cgroup / "init.scope/cgroup.procs").read_text().split():
            if "\t1\nNSpgid" in Path(f"/proc/{pid}/status").read_text():
                return int(pid)
    return None


class Host:
    def __init__(
        self, network: Network, image: list[Path], folder: Path, address: str, user_data: bytes
    ) -> None:
        """The folder's name is the instance's id."""
        self.address, self.boots = address, 0
        self.namespace = network.seen_inside(folder / "net")
        self._network, self._folder = network, folder
        self._cgroup, self._link = network.cgroup / folder.name, f"v{folder.name[-14:]}"
        self._rules, self._console = "", bytearray()
        self._process: subprocess.Popen[bytes] | None = None
        write_disk(folder / "disk", folder.name, address, user_data)
        network.shell(_CREATE, folder, ":".join(map(str, image)))
        # A successor at the same address must match what its neighbours remember.
        hardware = "02:00:" + ":".join(f"{int(part):02x}" for part in address.split("."))
        network.shell(_PLUG_IN, folder, self._link, address, hardware)
        # systemd and its journal write only to a console that is a terminal.
        reader, self._terminal = os.openpty()
        tty.setraw(self._terminal)
        threading.Thread(target=self._read_console, args=(reader,), daemon=True).start()

    @property
    def console(self) -> str:
        """The last 64 KiB, as EC2 keeps."""
        return self._console[-65536:].decode(errors="replace").replace("\r", "")

    def _read_console(self, reader: int) -> None:
        with suppress(OSError):  # the terminal was closed
            while data := os.read(reader, 65536):
                self._console += data
        os.close(reader)

    def set_firewall(self, rules: str) -> None:
        if rules != self._rules:
            script = 'nsenter --net="$1/net" chroot "$1/root" nft "$2"'
            self._network.shell(script, self._folder, rules)
            self._rules = rules

    def power_on(self) -> None:
        remove_cgroup(self._cgroup)
        self._cgroup.mkdir()
        self._process = subprocess.Popen(
            [
                *self._network.enter,
                *("nsenter", f"--net={self._folder}/net", *CONFINED),
                *("unshare", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child"),
                *("sh", Path(__file__).with_name("init.sh")),
                *(self._folder / "root", self._cgroup, os.ttyname(self._terminal)),
            ],
            env=ENV,
            stdin=subprocess.DEVNULL,
            stdout=self._terminal,
            stderr=self._terminal,
            start_new_session=True,
        )
        self.boots += 1

    @property
    def state(self) -> str:
        """`on`, `off` if the sandbox stopped it, or `rebooting` or `halted` if the host did."""
        if self._process is None:
            return "off"
        # In a pid namespace, a reboot ends the first process with SIGHUP.
        return {None: "on", -signal.SIGHUP: "rebooting"}.get(self._process.poll(), "halted")

    @property
    def pid(self) -> int | None:
        return first_process(self._cgroup)

    def power_off(self) -> None:
        def is_off() -> bool:
            (self._cgroup / "cgroup.kill").write_text("1")
            return self.state != "on"

        if self._process:
            wait_until(is_off, f"{self._folder.name} to stop")
            self._process = None

    def unplug(self) -> None:
        """Free the address and the disk."""
        self.power_off()
        script = 'ip link delete "$2"; cd "$1"; umount --lazy net root; rm -rf disk docker work'
        self._network.shell(script, self._folder, self._link)

    def close(self) -> None:
        self.power_off()
        os.close(self._terminal)
