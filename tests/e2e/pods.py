"""Runs a Pod's containers as real processes, on a network that has no way out.

Each pod has an address, and each container its own processes, mounts and user. Limits and seccomp
are not enforced, and nothing is restarted.
"""

import base64
import ctypes
import itertools
import os
import select
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import urllib3
import yaml

from sandbox import Unavailable
from sandbox.processes import running, wait_until
from sandbox.tools import cached, conda_install
from tests.support import expanded

NODE_ADDRESS = "10.244.0.1"
_CLONE_NEWNET = 0x40000000
_TOOLS = ("ip", "nsenter", "setpriv", "unshare")
_PINS = {"2.51.1": ["protobuf<7"]}  # its Serve reads a field that protobuf 7 removed
_ENV = {"PATH": "/opt/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
_IMAGE_ENV = _ENV | {
    "HOME": "/home/ray",
    "LANG": "C.UTF-8",
    "GRPC_DNS_RESOLVER": "native",  # its own would wait for a name server that is not there
    "KUBERNETES_SERVICE_HOST": "kubernetes.default",
    "KUBERNETES_SERVICE_PORT_HTTPS": "443",
    "AWS_EC2_METADATA_DISABLED": "true",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",  # it reports even that it is off
}


def image(name):
    """What stands for rayproject/ray:VERSION-py312: a Python with that Ray, to mount at /opt."""
    version = name.partition(":")[2].partition("-")[0]
    wanted = ("python=3.12", f"ray[serve]=={version}", *_PINS.get(version, ()))

    def install(prefix):
        conda_install(prefix, wanted[0], "pip")
        pip = [prefix / "bin/python", "-I", "-m", "pip", "install", *wanted[1:]]
        subprocess.run(pip, check=True, capture_output=True)
        for script in (prefix / "bin").iterdir():
            if script.is_file() and (content := script.read_bytes()).startswith(b"#!"):
                script.write_bytes(content.replace(bytes(prefix), b"/opt"))

    return cached("pod-image", wanted, install)


@contextmanager
def isolated_node(workdir):
    """A `Node` that keeps its files in `workdir`. Its pods end with the block."""
    if sys.platform != "linux" or os.geteuid():
        raise Unavailable("running pods needs root on Linux")
    if missing := [tool for tool in _TOOLS if not shutil.which(tool, path=_ENV["PATH"])]:
        raise Unavailable(f"running pods needs {', '.join(missing)}")
    with ThreadPoolExecutor(1) as thread, ExitStack() as cleanup:
        thread.submit(_leave_the_network).result()
        yield Node(workdir, thread, cleanup)


def _leave_the_network():
    """Move this thread, and whatever it starts from now on, into a new network namespace."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise Unavailable(f"running pods needs namespaces: {os.strerror(ctypes.get_errno())}")
    try:
        _shell(f"ip link add name pods type bridge; {_configure('pods', NODE_ADDRESS)}")
        _shell("unshare --mount --pid --uts --fork --mount-proc true")
    except subprocess.CalledProcessError as error:
        raise Unavailable(f"running pods needs namespaces: {error.stderr}") from error


def _configure(link, address):
    # Ray finds its own address by looking up a route. This one leads nowhere.
    return f"""
        ip link set lo up
        ip address add {address}/24 dev {link}
        ip link set {link} up
        ip route add default dev {link}
    """


def _shell(script, *prefix):
    argv = [*prefix, "sh", "-ec", script]
    subprocess.run(argv, env=_ENV, check=True, capture_output=True, text=True)


class Node:
    """The kubelet's part: starting pods, naming them and calling them from outside."""

    def __init__(self, workdir, thread, cleanup):
        self.workdir, self.cleanup, self._thread = workdir, cleanup, thread
        self.secrets = {}  # by name, then by key
        self._numbers = itertools.count(2)
        (workdir / "hosts").write_text("127.0.0.1 localhost\n")
        (workdir / "resolv.conf").touch()
        self.name(NODE_ADDRESS, "node", "kubernetes.default")

    def inside(self, function, *args, **kwargs):
        return self._thread.submit(function, *args, **kwargs).result()

    def spawn(self, argv, log):
        return self.inside(self.cleanup.enter_context, running(argv, log=log, env=_ENV))

    def name(self, address, *names):
        """Stand in for cluster DNS."""
        with (self.workdir / "hosts").open("a") as hosts:
            print(address, *names, file=hosts)

    def add_secret(self, secret):
        self.secrets[secret["metadata"]["name"]] = secret["stringData"]

    def run(self, manifest, service=None, files=()):
        """Start a Pod, behind a headless `service`, with `files` by their paths under /run."""
        if manifest["spec"].get("hostNetwork"):
            pod = Pod(self, manifest, NODE_ADDRESS, "node", [])
        else:
            pod = Pod(self, manifest, *self._plug_in(manifest["metadata"]["name"]))
        if service:
            self.name(pod.address, service)
        pod.start(dict(files))
        return pod

    def _plug_in(self, hostname):
        number = next(self._numbers)
        address = f"10.244.0.{number}"
        pause = self.spawn(["unshare", "--net", "sleep", "infinity"], self.workdir / "pause.log")
        wait_until(lambda: _program(pause.pid) == "sleep", "a network namespace")
        enter = ["nsenter", f"--net=/proc/{pause.pid}/ns/net"]
        pair = f"name pod{number} up master pods type veth peer name eth0 netns {pause.pid}"
        self.inside(_shell, f"ip link add {pair}")
        self.inside(_shell, _configure("eth0", address), *enter)
        self.name(address, hostname)
        return address, hostname, enter

    def expose_api_server(self, port):
        """Pass connections for kubernetes.default on to this port of the machine's loopback."""
        listener = self.inside(socket.create_server, (NODE_ADDRESS, 443))
        self.cleanup.enter_context(listener)
        self.cleanup.callback(listener.shutdown, socket.SHUT_RDWR)

        def accept():
            with suppress(OSError):
                while True:
                    client, _ = listener.accept()
                    threading.Thread(target=_relay, args=(client, port), daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()


def _relay(client, port):
    with suppress(OSError), client, socket.create_connection(("127.0.0.1", port)) as server:
        while True:
            for source in select.select([client, server], [], [])[0]:
                if not (data := source.recv(65536)):
                    return
                (server if source is client else client).sendall(data)


def service_account_files(server, namespace, name):
    """What the kubelet mounts for a service account, with a token that the API server issued."""
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
    token = server.request("POST", path, {"spec": {}})["status"]["token"]
    (entry,) = yaml.safe_load(server.kubeconfig.read_text())["clusters"]
    authority = entry["cluster"]["certificate-authority-data"]
    folder = "secrets/kubernetes.io/serviceaccount"
    return {f"{folder}/token": token, f"{folder}/ca.crt": base64.b64decode(authority).decode()}


class Pod:
    def __init__(self, node, manifest, address, hostname, enter):
        self.node, self.manifest, self.address = node, manifest, address
        self._hostname, self._enter = hostname, enter
        self.name = manifest["metadata"]["name"]
        self.folder = node.workdir / self.name
        self.main = manifest["spec"]["containers"][0]
        self.ports = {each["name"]: each["containerPort"] for each in self.main.get("ports", [])}
        self._processes = {}

    def start(self, files):
        for path, text in files.items():
            (self.folder / "run" / path).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / "run" / path).write_text(text)
        (self.folder / "run").mkdir(parents=True, exist_ok=True)
        for container in self.manifest["spec"].get("initContainers", []):
            assert self._start(container).wait(120) == 0, self.logs()
        for container in self.manifest["spec"]["containers"]:
            self._processes[container["name"]] = self._start(container)

    def _start(self, container):
        variables = {}
        for each in container["env"]:
            variables[each["name"]] = self._value(each, variables)
        words = [*container["command"], *container.get("args", [])]
        user = self.manifest["spec"]["securityContext"]["runAsUser"]
        argv = [
            *self._enter,
            *("unshare", "--mount", "--pid", "--uts", "--ipc", "--kill-child", "--mount-proc"),
            *("sh", "-ec", self._mounts(container, user) + 'exec "$@"', "container"),
            *("setpriv", f"--reuid={user}", "--regid=100", "--clear-groups", "--pdeathsig=keep"),
            *("--no-new-privs", "--bounding-set=-all"),
            *("env", *(f"{name}={value}" for name, value in (_IMAGE_ENV | variables).items())),
            *(expanded(word, variables) for word in words),
        ]
        return self.node.spawn(argv, self.folder / f"{container['name']}.log")

    def _value(self, variable, earlier):
        match variable.get("valueFrom"):
            case {"secretKeyRef": {"name": name, "key": key}}:
                return self.node.secrets[name][key]
            case {"fieldRef": {"fieldPath": path}}:
                metadata = self.manifest["metadata"]
                labels = {f"labels['{key}']": value for key, value in metadata["labels"].items()}
                return (metadata | labels)[path.removeprefix("metadata.")]
        return expanded(variable["value"], earlier)

    def _mounts(self, container, user):
        """A script that gives a container its files. Every volume is taken for an emptyDir."""
        volumes = {each["name"]: each["emptyDir"] for each in self.manifest["spec"]["volumes"]}
        scratch = self.folder / f"{container['name']}-tmp"
        scratch.mkdir()
        scratch.chmod(0o1777)
        lines = [
            f"echo {self._hostname} > /proc/sys/kernel/hostname",
            f"cd {shlex.quote(str(self.folder))}",  # which stays in reach once /tmp is covered
            f"mount --bind -o ro {shlex.quote(str(image(container['image'])))} /opt",
            "mount --bind ../hosts /etc/hosts",
            "mount --bind ../resolv.conf /etc/resolv.conf",
            "mount --bind run /run",
            f"mount --bind {scratch.name} /tmp",
            "mount -t tmpfs -o size=64m shm /dev/shm",
            f"mount -t tmpfs home /home; install -d -o {user} /home/ray",
            # Without this file the dashboard asks each cloud's metadata address where it runs.
            "echo 'max_workers: 0' > /home/ray/ray_bootstrap_config.yaml",
        ]
        for mount in container.get("volumeMounts", []):
            name, path = mount["name"], mount["mountPath"]
            if size := volumes[name].get("sizeLimit"):
                lines.append(f"mount -t tmpfs -o size={size.removesuffix('i')} {name} {path}")
            else:
                lines.append(f"mkdir -p -m 777 {name} {path}; mount -c --bind {name} {path}")
        return "\n".join([*lines, "cd /home/ray", ""])

    def logs(self):
        return "\n".join(f"{log}:\n{log.read_text()[-3000:]}" for log in self.folder.glob("*.log"))

    def exit_status(self):
        return self._processes[self.main["name"]].wait(120)

    def wait_until(self, predicate, what, timeout=120):
        """Wait for something that needs every container to keep running."""

        def holds():
            assert all(each.poll() is None for each in self._processes.values()), self.logs()
            return predicate()

        try:
            wait_until(holds, f"{what} on {self.name}", timeout)
        except TimeoutError as error:
            raise TimeoutError(f"{error}\n{self.logs()}") from None

    def listens(self, port):
        with suppress(OSError), self.node.inside(socket.create_connection, (self.address, port), 5):
            return True
        return False

    def request(self, method, port, path, token=None, timeout=60, **options):
        """The response from the pod's address, or None."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        options |= {"headers": headers, "timeout": timeout, "retries": False}
        url = f"http://{self.address}:{port}{path}"
        with suppress(urllib3.exceptions.HTTPError), urllib3.PoolManager() as pool:
            return self.node.inside(pool.request, method, url, **options)
        return None

    def status(self, port, path, **options):
        response = self.request("GET", port, path, **options)
        return response and response.status

    def probe(self, kind):
        """The status that the `startup`, `readiness` or `liveness` probe gets, or None."""
        probe = self.main[f"{kind}Probe"]
        get = probe["httpGet"]
        return self.status(get["port"], get["path"], timeout=probe["timeoutSeconds"])

    def kill(self, program):
        """Kill one of Ray's processes, and freeze `ray start`, which would end the container."""
        first, *others = _descendants(self._processes[self.main["name"]].pid)
        (victim,) = [pid for pid in others if _program(pid) == program]
        for pid in [first, *(pid for pid in others if _program(pid) == "ray")]:
            os.kill(pid, signal.SIGSTOP)
        os.kill(victim, signal.SIGKILL)


def _program(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/comm").read_text().strip()
    return None


def _descendants(ancestor):
    """Process ids, parents before their children."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    found = [ancestor]
    for pid in found:
        found += [child for child, parent in parents.items() if parent == pid]
    return found[1:]
