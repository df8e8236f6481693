"""Starts containerd, the control plane and the kubelet of a one-node cluster."""

import socket
import subprocess
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from sandbox.kubernetes import ApiServer
from sandbox.kubernetes.control_plane import ControlPlane
from sandbox.namespaces import (
    CONFINED,
    ENV,
    UNSHARE,
    CannotBootError,
    new_cgroup,
    relaying,
    socket_in,
)
from sandbox.node.images import pause_image, ray_image
from sandbox.node.karpenter import start_karpenter
from sandbox.node.settings import ADDRESS, API_NAMES, CPUS, NAME, PODS, SERVICES, write_settings
from sandbox.processes import running, wait_until
from sandbox.supplied import Supplied
from sandbox.tools import conda_env, debian_files

_PACKAGES = ("containerd", "runc", "containernetworking-plugins", "libseccomp2")
_NFTABLES = ("nftables", "libnftables1", "libnftnl11", "libjansson4", "libedit2")
_JOIN = 'echo 0 >"$0/cgroup.procs"; exec "$@"'


@contextmanager
def one_node_cluster(
    workdir: Path, ray_versions: Sequence[str], supplied: Supplied, logins: str | None = None
) -> Iterator[ApiServer]:
    """Only the API server can be reached from outside, and it reaches only `logins`."""
    packages = debian_files(*_PACKAGES, *_NFTABLES)
    archives = [pause_image(), *map(ray_image, ray_versions)]
    if supplied.images:
        archives += sorted(supplied.images.glob("*.tar"))
    workdir.mkdir(parents=True)
    with ExitStack() as cleanup:
        pool = cleanup.enter_context(ThreadPoolExecutor())
        enter, network = cleanup.enter_context(_namespaces(workdir, packages))
        plane = ControlPlane(workdir, cleanup, enter, API_NAMES)
        listener = cleanup.enter_context(socket.socket())
        listener.bind(api := ("127.0.0.1", plane.port))
        cleanup.enter_context(relaying(listener, api, partial(socket_in, network)))
        if logins:
            inside = cleanup.enter_context(socket_in(network))
            inside.bind(outside := ("127.0.0.1", urlsplit(logins).port or 0))
            cleanup.enter_context(relaying(inside, outside, socket.socket))
        settings = write_settings(plane, packages)

        def ctr(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
            argv = [*enter, "ctr", "--namespace=k8s.io", *arguments]
            return subprocess.run(argv, capture_output=True, text=True)

        plane.run(
            packages / "usr/bin/containerd",
            {"config": settings / "containerd"},
            lambda: ctr("version").returncode == 0,
        )
        imports = pool.map(partial(ctr, "images", "import"), archives)
        _start_control_plane(plane, settings, logins)
        for archive, done in zip(archives, imports, strict=True):
            if done.returncode:
                raise CannotBootError(f"cannot load the image {archive}: {done.stderr.strip()}")
        _start_node(plane, settings, supplied.policy_enforcer)
        if supplied.karpenter:
            start_karpenter(plane, supplied.karpenter)
        yield ApiServer(plane.kubeconfig)


@contextmanager
def _namespaces(workdir: Path, packages: Path) -> Iterator[tuple[list[str], Path]]:
    """The command that enters the node's namespaces, and its network namespace."""
    log, init = workdir / "init.log", Path(__file__).with_name("init.sh")
    with new_cgroup(f"{workdir.parent.name}-node") as cgroup:
        join = ["sh", "-ec", _JOIN, str(cgroup)]
        apart = [*UNSHARE, "--uts", "--ipc", "--cgroup"]
        argv = [*join, *apart, "sh", str(init), str(workdir), ADDRESS, str(CPUS)]
        with running(argv, log=log, env=ENV) as process:
            wait_until(lambda: process.poll() is not None or log.read_text(), "the node")
            if log.read_text() != "ready\n":
                raise CannotBootError(f"cannot create the node's namespaces: {log.read_text()}")
            namespaces = Path(f"/proc/{process.pid}/ns")
            shared = [f"--target={process.pid}", "--net", "--mount", "--uts", "--ipc", "--cgroup"]
            variables = [
                f"PATH={packages}/usr/bin:{packages}/usr/sbin:{ENV['PATH']}",
                f"LD_LIBRARY_PATH={':'.join(map(str, packages.glob('usr/lib/*-linux-gnu')))}",
            ]
            enter = ["nsenter", *shared, f"--pid={namespaces}/pid_for_children"]
            yield [*join, *enter, *CONFINED, "env", "-i", *variables], namespaces / "net"


def _start_control_plane(plane: ControlPlane, settings: Path, logins: str | None) -> None:
    plane.start(
        api_flags={
            "bind-address": "0.0.0.0",
            "advertise-address": ADDRESS,
            "service-cluster-ip-range": SERVICES,
            "admission-control-config-file": settings / "kube-apiserver",
            "kubelet-client-certificate": plane.certificate,
            "kubelet-client-key": plane.key,
            "kubelet-preferred-address-types": "InternalIP",
            **plane.token_webhook_flags(logins),
        },
        controller_flags={
            "root-ca-file": plane.authority,
            "service-account-private-key-file": plane.key,
            "flex-volume-plugin-dir": "/var/lib/volume-plugins",
        },
    )
    plane.run(plane.programs / "kube-scheduler", plane.controller_flags)


def _start_node(plane: ControlPlane, settings: Path, policy_enforcer: Path | None) -> None:
    def is_ready() -> bool:
        node = plane.client.request("GET", f"/api/v1/nodes/{NAME}")
        return not node["spec"].get("taints") and any(
            (condition["type"], condition["status"]) == ("Ready", "True")
            for condition in node["status"]["conditions"]
        )

    admin = {"kubeconfig": plane.kubeconfig}
    proxy = {
        "proxy-mode": "nftables",
        "cluster-cidr": PODS,
        "oom-score-adj": 0,
        # With 0 it leaves the kernel's own values.
        "conntrack-max-per-core": 0,
        "conntrack-tcp-timeout-established": 0,
        "conntrack-tcp-timeout-close-wait": 0,
    }
    kubelet = {"config": settings / "kubelet", "node-ip": ADDRESS}
    plane.run(plane.programs / "kubelet", admin | kubelet, is_ready)
    plane.run(plane.programs / "kube-proxy", admin | proxy)
    plane.run(
        conda_env("coredns", "coredns==1.8.4") / "bin/coredns", {"conf": settings / "coredns"}
    )
    if policy_enforcer:
        plane.run(policy_enforcer, admin | {"fail-open": "false", "disable-nri": "true"})
