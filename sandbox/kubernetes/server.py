"""Real etcd, kube-apiserver and as much of the controller manager as namespaces need."""

import base64
import secrets
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import trustme
import urllib3
import yaml

from sandbox.kubernetes.charts import Chart, schemaless_crd, with_schemas
from sandbox.kubernetes.client import ApiError, Client
from sandbox.kubernetes.statuses import status_writer
from sandbox.kubernetes.waiting import await_ready
from sandbox.processes import free_port, running, wait_until
from sandbox.tools import conda_env


class ApiServer(Client):
    """A running cluster with no nodes, and an administrator's client for it."""

    def __init__(self, kubeconfig: Path) -> None:
        super().__init__(str(kubeconfig))
        self.kubeconfig = kubeconfig
        self.env = {"KUBECONFIG": str(kubeconfig)}
        self._pause = threading.Lock()

    def install_crds(self, chart: str, version: str) -> None:
        """Install a chart's CRDs, over those of any other version."""
        for crd in Chart(chart, version).crds():
            await_ready(self, self.apply(with_schemas(crd), force=True), timeout=60)

    def install_schemaless_crd(
        self, api_version: str, kind: str, scope: str = "Namespaced"
    ) -> None:
        """Serve a kind that something else would have installed, such as Prometheus' PodMonitor."""
        group, _, version = api_version.partition("/")
        await_ready(self, self.apply(schemaless_crd(group, version, kind, scope)), timeout=60)

    @contextmanager
    def statuses_paused(self) -> Iterator[None]:
        """Behave like a cluster on which nothing becomes ready."""
        with self._pause:
            yield


@contextmanager
def api_server(workdir: Path) -> Iterator[ApiServer]:
    """Run a cluster on loopback, with its data and logs in `workdir`."""
    programs = conda_env("kubernetes", "kubernetes-server==1.34.3", "etcd==3.4.16") / "bin"
    workdir = workdir.absolute()
    workdir.mkdir(parents=True, exist_ok=True)
    port = free_port()
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    _write_credentials(workdir, port)
    server = ApiServer(workdir / "kubeconfig")

    flags: dict[str, dict[str, object]] = {
        "etcd": {
            "data-dir": workdir / "etcd",
            "listen-client-urls": etcd,
            "advertise-client-urls": etcd,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
        },
        "kube-apiserver": {
            "etcd-servers": etcd,
            "bind-address": "127.0.0.1",
            "secure-port": port,
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",  # it refuses to publish a loopback address
            "service-cluster-ip-range": "10.96.0.0/16",
            "tls-cert-file": workdir / "server.crt",
            "tls-private-key-file": workdir / "server.key",
            "token-auth-file": workdir / "tokens.csv",
            "authorization-mode": "RBAC",
            "allow-privileged": "true",  # as on hosted clusters, Pod Security decides
            "service-account-issuer": "https://sandbox.invalid",
            "service-account-key-file": workdir / "server.key",
            "service-account-signing-key-file": workdir / "server.key",
        },
        "kube-controller-manager": {
            "kubeconfig": server.kubeconfig,
            "controllers": "namespace,serviceaccount",
            "leader-elect": "false",
            "secure-port": 0,
            "kube-api-qps": 200,
        },
    }

    with ExitStack() as stack:

        def start(name: str, ready_path: str | None = None) -> None:
            log = workdir / f"{name}.log"
            options = [f"--{flag}={value}" for flag, value in flags[name].items()]
            process = stack.enter_context(running([str(programs / name), *options], log=log))

            def is_ready() -> bool:
                if process.poll() is not None:
                    raise RuntimeError(f"{name} stopped:\n{log.read_text()[-2000:]}")
                try:
                    return not ready_path or bool(server.request("GET", ready_path))
                except (ApiError, urllib3.exceptions.HTTPError):
                    return False

            wait_until(is_ready, f"{name} (see {log})", timeout=120)

        start("etcd")
        start("kube-apiserver", "/readyz")
        start("kube-controller-manager", "/api/v1/namespaces/default/serviceaccounts/default")
        stack.enter_context(status_writer(server, server._pause))
        yield server


def _write_credentials(workdir: Path, port: int) -> None:
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1", "localhost", "kubernetes.default")
    certificate.cert_chain_pems[0].write_to_path(workdir / "server.crt")
    certificate.private_key_pem.write_to_path(workdir / "server.key")
    token = secrets.token_hex()
    (workdir / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    cluster = {
        "server": f"https://127.0.0.1:{port}",
        "certificate-authority-data": base64.b64encode(authority.cert_pem.bytes()).decode(),
    }
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "sandbox",
        "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": "admin"}}],
        "clusters": [{"name": "sandbox", "cluster": cluster}],
        "users": [{"name": "admin", "user": {"token": token}}],
    }
    (workdir / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
