"""States that are hard to bring about on a real cluster, which must not pass for healthy."""

import json
import sys
from contextlib import nullcontext
from types import SimpleNamespace
from unittest.mock import Mock

import botocore.session
import pytest
from botocore.stub import Stubber

from pulumi_ray.cli import main
from pulumi_ray.cli import status as command
from pulumi_ray.core.errors import CommandError
from pulumi_ray.live import tunnel
from pulumi_ray.live.cluster import Status
from pulumi_ray.live.dashboard import full_status
from pulumi_ray.live.ec2 import Ec2Cluster
from pulumi_ray.live.kubernetes import Kubectl, KubernetesCluster
from pulumi_ray.live.programs import Command
from pulumi_ray.live.stack import StackOutputs
from pulumi_ray.remote.shared.facts import Facts
from tests.kubernetes.test_pending_reasons import POD, READY
from tests.support import changed

CONNECTION = {"namespace": "ray", "kind": "RayCluster", "name": "a", "dashboard_port": 8265}
CLUSTER = {"metadata": POD["metadata"], "spec": {}, "status": {"state": "ready"}}
ANSWERING = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(503); self.end_headers(); self.wfile.write(b"The GCS may be down")
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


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
    status = full_status(cluster, "a").as_json()
    (sentence,) = status["faults"] + status["notes"]
    assert (bool(status["faults"]), words in sentence) == (is_fault, True)


def test_each_failing_application_is_reported_once(monkeypatch):
    applications = {name: {"status": "UNHEALTHY", "message": "No."} for name in "ab"}
    service = CLUSTER | {"status": {"activeServiceStatus": {"applicationStatuses": applications}}}
    service["status"]["rayClusterName"] = "a"
    head = changed(
        READY, {"metadata.labels": {"ray.io/node-type": "head", "ray.io/cluster": "head"}}
    )
    monkeypatch.setattr(Kubectl, "get_one", lambda *_: service)
    monkeypatch.setattr(Kubectl, "get_all", lambda _, kind, *__: [head] if kind == "pod" else [])
    monkeypatch.setattr(KubernetesCluster, "token", lambda _: None)
    pages = {"/api/serve/applications/": {"applications": applications}}
    dashboard = SimpleNamespace(get=lambda path, token: pages.get(path))
    monkeypatch.setattr(tunnel, "open_tunnel", lambda _: nullcontext(dashboard))
    status = full_status(KubernetesCluster(CONNECTION | {"kind": "RayService"}, []), "a").as_json()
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


def test_watch_prints_each_change_and_outlasts_an_error(monkeypatch, capsys):
    outputs = StackOutputs({"a": CONNECTION | {"platform": "kubernetes", "kubectl_flags": []}})
    lost = Status("lost", facts=Facts(lost_head="Gone."))
    looks = [Status("none"), Status("none"), CommandError("No", "Retry."), lost, KeyboardInterrupt]
    monkeypatch.setattr(StackOutputs, "read", lambda *_: outputs)
    monkeypatch.setattr(KubernetesCluster, "status", Mock(side_effect=looks))
    monkeypatch.setattr(command, "WATCH_SECONDS", 0)
    assert main(["status", "--watch", "--format", "json"]) == 130
    printed = capsys.readouterr()
    lines = map(json.loads, printed.out.splitlines())
    assert [line.get("a", {}).get("faults") for line in lines] == [[], None, ["Gone."]]
    assert printed.err == "error: a: No. Retry.\n"


def test_kubernetes_says_why_a_worker_ended(monkeypatch):
    def event(pod, reason):
        return {"metadata": POD["metadata"], "involvedObject": {"name": pod}, "reason": reason}

    killed = {"name": "ray", "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}}
    changes = {"metadata.labels": {"ray.io/group": "cpu"}, "status.containerStatuses": [killed]}
    evicted = event("head-cpu-worker-x", "Evicted") | {"message": "Low on ephemeral-storage."}
    others = [event("head-cpu-worker-y", "Pulled"), event("other-cpu-worker-z", "Evicted")]
    lists = {"pod": [changed(READY, changes | {"metadata.name": "w"})], "event": [evicted, *others]}
    cluster = CLUSTER | {"spec": {"workerGroupSpecs": [{"groupName": "cpu"}]}}
    monkeypatch.setattr(Kubectl, "get_one", lambda *_: cluster)
    monkeypatch.setattr(Kubectl, "get_all", lambda _, kind, *__, **___: lists[kind])
    assert KubernetesCluster(CONNECTION, []).lost_workers() == [
        ("cpu", "head-cpu-worker-x", "Evicted: Low on ephemeral-storage."),
        ("cpu", "w", "OOMKilled, with status 137"),
    ]


def test_ec2_says_why_a_worker_ended(monkeypatch):
    def instance(name, code):
        tags = [{"Key": "ray-user-node-type", "Value": "cpu"}]
        return {"InstanceId": name, "Tags": tags, "StateReason": {"Code": code, "Message": code}}

    spot = "Server.SpotInstanceTermination"
    ended = [instance("i-1", spot), instance("i-2", "Client.UserInitiatedShutdown")]
    keys = {"aws_access_key_id": "fake", "aws_secret_access_key": "fake"}
    ec2 = botocore.session.Session().create_client("ec2", "eu-west-1", **keys)
    monkeypatch.setattr(Ec2Cluster, "client", lambda *_: ec2)
    with Stubber(ec2) as stubber:
        stubber.add_response("describe_instances", {"Reservations": [{"Instances": ended}]})
        cluster = Ec2Cluster({"cluster": "c", "head": "i-0", "region": "eu-west-1"})
        assert cluster.lost_workers() == [("cpu", "i-1", spot)]
