"""Real Ray in the rendered pods, on a real node, with every port custom.

Each class shares one cluster for each version of Ray.
"""

import json
from contextlib import contextmanager

import pytest
import yaml

from sandbox.kubectl import Kubectl
from tests.e2e.conftest import sandbox_or_skip
from tests.e2e.kuberay import JOB_ID, Operator
from tests.e2e.pods import Pod
from tests.support import CUSTOM_PORTS, documents

pytestmark = pytest.mark.boots

VERSIONS = [pytest.param("2.51.1", marks=pytest.mark.slow), "2.61.0"]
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


@pytest.fixture(scope="module")
def kubectl(request):
    chosen = (item for item in request.session.items if item.module is request.module)
    versions = sorted({item.callspec.params["cluster"] for item in chosen})
    with sandbox_or_skip(aws=False, node=versions) as sandbox:
        kubectl = Kubectl("sandbox", sandbox.env)
        code = {"metadata": {"name": "code"}, "data": {"application.py": APPLICATION}}
        kubectl.apply({"apiVersion": "v1", "kind": "ConfigMap", **code})
        yield kubectl


class Cluster:
    def __init__(self, kubectl, manifest):
        self.kubectl, self.operator = kubectl, Operator(manifest)
        self.token = self.operator.token
        kubectl.apply(self.operator.secret(), self.operator.head_service())
        self.head = self._start(self.operator.head())
        (self.worker,) = map(self._start, self.operator.workers())
        self.pods = (self.head, self.worker)

    def _start(self, manifest):
        # The container outlives `ray start`, so that a probe is what notices a dead process.
        manifest["spec"]["containers"][0]["args"][0] += "; sleep infinity"
        pod = Pod(self.kubectl, manifest)
        pod.wait_until(lambda: pod.has("started"), "the startup probe")
        return pod

    def dashboard(self, path, **options):
        status, text = self.head.request(CUSTOM_PORTS["dashboard"], path, self.token, **options)
        assert status == 200, text
        return text and json.loads(text)

    def alive(self):
        nodes = self.dashboard("/api/v0/nodes")["data"]["result"]["result"]
        return {node["node_id"]: node["node_ip"] for node in nodes if node["state"] == "ALIVE"}


@contextmanager
def started(kubectl, version, section, workload, worker=()):
    workers = {"cpu": {**SIZE, "min": 1, "max": 1, **dict(worker)}}
    workload = {"head": {**SIZE, "start_params": {"num-cpus": 0}}, "workers": workers, **workload}
    probes = {"period_seconds": 2, "failure_threshold": 60}
    settings = {"ray_version": version, "ports": CUSTOM_PORTS, "probes": probes}
    if version == "2.51.1":
        settings["auth"] = "none"
    files = documents(settings | {"kubernetes": {section: {"demo": workload}}})
    (manifest,) = [obj for obj in files.values() if obj["kind"].startswith("Ray")]
    try:
        cluster = Cluster(kubectl, manifest)
        cluster.head.wait_until(lambda: cluster.head.has("ready"), "readiness")
        yield cluster
    finally:
        kubectl("delete", "pods", "--all")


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
    return pod.answer(pod.ports[name], "/metrics", token)


class TestJob:
    @pytest.fixture(scope="class", params=VERSIONS)
    @classmethod
    def cluster(cls, request, kubectl):
        job = {"entrypoint": ENTRYPOINT, "runtime_env": {"env_vars": {"GREETING": GREETING}}}
        with started(kubectl, request.param, "jobs", job) as cluster:
            yield cluster

    def test_the_worker_joins_from_its_own_address(self, cluster):
        assert {*cluster.alive().values()} == {cluster.head.address, cluster.worker.address}
        assert len(cluster.alive()) == 2

    def test_each_declared_port_listens_except_serve(self, cluster):
        assert {*cluster.head.ports.values()} == {
            port for name, port in CUSTOM_PORTS.items() if name != "worker_range"
        }
        assert_listening(cluster.head, but=["serve"])
        assert_listening(cluster.worker)

    def test_each_probe_answers(self, cluster):
        for pod in cluster.pods:
            assert_healthy(pod)

    def test_metrics_require_the_token_where_there_is_one(self, cluster):
        assert bool(cluster.token) == (cluster.operator.cluster["rayVersion"] == "2.61.0")
        for pod, name in [(cluster.worker, "metrics"), *((cluster.head, m) for m in METRICS)]:
            assert scrape(pod, name) == (401 if cluster.token else 200), name
            assert scrape(pod, name, cluster.token) == 200, name

    def test_the_entrypoint_runs_on_the_cluster_as_typed(self, cluster):
        submitter = Pod(cluster.kubectl, cluster.operator.submitter())
        submitter.wait_until(lambda: submitter.status["phase"] == "Succeeded", "success")
        job = cluster.dashboard(f"/api/jobs/{JOB_ID}")
        assert (job["status"], job["entrypoint"]) == ("SUCCEEDED", ENTRYPOINT)
        lines = submitter.logs().splitlines()
        assert f"[{GREETING}] $GREETING" in lines
        assert "[demo-headgroup headgroup]" in lines

    @pytest.mark.step
    def test_a_dead_raylet_fails_liveness(self, cluster):
        assert_killing_fails(cluster.worker, "raylet", "liveness")
        assert_healthy(cluster.head)


@pytest.mark.slow
class TestHostNetwork:
    @pytest.fixture(scope="class", params=VERSIONS)
    @classmethod
    def cluster(cls, request, kubectl):
        workload = {"host_network": True, "env": {"RAY_AUTH_SKIP_METRICS": "1"}}
        workload["autoscaling"] = False  # no operator is here to make its service account
        own = ("metrics", "agent", "agent_grpc", "runtime_env_agent")
        ports = {
            name: CUSTOM_PORTS[name] + 1000 for name in (*own, "node_manager", "object_manager")
        }
        worker = {"ports": ports | {"worker_range": {"first": 22000, "last": 22199}}}
        with started(kubectl, request.param, "clusters", workload, worker) as cluster:
            yield cluster

    def test_a_head_and_a_worker_share_an_address(self, cluster):
        assert [*cluster.alive().values()] == [cluster.head.address] * 2
        assert not {*cluster.head.ports.values()} & {*cluster.worker.ports.values()}
        for pod in cluster.pods:
            assert_listening(pod, but=["serve"])
            assert_healthy(pod)

    def test_metrics_can_be_opened_while_the_dashboard_requires_the_token(self, cluster):
        assert [scrape(cluster.head, name) for name in METRICS] == [200] * 3
        jobs = cluster.head.answer(CUSTOM_PORTS["dashboard"], "/api/jobs/")
        assert jobs == (401 if cluster.token else 200)

    @pytest.mark.step
    def test_each_pods_probes_watch_its_own_raylet(self, cluster):
        assert_killing_fails(cluster.head, "raylet", "liveness")
        assert_healthy(cluster.worker)


@pytest.mark.slow
class TestService:
    @pytest.fixture(scope="class", params=VERSIONS)
    @classmethod
    def cluster(cls, request, kubectl):
        service = {
            "env": {"PYTHONPATH": "/code"},
            "volumes": {"code": {"mount_path": "/code", "source": {"configMap": {"name": "code"}}}},
            "serve_config": {"applications": [{"name": "where", "import_path": "application:app"}]},
        }
        with started(kubectl, request.param, "services", service) as cluster:
            yield cluster

    @pytest.mark.step
    def test_a_worker_is_unready_until_it_serves(self, cluster):
        assert cluster.worker.probe("liveness") == 200
        assert cluster.worker.probe("readiness") is None
        assert not cluster.worker.has("ready")

        config = yaml.safe_load(cluster.operator.spec["serveConfigV2"])
        cluster.dashboard("/api/serve/applications/", method="PUT", body=config)
        cluster.worker.wait_until(lambda: cluster.worker.has("ready"), "readiness")

    def test_each_declared_port_listens_and_each_probe_answers(self, cluster):
        for pod in cluster.pods:
            assert pod.ports["serve"] == CUSTOM_PORTS["serve"]
            assert_listening(pod)
            assert_healthy(pod)

    def test_each_proxy_reaches_the_application(self, cluster):
        port = CUSTOM_PORTS["serve"]
        for pod in cluster.pods:
            pod.wait_until(lambda pod=pod: pod.answer(port, "/") == 200, "the application")
            assert pod.request(port, "/") == [200, "cpu"]

    @pytest.mark.step
    def test_a_dead_raylet_fails_liveness(self, cluster):
        # Not readiness: Serve's proxy can outlive its raylet, and still answer.
        assert_killing_fails(cluster.worker, "raylet", "liveness")

    @pytest.mark.step
    def test_a_dead_gcs_fails_readiness(self, cluster):
        assert_killing_fails(cluster.head, "gcs_server", "readiness")
