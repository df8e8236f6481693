"""Starts the sandbox's servers, and builds an environment in which Pulumi can reach only those."""

import json
import os
import shlex
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sandbox.aws import LOGIN_PATH
from sandbox.aws.calls import Call
from sandbox.aws.server import AwsServer, aws_server
from sandbox.hosts import Hosts, booting_hosts
from sandbox.kubernetes import ApiServer, api_server
from sandbox.kubernetes.queue_webhook import queue_webhook
from sandbox.namespaces import check_machine
from sandbox.node import one_node_cluster
from sandbox.stack import Config, Stack
from sandbox.supplied import Supplied
from sandbox.tools import CACHE, CHECKOUT, conda_env
from sandbox.upstream import UPSTREAM

PULUMI_VERSION = "3.125.0"
_AMBIENT = ("AWS_", "HELM_", "KUBE", "MOTO_", "PULUMI_", "TF_")


class Sandbox:
    """A context manager. All its files are under `workdir`, which is deleted on exit.

    With `boot`, instances really boot. With `node`, pods really run, from the images of these
    versions of Ray. Entering raises `UnavailableError` where they cannot.
    Without `upstream`, charts yield the same schemaless CRDs on every machine.
    Each of the `supplied` programs takes the place of the sandbox's own.
    """

    def __init__(
        self,
        aws: bool = True,
        kubernetes: bool = True,
        boot: bool = False,
        upstream: bool = True,
        node: Sequence[str] = (),
        supplied: Supplied | None = None,
    ) -> None:
        if boot and not aws:
            raise ValueError("there are no instances to boot without AWS")
        self._wants_aws, self._wants_kubernetes, self.boots = aws, kubernetes, boot
        self._wants_upstream, self._ray_versions = upstream, node
        self.supplied = supplied or Supplied()
        self._hosts: Hosts | None = None
        self._aws: AwsServer | None = None
        self._kubernetes: ApiServer | None = None

    def __enter__(self) -> "Sandbox":
        if self.boots:
            check_machine("booting instances")
        if self._ray_versions:
            check_machine("running pods")
        with ExitStack() as stack:
            folder = tempfile.TemporaryDirectory(prefix="ray-sandbox-", ignore_cleanup_errors=True)
            self.workdir = Path(stack.enter_context(folder))
            self.env = _environment(self.workdir, self._pulumi_folder())
            if not self._wants_upstream:
                self.env["SANDBOX_UPSTREAM"] = os.devnull
            home = Path(self.env["PULUMI_HOME"])
            _install_plugin(home, "aws")
            _install_plugin(home, "kubernetes", self.supplied.kubernetes_plugin)
            (home / "logs").touch()  # a recent CLI would spend half of its time on a debug log
            if self._wants_aws:
                server = aws_server(self.workdir / "aws", self.env, boots=self.boots)
                self._aws = stack.enter_context(server)
                self.env |= self._aws.env
                if self.boots:
                    hosts = booting_hosts(self.workdir / "hosts", self._aws)
                    self._hosts = stack.enter_context(hosts)
                    write_launcher(
                        self.workdir / "bin" / "session-manager-plugin",
                        [
                            *_module_command("sandbox.hosts.session_manager"),
                            str(self._hosts.cgroup),
                        ],
                    )
            if self._wants_kubernetes:
                self._kubernetes = self._start_kubernetes(stack)
                self.env |= self._kubernetes.env
            self.chart_settings = stack.enter_context(self.supplied.chart_settings())
            self._cleanup = stack.pop_all()
        return self

    def _pulumi_folder(self) -> Path:
        if self.supplied.pulumi:
            return self.supplied.pulumi.parent
        packages = (f"pulumi-{part}=={PULUMI_VERSION}" for part in ("core", "sdk-python"))
        return conda_env("pulumi", *packages) / "bin"

    def _start_kubernetes(self, stack: ExitStack) -> ApiServer:
        workdir = self.workdir / "kubernetes"
        logins = self._aws.url + LOGIN_PATH if self._aws else None
        if not self._ray_versions:
            server = stack.enter_context(api_server(workdir, logins))
            stack.enter_context(queue_webhook(server))
            return server
        node = one_node_cluster(workdir, self._ray_versions, self.supplied, logins)
        server = stack.enter_context(node)
        if not self.supplied.kubernetes_plugin:
            stack.enter_context(server.with_fake_operators())
        return server

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def lacks_upstream(self) -> bool:
        """Whether the stand-in charts check less than was asked, for want of upstream's files."""
        has_stand_in_charts = self._wants_kubernetes and not self.supplied.kubernetes_plugin
        return has_stand_in_charts and self._wants_upstream and UPSTREAM is None

    def aws(self, service: str, region: str = "eu-west-1") -> Any:
        """A boto3 client."""
        return self._aws_server.client(service, region)

    def calls(self, access_key: str) -> list[Call]:
        """The AWS calls that were signed with this key. A host's key is its instance's id."""
        return self._aws_server.calls(access_key)

    @property
    def _aws_server(self) -> AwsServer:
        if self._aws is None:
            raise RuntimeError("this sandbox was started without AWS")
        return self._aws

    @property
    def hosts(self) -> Hosts:
        if self._hosts is None:
            raise RuntimeError("this sandbox was started without boot=True")
        return self._hosts

    @property
    def kubernetes(self) -> ApiServer:
        if self._kubernetes is None:
            raise RuntimeError("this sandbox was started without Kubernetes")
        return self._kubernetes

    def journal(self) -> list[dict[str, str]]:
        """The `op` and `urn` of every create, update and delete so far, in order of completion."""
        lines = Path(self.env["SANDBOX_JOURNAL"]).read_text().splitlines()
        return [json.loads(line) for line in lines]

    def stack(
        self,
        name: str,
        config: Config | None = None,
        program: str | Path | None = None,
        beside: Stack | None = None,
    ) -> Stack:
        """A new, empty stack in a copy of the project. See `Stack` for the arguments."""
        folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.workdir))
        return Stack(name, folder, self.env, config, program, beside)


def _environment(workdir: Path, programs: Path) -> dict[str, str]:
    (workdir / "tmp").mkdir()
    (workdir / "journal").touch()
    inherited = {
        key: value
        for key, value in os.environ.items()
        if not key.startswith(_AMBIENT) and not key.lower().endswith("_proxy")
    }
    write_launcher(workdir / "bin" / "aws", _module_command("sandbox.aws.cli"))
    write_launcher(workdir / "bin" / "kubectl", _module_command("sandbox.kubectl"))
    folders = programs, workdir / "bin", Path(sys.executable).parent
    path = [*map(str, folders), os.environ.get("PATH", os.defpath)]
    return inherited | {
        "PATH": os.pathsep.join(path),
        "TMPDIR": str(workdir / "tmp"),
        "SANDBOX_JOURNAL": str(workdir / "journal"),
        "SANDBOX_KUBECONFIG": str(workdir / "kubernetes" / "kubeconfig"),
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "KUBECONFIG": os.devnull,
        "KUBECACHEDIR": str(workdir / "kubectl"),
        "HELM_CACHE_HOME": str(workdir / "helm"),
        "HELM_CONFIG_HOME": str(workdir / "helm"),
        "PULUMI_RAY_CACHE": str(CACHE),
        "PULUMI_HOME": str(workdir / "pulumi"),
        "PULUMI_BACKEND_URL": workdir.as_uri(),
        "PULUMI_CONFIG_PASSPHRASE": "sandbox",
        "PULUMI_SKIP_UPDATE_CHECK": "true",
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    }


def _install_plugin(home: Path, name: str, program: Path | None = None) -> None:
    # Where the official plugin would be; one found on PATH draws a warning on every run.
    folder = home / "plugins" / f"resource-{name}-v{version(f'pulumi-{name}')}"
    command = [str(program)] if program else _module_command(f"sandbox.{name}.provider")
    write_launcher(folder / f"pulumi-resource-{name}", command)


def _module_command(name: str) -> list[str]:
    return ["env", f"PYTHONPATH={CHECKOUT}", sys.executable, "-m", name]


def write_launcher(file: Path, command: Sequence[str]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
    file.chmod(0o755)
