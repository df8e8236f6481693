"""States that are hard to bring about on a real cluster, which must not pass for healthy."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from pulumi_ray.live import tunnel
from pulumi_ray.live.cluster import Status
from pulumi_ray.live.dashboard import full_status
from pulumi_ray.live.kubernetes import Kubectl, KubernetesCluster
from pulumi_ray.live.programs import Command
from tests.kubernetes.test_pending_reasons import POD, READY
from tests.support import changed

CONNECTION = {"namespace": "ray", "kind": "RayCluster", "name": "a", "dashboard_port": 8265}
CLUSTER = {"metadata": POD["metadata"], "spec": {}, "status": {"state": "ready"}}
LONG_AGO = {"type": "Ready", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"}
ANSWERING = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(503); self.end_headers(); self.wfile.write(b"The GCS may be down")
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


@pytest.mark.parametrize(
    ("head", "fewest", "words"),
    [
        (READY, 0, None),
        (POD, 0, None),
        (None, 0, "Pods are missing for the head."),
        (READY, 2, "Pods are missing for group cpu."),
        (changed(POD, {"status": {"phase": "Failed", "reason": "Evicted"}}), 0, "(Evicted)"),
        (changed(POD, {"status.conditions": [LONG_AGO]}), 0, "has not been ready for"),
    ],
)
def test_a_cluster_on_kubernetes(monkeypatch, head, fewest, words):
    group = {"groupName": "cpu", "replicas": fewest, "minReplicas": fewest}
    pods = [changed(head, {"metadata.labels": {"ray.io/node-type": "head"}})] if head else []
    monkeypatch.setattr(
        Kubectl, "get_one", lambda *_: CLUSTER | {"spec": {"workerGroupSpecs": [group]}}
    )
    monkeypatch.setattr(Kubectl, "get_all", lambda _, kind, *__: pods * (kind == "pod"))
    faults = KubernetesCluster(CONNECTION, []).status().faults
    assert [words in fault for fault in faults] == [True] * bool(words)


@pytest.mark.parametrize(
    ("forwarder", "is_fault", "words"),
    [
        (ANSWERING, True, "with 503: The GCS may be down"),
        ("exit('error: lost connection to pod')", True, "lost connection to pod"),
        ("exit('cannot create pods/portforward: Forbidden')", False, "docs/permissions.md"),
    ],
)
def test_a_dashboard_that_gives_no_jobs(forwarder, is_fault, words):
    cluster = SimpleNamespace(
        status=lambda: Status("running"),
        token=lambda: None,
        forward_command=lambda port: Command([sys.executable, "-c", forwarder, str(port)]),
    )
    status = full_status(cluster)
    (sentence,) = status.faults + status.notes
    assert (bool(status.faults), words in sentence) == (is_fault, True)


def test_each_failing_application_is_reported_once(monkeypatch):
    applications = {name: {"status": "UNHEALTHY", "message": "No."} for name in "ab"}
    service = CLUSTER | {"status": {"activeServiceStatus": {"applicationStatuses": applications}}}
    service["status"]["rayClusterName"] = "a"
    head = changed(READY, {"metadata.labels": {"ray.io/node-type": "head"}})
    monkeypatch.setattr(Kubectl, "get_one", lambda *_: service)
    monkeypatch.setattr(Kubectl, "get_all", lambda _, kind, *__: [head] if kind == "pod" else [])
    monkeypatch.setattr(KubernetesCluster, "token", lambda _: None)
    pages = {"/api/serve/applications/": {"applications": applications}}
    dashboard = SimpleNamespace(get=lambda path, _: pages.get(path))
    monkeypatch.setattr(tunnel, "open_tunnel", lambda _: nullcontext(dashboard))
    status = full_status(KubernetesCluster(CONNECTION | {"kind": "RayService"}, [])).as_json()
    assert [fault.partition(".")[0] for fault in status["faults"]] == [
        f"The Serve application {name} is UNHEALTHY" for name in "ab"
    ]
    assert [*status] == [
        "healthy",
        "head",
        "autoscaler",
        "groups",
        "jobs",
        "services",
        "faults",
        "notes",
    ]
