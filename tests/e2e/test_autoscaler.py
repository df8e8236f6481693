"""Ray's real autoscaler edits a cluster that Pulumi manages."""

import json

import pytest

from sandbox.kubectl import Kubectl
from tests.e2e.conftest import sandbox_or_skip
from tests.e2e.kuberay import Operator
from tests.e2e.pods import Pod
from tests.support import CUSTOM_PORTS, changed

pytestmark = [pytest.mark.boots, pytest.mark.slow]

CLUSTER = ("ray.io/v1", "RayCluster", "elastic", "elastic")
SIZE = {"cpu": 1, "memory": "2Gi"}
SETTINGS = {
    "ray_version": "2.61.0",
    "ports": CUSTOM_PORTS,
    "kubernetes": {
        "namespace": "elastic",
        "clusters": {
            "elastic": {
                "head": {**SIZE, "start_params": {"num-cpus": 0}},
                "workers": {"cpu": {**SIZE, "min": 0, "max": 2}},
            }
        },
    },
}
# Three tasks that never end: one more than `max` has room for.
LOAD = "import ray, time; ray.get([ray.remote(lambda: time.sleep(1e6)).remote() for _ in range(3)])"


@pytest.fixture(scope="module")
def sandbox(upstream):
    """With KubeRay's own CRD, whose default gives each group its `replicas`."""
    with sandbox_or_skip(aws=False, node=[SETTINGS["ray_version"]]) as own:
        yield own


@pytest.fixture(scope="module")
def stack(sandbox):
    stack = sandbox.stack("elastic", {"ray:environment": SETTINGS})
    stack.up()
    return stack


@pytest.fixture(scope="module")
def operator(sandbox, stack):
    return Operator(sandbox.kubernetes.get(*CLUSTER))


@pytest.fixture(scope="module")
def head(sandbox, operator):
    kubectl = Kubectl("sandbox", sandbox.env, "elastic")
    kubectl.apply(*operator.autoscaler_access(), operator.secret(), operator.head_service())
    head = Pod(kubectl, operator.head())
    head.wait_until(lambda: head.has("ready"), "readiness")
    return head


def group(sandbox):
    return sandbox.kubernetes.get(*CLUSTER)["spec"]["workerGroupSpecs"][0]


def busy_nodes(operator, head):
    _, text = head.request(head.ports["dashboard"], "/api/v0/tasks", operator.token)
    tasks = json.loads(text)["data"]["result"]["result"]
    return {task["node_id"] for task in tasks if task["state"] == "RUNNING"}


def test_the_sidecar_finds_gcs_and_serves_its_metrics(operator, head):
    assert head.listens(61379)
    assert not head.listens(6379)
    port = head.ports["as-metrics"]
    head.wait_until(lambda: head.listens(port), "the autoscaler's metrics")
    assert head.answer(port, "/metrics") == 401
    assert head.answer(port, "/metrics", token=operator.token) == 200


@pytest.mark.step
def test_load_raises_replicas_to_max(sandbox, operator, head):
    assert group(sandbox)["replicas"] == 0
    job, port = {"entrypoint": f"python -c '{LOAD}'"}, head.ports["dashboard"]
    assert head.request(port, "/api/jobs/", operator.token, "POST", job)[0] == 200
    head.wait_until(lambda: group(sandbox)["replicas"] == 2, "the autoscaler to ask for workers")


@pytest.mark.step
def test_the_requested_workers_run_the_tasks(sandbox, operator, head):
    for number in range(group(sandbox)["replicas"]):
        pod = changed(operator.workers()[0], {"metadata.name": f"elastic-cpu-{number}"})
        Pod(head.kubectl, pod)
    head.wait_until(lambda: len(busy_nodes(operator, head)) == 2, "two busy workers")


@pytest.mark.parametrize("options", [(), ("--refresh",)], ids=["plain", "refresh"])
def test_a_preview_is_then_clean(sandbox, stack, head, options):
    assert group(sandbox)["replicas"] == 2
    assert stack.changes(*options) == []


@pytest.mark.step
def test_a_higher_max_applies_in_place_and_keeps_the_workers(sandbox, stack, operator, head):
    uid = sandbox.kubernetes.get(*CLUSTER)["metadata"]["uid"]
    edit = {"kubernetes.clusters.elastic.workers.cpu.max": 3}
    stack.configure({"ray:environment": changed(SETTINGS, edit)})
    stack.up()
    assert sandbox.kubernetes.get(*CLUSTER)["metadata"]["uid"] == uid
    assert group(sandbox)["maxReplicas"] == 3
    # The edit resets `replicas`, so this holds only if the autoscaler counts the running pods.
    head.wait_until(lambda: group(sandbox)["replicas"] == 3, "the autoscaler to use the new room")
    assert not group(sandbox).get("scaleStrategy", {}).get("workersToDelete")
    assert len(busy_nodes(operator, head)) == 2
