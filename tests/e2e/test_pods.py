"""Real Ray, started as the rendered pods would start it, with every port custom.

Each class shares one cluster for each version of Ray, and its tests run in order.
"""

import json
from contextlib import contextmanager

import pytest
import yaml

from sandbox import Unavailable
from tests.e2e.kuberay import JOB_ID, Operator
from tests.e2e.pods import isolated_node
from tests.support import CUSTOM_PORTS, documents

VERSIONS = ["2.51.1", "2.61.0"]
PROBES = ("startup", "readiness", "liveness")
METRICS = ("metrics", "as-metrics", "dash-metrics")
SIZE = {"cpu": 1, "memory": "2Gi"}
GREETING = 'it\'s $(HOME) $$ "é"'
ENTRYPOINT = """echo "[$GREETING]" '$GREETING' && echo "[$(hostname) $RAY_NODE_TYPE_NAME]" """
APPLICATION = """
import os
from ray import serve

@serve.deployment
def where():
    return os.environ["RAY_NODE_TYPE_NAME"]

app = where.bind()
"""


class Cluster:
    def __init__(self, node, manifest):
        self.node, self.operator = node, Operator(manifest)
        self.token = self.operator.token
        node.add_secret(self.operator.secret())
        files = {"code/application.py": APPLICATION}
        self.head = node.run(self.operator.head(), self.operator.service, files)
        self.head.wait_until(lambda: self.head.probe("readiness") == 200, "readiness")
        (self.worker,) = [node.run(pod, files=files) for pod in self.operator.workers()]
        self.pods = (self.head, self.worker)
        for pod in self.pods:
            pod.wait_until(lambda pod=pod: pod.probe("startup") == 200, "the startup probe")

    def dashboard(self, path, method="GET", **options):
        response = self.head.request(method, CUSTOM_PORTS["dashboard"], path, self.token, **options)
        assert response, self.head.logs()
        assert response.status == 200, response.data
        return response.data and response.json()

    def alive(self):
        nodes = self.dashboard("/api/v0/nodes")["data"]["result"]["result"]
        return sorted(node["node_ip"] for node in nodes if node["state"] == "ALIVE")


@contextmanager
def started(folders, version, section, workload, worker=()):
    workers = {"cpu": {**SIZE, "min": 1, "max": 1, **dict(worker)}}
    workload = {"head": {**SIZE, "start_params": {"num-cpus": 0}}, "workers": workers, **workload}
    settings = {"ray_version": version, "ports": CUSTOM_PORTS}
    files = documents(settings | {"kubernetes": {section: {"demo": workload}}})
    (manifest,) = [each for each in files.values() if each["kind"].startswith("Ray")]
    try:
        with isolated_node(folders.mktemp("node")) as node:
            yield Cluster(node, manifest)
    except Unavailable as error:
        pytest.skip(str(error))


def assert_listening(pod, but=()):
    for name, port in pod.ports.items():
        if name not in but:
            pod.wait_until(lambda port=port: pod.listens(port), f"the {name} port")
    assert not any(pod.listens(pod.ports[name]) for name in but if name in pod.ports)


def assert_healthy(pod):
    assert {kind: pod.probe(kind) for kind in PROBES} == dict.fromkeys(PROBES, 200)


def assert_killing_fails(pod, program, probe):
    assert pod.probe(probe) == 200
    pod.kill(program)
    pod.wait_until(lambda: pod.probe(probe) != 200, f"the {probe} probe to fail")


def scrape(pod, name, token=None):
    return pod.status(pod.ports[name], "/metrics", token=token)


class TestJob:
    @pytest.fixture(scope="class", params=VERSIONS)
    @classmethod
    def cluster(cls, request, tmp_path_factory):
        job = {"entrypoint": ENTRYPOINT, "runtime_env": {"env_vars": {"GREETING": GREETING}}}
        with started(tmp_path_factory, request.param, "jobs", job) as cluster:
            yield cluster

    def test_the_worker_joins_from_its_own_address(self, cluster):
        assert cluster.alive() == [cluster.head.address, cluster.worker.address]

    def test_each_declared_port_listens_but_serves(self, cluster):
        assert {*cluster.head.ports.values()} == {
            port for name, port in CUSTOM_PORTS.items() if name != "worker_range"
        }
        assert_listening(cluster.head, but=["serve"])
        assert_listening(cluster.worker)

    def test_each_probe_answers(self, cluster):
        for pod in cluster.pods:
            assert_healthy(pod)

    def test_metrics_want_the_token_where_there_is_one(self, cluster):
        assert bool(cluster.token) == (cluster.operator.cluster["rayVersion"] == "2.61.0")
        for pod, name in [(cluster.worker, "metrics"), *((cluster.head, m) for m in METRICS)]:
            assert scrape(pod, name) == (401 if cluster.token else 200), name
            assert scrape(pod, name, cluster.token) == 200, name

    def test_the_entrypoint_runs_on_the_cluster_as_typed(self, cluster):
        submitter = cluster.node.run(cluster.operator.submitter())
        assert submitter.exit_status() == 0, submitter.logs()
        job = cluster.dashboard(f"/api/jobs/{JOB_ID}")
        assert (job["status"], job["entrypoint"]) == ("SUCCEEDED", ENTRYPOINT)
        lines = submitter.logs().splitlines()
        assert f"[{GREETING}] $GREETING" in lines
        assert "[demo-headgroup headgroup]" in lines

    def test_a_dead_raylet_fails_liveness(self, cluster):
        assert_killing_fails(cluster.worker, "raylet", "liveness")
        assert_healthy(cluster.head)

    def test_a_dead_gcs_fails_readiness(self, cluster):
        assert_killing_fails(cluster.head, "gcs_server", "readiness")


class TestHostNetwork:
    @pytest.fixture(scope="class", params=VERSIONS)
    @classmethod
    def cluster(cls, request, tmp_path_factory):
        workload = {"host_network": True, "env": {"RAY_AUTH_SKIP_METRICS": "1"}}
        own = ("metrics", "agent", "agent_grpc", "runtime_env_agent")
        ports = {
            name: CUSTOM_PORTS[name] + 1000 for name in (*own, "node_manager", "object_manager")
        }
        worker = {"ports": ports | {"worker_range": {"first": 22000, "last": 22199}}}
        with started(tmp_path_factory, request.param, "clusters", workload, worker) as cluster:
            yield cluster

    def test_a_head_and_a_worker_share_an_address(self, cluster):
        assert cluster.alive() == [cluster.head.address] * 2
        assert not {*cluster.head.ports.values()} & {*cluster.worker.ports.values()}
        for pod in cluster.pods:
            assert_listening(pod, but=["serve"])
            assert_healthy(pod)

    def test_metrics_can_be_opened_while_the_dashboard_wants_the_token(self, cluster):
        assert [scrape(cluster.head, name) for name in METRICS] == [200] * 3
        jobs = cluster.head.status(CUSTOM_PORTS["dashboard"], "/api/jobs/")
        assert jobs == (401 if cluster.token else 200)

    def test_each_pods_probes_watch_its_own_raylet(self, cluster):
        assert_killing_fails(cluster.head, "raylet", "liveness")
        assert_healthy(cluster.worker)


class TestService:
    @pytest.fixture(scope="class", params=VERSIONS)
    @classmethod
    def cluster(cls, request, tmp_path_factory):
        service = {
            "env": {"PYTHONPATH": "/run/code"},
            "serve_config": {"applications": [{"name": "where", "import_path": "application:app"}]},
        }
        with started(tmp_path_factory, request.param, "services", service) as cluster:
            yield cluster

    def test_a_worker_is_unready_until_it_serves(self, cluster):
        assert cluster.worker.probe("liveness") == 200
        assert cluster.worker.probe("readiness") is None

        config = yaml.safe_load(cluster.operator.spec["serveConfigV2"])
        cluster.dashboard("/api/serve/applications/", "PUT", body=json.dumps(config))
        cluster.worker.wait_until(lambda: cluster.worker.probe("readiness") == 200, "readiness")

    def test_each_declared_port_listens_and_each_probe_answers(self, cluster):
        for pod in cluster.pods:
            assert pod.ports["serve"] == CUSTOM_PORTS["serve"]
            assert_listening(pod)
            assert_healthy(pod)

    def test_each_proxy_reaches_the_application(self, cluster):
        port = CUSTOM_PORTS["serve"]
        for pod in cluster.pods:
            pod.wait_until(lambda pod=pod: pod.status(port, "/") == 200, "the application")
            assert pod.request("GET", port, "/").data == b"cpu"

    def test_a_dead_raylet_fails_liveness(self, cluster):
        # Not readiness: Serve's proxy can outlive its raylet, and still answer.
        assert_killing_fails(cluster.worker, "raylet", "liveness")

    def test_a_dead_gcs_fails_readiness(self, cluster):
        assert_killing_fails(cluster.head, "gcs_server", "readiness")
