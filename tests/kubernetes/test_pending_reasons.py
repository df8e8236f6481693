"""Why a workload waits. The objects are cut down from those of a real cluster."""

import asyncio

import pytest

from pulumi_ray.kubernetes.workloads.pending_reasons import pending_reason
from tests.support import changed

METADATA = {"namespace": "ray", "creationTimestamp": "2026-01-01T00:00:00Z"}
POD = {
    "metadata": {**METADATA, "name": "head", "uid": "pod"},
    "spec": {"nodeName": "node"},
    "status": {"conditions": [{"type": "Ready", "status": "False"}]},
}
READY = changed(POD, {"status.conditions": [{"type": "Ready", "status": "True"}]})
QUEUED = changed(
    POD, {"spec.nodeName": None, "metadata.annotations": {"scheduling.k8s.io/group-name": "pg"}}
)
GANG = {
    "metadata": {**METADATA, "uid": "gang"},
    "spec": {"queue": "small", "minResources": {"cpu": "2"}},
    "status": {"phase": "Pending"},
}
EVENTS = {
    "involvedObject.uid=gang,type=Normal": "queue resource quota insufficient",
    "involvedObject.uid=pod,type=Warning": "Startup probe failed: statuscode: 404",
}
FAILED = {"status": "DEPLOY_FAILED", "serveDeploymentStatuses": {"D": {"message": "No module"}}}


class Cluster:
    def __init__(self, pods):
        self.pods = pods

    async def get(self, api_version, kind, name, namespace):
        return {("PodGroup", "pg", "ray"): GANG}[kind, name, namespace]

    async def find(self, api_version, kind, namespace, label_selector=None, field_selector=None):
        if kind == "Pod":
            return {"pulumi-ray/workload=job.j": self.pods}[label_selector]
        message = EVENTS.get(field_selector)
        return [{"metadata": METADATA, "message": message}] if message else []


def waiting(reason):
    state = {"waiting": {"reason": reason, "message": "not found"}}
    return changed(
        POD, {"status.containerStatuses": [{"name": "ray", "image": "i:1", "state": state}]}
    )


def reason_for(status, *pods):
    metadata = {**METADATA, "uid": "own", "labels": {"pulumi-ray/workload": "job.j"}}
    return asyncio.run(pending_reason(Cluster(pods), {"metadata": metadata, "status": status}))


@pytest.mark.parametrize(
    ("pod", "words"),
    [
        (QUEUED, "needs cpu 2, waits in queue small: queue resource quota insufficient"),
        (waiting("ImagePullBackOff"), "the image i:1 cannot be pulled: not found"),
        (waiting("CreateContainerConfigError"), "container ray of pod head cannot start"),
        (POD, "pod head reports: Startup probe failed"),
    ],
)
def test_a_pod_that_keeps_it_pending(pod, words):
    assert words in reason_for({"state": "new"}, READY, pod)


def test_the_new_clusters_application_comes_before_the_probe_that_it_fails():
    status = {
        "activeServiceStatus": {"applicationStatuses": {"app": {"status": "RUNNING"}}},
        "pendingServiceStatus": {"rayClusterName": "new", "applicationStatuses": {"app": FAILED}},
    }
    assert reason_for(status, POD) == "the Serve application app is DEPLOY_FAILED. No module"


def test_with_no_status_the_operator_is_missing():
    assert "no KubeRay operator" in reason_for({})


def test_nothing_is_said_of_a_ready_workload_or_of_a_pod_that_is_going():
    going = changed(POD, {"metadata.deletionTimestamp": "now"})
    assert reason_for({"state": "ready"}, READY, going) is None
