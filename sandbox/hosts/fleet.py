"""Keeps a host running for each running instance in moto, and lets tests into them."""

import base64
import os
import signal
import subprocess
import tempfile
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sandbox.aws.server import AwsServer
from sandbox.hosts import cloudwatch, docker
from sandbox.hosts.firewall import Json, ruleset
from sandbox.hosts.host import Host
from sandbox.hosts.image import layers
from sandbox.hosts.network import ECR, Network, network
from sandbox.namespaces import CONFINED, ENV, CannotBootError, socket_in
from sandbox.processes import wait_until
from sandbox.tools import UnavailableError

_REGION = "eu-west-1"
_POLL_SECONDS = 1
_LOGS = """
echo '--- journal'; journalctl --no-pager -n 150
tail -v -n 60 /tmp/ray/session_latest/logs/monitor.{log,out,err} 2>/dev/null
"""
_NO_TERMINAL = ("bash: cannot set terminal process group", "bash: no job control")


class CommandError(subprocess.CalledProcessError):
    def __str__(self) -> str:
        return f"{super().__str__()}\n{self.stdout}{self.stderr}"


class Hosts:
    def __init__(self, aws: AwsServer, network: Network, image: list[Path], workdir: Path) -> None:
        self._aws, self._network, self._image, self._workdir = aws, network, image, workdir
        self._ec2 = aws.client("ec2", _REGION)
        self._all: dict[str, Host] = {}
        self._live: dict[str, Host] = {}  # not terminated
        self._consoles: dict[str, str] = {}
        self._lock = threading.Lock()
        self.cgroup = network.cgroup

    def run(
        self,
        instance_id: str,
        command: str,
        user: str = "ubuntu",
        timeout: float = 120,
        check: bool = True,
    ) -> subprocess.CompletedProcess[str]:
        """Run a command as an SSH session would, first waiting for the host to let users in."""
        self._wait_for_login(instance_id)
        result = self._run(instance_id, command, user, timeout)
        if check and result.returncode:
            raise CommandError(result.returncode, command, result.stdout, result.stderr)
        return result

    @contextmanager
    def with_docker(self, name: str, archive: Path) -> Iterator[str]:
        """Hosts that boot from now on have Docker. Yields the image's whole name in ECR."""
        self._image = [docker.layer(), *self._image]
        ecr = self._aws.client("ecr", _REGION)
        docker.list_in_ecr(ecr, name)
        (login,) = ecr.get_authorization_token()["authorizationData"]
        with docker.registry(self._network, login["authorizationToken"], name, archive):
            yield f"{ECR}/{name}"

    def add_cloudwatch_agent(self) -> None:
        """Hosts that boot from now on have a stand-in for it."""
        self._image = [cloudwatch.layer(), *self._image]

    def reboot(self, instance_id: str) -> None:
        """Shut down in good order, and return once the host lets users in again."""
        host = self._wait_for_login(instance_id)
        boots = host.boots
        self._run(instance_id, "systemctl reboot", "root", 60)
        wait_until(lambda: host.boots > boots, f"{instance_id} to shut down", timeout=180)
        self._wait_for_login(instance_id)

    def reaches(self, source_ip: str, host_ip: str, port: int) -> bool:
        """Whether a TCP connection from this address is accepted, under the current rules."""
        self.sync()
        with self._lock, ExitStack() as stack:
            owners = [host for host in self._live.values() if host.address == source_ip]
            if not owners:
                change = 'ip address "$1" "$2/32" dev bridge0'
                self._network.shell(change, "add", source_ip)
                stack.callback(self._network.shell, change, "delete", source_ip)
            namespace = owners[0].namespace if owners else self._network.namespace
            client = stack.enter_context(socket_in(namespace))
            client.bind((source_ip, 0))
            client.settimeout(2)
            return client.connect_ex((host_ip, port)) == 0

    def logs(self, instance_id: str) -> str:
        """The tails of the console and, while the host runs, the journal and autoscaler's log."""
        if (host := self._all.get(instance_id)) is None:
            return f"{instance_id} never booted"
        inside = self._run(instance_id, _LOGS, "root", 30).stdout if host.pid else ""
        return f"--- console of {instance_id}\n{host.console[-8000:]}\n{inside}"

    def _wait_for_login(self, instance_id: str) -> Host:
        self.sync()

        def is_open() -> bool:
            host = self._live.get(instance_id)
            if host is None or host.state == "off":
                raise RuntimeError(f"{instance_id} is not running\n{self.logs(instance_id)}")
            # sshd starts once cloud-init has created the users.
            return bool(pid := host.pid) and Path(f"/proc/{pid}/root/run/sshd.pid").exists()

        wait_until(is_open, f"{instance_id} to boot", timeout=180)
        return self._all[instance_id]

    def _run(
        self, instance_id: str, command: str, user: str, timeout: float
    ) -> subprocess.CompletedProcess[str]:
        argv = [
            *("nsenter", "--all", f"--target={self._all[instance_id].pid}", *CONFINED),
            *(f"--reuid={user}", f"--regid={user}", "--init-groups", "--reset-env"),
            *("sh", "-c", 'cd; exec bash --login -i -c "$0"', command),
        ]
        # Files, since a pipe would be held open by whatever is left running in the background.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            process = subprocess.Popen(
                argv,
                env=ENV,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout)
            if timed_out := process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            out.seek(0)
            err.seek(0)
            stdout, stderr = (file.read().decode(errors="replace") for file in (out, err))
        lines = stderr.splitlines(keepends=True)
        stderr = "".join(line for line in lines if not line.startswith(_NO_TERMINAL))
        if timed_out:
            raise subprocess.TimeoutExpired(command, timeout, stdout, stderr)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def sync(self) -> None:
        """Bring hosts and firewalls into line with moto now. It also happens every second."""
        with self._lock:
            reservations = self._ec2.describe_instances()["Reservations"]
            instances = {
                instance["InstanceId"]: instance
                for reservation in reservations
                for instance in reservation["Instances"]
                if instance["State"]["Name"] not in ("shutting-down", "terminated")
            }
            for name in self._live.keys() - instances.keys():
                self._live.pop(name).unplug()
            if not instances:
                return
            for name in instances.keys() - self._all.keys():
                user_data = base64.b64decode(self._attribute(name, "UserData") or "")
                address, folder = instances[name]["PrivateIpAddress"], self._workdir / name
                host = Host(self._network, self._image, folder, address, user_data)
                self._all[name] = self._live[name] = host
            groups = self._ec2.describe_security_groups()["SecurityGroups"]
            for name, host in self._live.items():
                host.set_firewall(ruleset(instances[name], list(instances.values()), groups))
            for name, host in self._live.items():
                if (console := host.console) != self._consoles.get(name):
                    self._aws.set_console(name, console)
                    self._consoles[name] = console
                self._sync_power(name, host, instances[name])

    def _sync_power(self, name: str, host: Host, instance: Json) -> None:
        state = host.state
        if instance["State"]["Name"] not in ("pending", "running"):
            host.power_off()
        elif state in ("off", "rebooting"):
            host.power_on()
        elif state == "halted":
            host.power_off()
            if self._attribute(name, "InstanceInitiatedShutdownBehavior") == "terminate":
                self._ec2.terminate_instances(InstanceIds=[name])
            else:
                self._ec2.stop_instances(InstanceIds=[name])

    def _attribute(self, instance_id: str, name: str) -> Any:
        response = self._ec2.describe_instance_attribute(
            InstanceId=instance_id, Attribute=name[0].lower() + name[1:]
        )
        return response.get(name, {}).get("Value")

    def keep_in_sync(self, done: threading.Event) -> None:
        reported = set()
        while not done.wait(_POLL_SECONDS):
            try:
                self.sync()
            except Exception as error:  # moto can trip over its own threads, so try again
                if repr(error) not in reported:
                    reported.add(repr(error))
                    traceback.print_exc()
        for host in self._all.values():
            host.close()


@contextmanager
def booting_hosts(workdir: Path, aws: AwsServer) -> Iterator[Hosts]:
    try:
        image = layers()
    except UnavailableError as error:
        raise CannotBootError(str(error)) from error
    done = threading.Event()
    workdir.mkdir()
    with network(workdir, ("127.0.0.1", urlsplit(aws.url).port or 80)) as bridge:
        bridge.try_host(image, workdir / "trial")
        hosts = Hosts(aws, bridge, image, workdir)
        syncer = threading.Thread(target=hosts.keep_in_sync, args=(done,), daemon=True)
        syncer.start()
        try:
            yield hosts
        finally:
            done.set()
            syncer.join()
