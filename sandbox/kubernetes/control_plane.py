"""Real etcd, kube-apiserver and kube-controller-manager, with one administrator."""

import base64
import secrets
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import trustme
import urllib3
import yaml

from sandbox.kubernetes.client import ApiError, Client
from sandbox.processes import free_port, running, wait_until
from sandbox.tools import conda_env

KUBERNETES_VERSION = "1.34.3"
CONTEXT = "sandbox"
Flags = Mapping[str, object]


class ControlPlane:
    """Its programs run behind the command `enter`, until `cleanup` closes.

    The API server's certificate is for loopback and for `names`.
    """

    def __init__(
        self,
        workdir: Path,
        cleanup: ExitStack,
        enter: Sequence[str] = (),
        names: Sequence[str] = (),
    ) -> None:
        packages = (f"kubernetes-server=={KUBERNETES_VERSION}", "etcd==3.4.16")
        self.programs = conda_env("kubernetes", *packages) / "bin"
        self.workdir, self._cleanup, self._enter = workdir.absolute(), cleanup, enter
        self.workdir.mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.kubeconfig, self.authority, self.certificate, self.key = (
            self.workdir / name for name in ("kubeconfig", "ca.crt", "server.crt", "server.key")
        )
        self._write_credentials(names)
        self.client = Client(str(self.kubeconfig))

    def start(self, api_flags: Flags, controller_flags: Flags) -> None:
        etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        storage = {
            "data-dir": self.workdir / "etcd",
            "listen-client-urls": etcd,
            "advertise-client-urls": etcd,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
        }
        api = {
            "etcd-servers": etcd,
            "bind-address": "127.0.0.1",
            "secure-port": self.port,
            "advertise-address": "127.0.0.1",
            "service-cluster-ip-range": "10.96.0.0/16",
            "tls-cert-file": self.certificate,
            "tls-private-key-file": self.key,
            "token-auth-file": self.workdir / "tokens.csv",
            "authorization-mode": "RBAC",
            "allow-privileged": "true",  # as on hosted clusters, Pod Security decides
            "service-account-issuer": "https://sandbox.invalid",
            "service-account-key-file": self.key,
            "service-account-signing-key-file": self.key,
        }
        self.run(self.programs / "etcd", storage)
        self.run(self.programs / "kube-apiserver", {**api, **api_flags}, self.serves("/readyz"))
        self.run(
            self.programs / "kube-controller-manager",
            {**self.controller_flags, "kube-api-qps": 200, **controller_flags},
            self.serves("/api/v1/namespaces/default/serviceaccounts/default"),
        )

    @property
    def controller_flags(self) -> Flags:
        return {"kubeconfig": self.kubeconfig, "leader-elect": "false", "secure-port": 0}

    def run(
        self,
        program: Path,
        flags: Flags,
        is_ready: Callable[[], object] | None = None,
        env: Flags | None = None,
    ) -> None:
        log = self.workdir / f"{program.name}.log"
        variables = ["env", *(f"{key}={value}" for key, value in env.items())] if env else []
        argv = [
            *self._enter,
            *variables,
            str(program),
            *(f"--{flag}={value}" for flag, value in flags.items()),
        ]
        process = self._cleanup.enter_context(running(argv, log=log))

        def has_started() -> bool:
            if process.poll() is not None:
                raise RuntimeError(f"{program.name} stopped:\n{log.read_text()[-2000:]}")
            try:
                return not is_ready or bool(is_ready())
            except (ApiError, urllib3.exceptions.HTTPError):
                return False

        wait_until(has_started, f"{program.name} (see {log})", timeout=180)

    def token_webhook_flags(self, logins: str | None) -> Flags:
        """Returns the flags with which the API server sends unknown tokens to `logins`."""
        if not logins:
            return {}
        config = {
            "current-context": "logins",
            "contexts": [{"name": "logins", "context": {"cluster": "logins"}}],
            "clusters": [{"name": "logins", "cluster": {"server": logins}}],
        }
        (file := self.workdir / "logins.yaml").write_text(yaml.safe_dump(config))
        flag = "authentication-token-webhook"
        return {f"{flag}-config-file": file, f"{flag}-cache-ttl": "1s"}

    def serves(self, path: str) -> Callable[[], object]:
        return lambda: self.client.request("GET", path)

    def _write_credentials(self, names: Sequence[str]) -> None:
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.authority)
        certificate = authority.issue_cert("127.0.0.1", "localhost", *names, common_name="admin")
        certificate.cert_chain_pems[0].write_to_path(self.certificate)
        certificate.private_key_pem.write_to_path(self.key)
        token = secrets.token_hex()
        (self.workdir / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        cluster = {
            "server": f"https://127.0.0.1:{self.port}",
            "certificate-authority-data": base64.b64encode(authority.cert_pem.bytes()).decode(),
        }
        kubeconfig = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": CONTEXT,
            "contexts": [{"name": CONTEXT, "context": {"cluster": CONTEXT, "user": "admin"}}],
            "clusters": [{"name": CONTEXT, "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
        }
        self.kubeconfig.write_text(yaml.safe_dump(kubeconfig))
