"""Starts an API server with no nodes, and gives tests an administrator's client for it."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sandbox.kubernetes.charts import Chart, schemaless_crd, with_schemas
from sandbox.kubernetes.client import Client
from sandbox.kubernetes.control_plane import ControlPlane
from sandbox.kubernetes.statuses import status_writer
from sandbox.kubernetes.waiting import await_ready


class ApiServer(Client):
    """An administrator's client for a running cluster."""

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
    def with_fake_operators(self) -> Iterator["ApiServer"]:
        """Stand in for KubeRay and Volcano, which the stand-in for Helm does not install."""
        with status_writer(self, self._pause):
            yield self

    @contextmanager
    def statuses_paused(self) -> Iterator[None]:
        """Behave like a cluster on which nothing becomes ready."""
        with self._pause:
            yield


@contextmanager
def api_server(workdir: Path, logins: str | None = None) -> Iterator[ApiServer]:
    """Run a cluster with no nodes on loopback, with its data and logs in `workdir`."""
    with ExitStack() as cleanup:
        plane = ControlPlane(workdir, cleanup)
        plane.start(
            # The reconciler refuses to publish a loopback address.
            api_flags={"endpoint-reconciler-type": "none", **plane.token_webhook_flags(logins)},
            controller_flags={"controllers": "namespace,serviceaccount"},
        )
        with ApiServer(plane.kubeconfig).with_fake_operators() as server:
            yield server
