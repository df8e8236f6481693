"""Ray's real autoscaler edits a cluster that Pulumi manages. The tests run in order."""

from urllib.parse import urlsplit

import pytest

from sandbox import Sandbox, Unavailable
from tests.e2e.kuberay import Operator
from tests.e2e.pods import isolated_node, service_account_files
from tests.support import CUSTOM_PORTS, changed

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
def sandbox():
    """One of its own, since pods are left in it."""
    try:
        with Sandbox(aws=False) as own:
            yield own
    except Unavailable as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def stack(sandbox):
    stack = sandbox.stack("elastic", {"ray:environment": SETTINGS})
    stack.up()
    return stack


@pytest.fixture(scope="module")
def operator(sandbox, stack):
    return Operator(sandbox.kubernetes.get(*CLUSTER))


@pytest.fixture(scope="module")
def head(sandbox, operator, tmp_path_factory):
    server, pod = sandbox.kubernetes, operator.head()
    for each in (*operator.autoscaler_access(), pod):
        server.create(each)
    credentials = service_account_files(server, "elastic", pod["spec"]["serviceAccountName"])
    try:
        with isolated_node(tmp_path_factory.mktemp("node")) as node:
            node.add_secret(operator.secret())
            node.expose_api_server(urlsplit(server.url).port)
            head = node.run(pod, operator.service, credentials)
            head.wait_until(lambda: head.probe("readiness") == 200, "readiness")
            yield head
    except Unavailable as error:
        pytest.skip(str(error))


def group(sandbox):
    return sandbox.kubernetes.get(*CLUSTER)["spec"]["workerGroupSpecs"][0]


def busy_nodes(operator, head):
    response = head.request("GET", head.ports["dashboard"], "/api/v0/tasks", operator.token)
    tasks = response.json()["data"]["result"]["result"]
    return {task["node_id"] for task in tasks if task["state"] == "RUNNING"}


def test_the_sidecar_finds_gcs_and_serves_its_metrics(operator, head):
    assert head.listens(61379)
    assert not head.listens(6379)
    port = head.ports["as-metrics"]
    head.wait_until(lambda: head.listens(port), "the autoscaler's metrics")
    assert head.status(port, "/metrics") == 401
    assert head.status(port, "/metrics", token=operator.token) == 200


def test_load_raises_replicas_to_max(sandbox, operator, head):
    assert group(sandbox)["replicas"] == 0
    job, port = {"entrypoint": f"python -c '{LOAD}'"}, head.ports["dashboard"]
    assert head.request("POST", port, "/api/jobs/", operator.token, json=job).status == 200
    head.wait_until(lambda: group(sandbox)["replicas"] == 2, "the autoscaler to ask for workers")


def test_the_workers_that_it_asked_for_take_the_tasks(sandbox, operator, head):
    for number in range(group(sandbox)["replicas"]):
        pod = changed(operator.workers()[0], {"metadata.name": f"elastic-cpu-{number}"})
        sandbox.kubernetes.create(pod)
        head.node.run(pod)
    head.wait_until(lambda: len(busy_nodes(operator, head)) == 2, "two busy workers")


@pytest.mark.parametrize("options", [(), ("--refresh",)], ids=["plain", "refresh"])
def test_a_preview_is_then_clean(sandbox, stack, head, options):
    assert group(sandbox)["replicas"] == 2
    assert stack.changes(*options) == []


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
