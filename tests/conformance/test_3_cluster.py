"""A RayCluster that scales, breaks and mends."""

import time

import pytest

from tests.conformance.deployment import NO_CPU, fetch, plain_pod, start_client, until, workload
from tests.support import CUSTOM_PORTS

HOLD = """
import ray, sys
ray.init(namespace="test", logging_level="ERROR")
@ray.remote(num_cpus=1)
class Holder:
    def where(self):
        import os, socket
        return f"{socket.gethostname()} {os.getpid()}"
holder = Holder.options(name="holder", lifetime="detached", get_if_exists=True).remote()
print(ray.get(holder.where.remote(), timeout=240))
if sys.argv[1:]:
    ray.kill(holder)
"""
# A stopped process is alive to `ray start --block`, so only a probe can notice it.
SIGNAL = """
import ray, psutil, signal, sys  # Ray brings psutil along
for process in psutil.process_iter():
    if process.name() == sys.argv[1]:
        process.send_signal(getattr(signal, sys.argv[2]))
"""
QUICK = {"period_seconds": 3, "failure_threshold": 5}


def holder(cluster, *release):
    """The pod and the process of an actor that keeps one worker busy."""
    (head,) = until(lambda: cluster.pods("head"), "the head")
    return cluster.kubectl.python(head, HOLD, *release).splitlines()[-1]


class TestAutoscaling:
    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls, lasting_team):
        cluster = lasting_team("elastic")
        settings = workload(head=NO_CPU, workers={"cpu": {"max": 1}}, idle_timeout_minutes=1)
        cluster.up({"clusters.elastic": settings})
        return cluster

    @pytest.mark.step
    def test_load_adds_a_worker(self, cluster):
        assert cluster.pods("worker", ready=False) == []
        assert holder(cluster).split()[:1] == cluster.pods("worker", ready=False)

    def test_the_preview_is_then_clean(self, cluster):
        cluster.assert_clean()

    @pytest.mark.step
    def test_raising_max_keeps_the_running_job(self, cluster):
        before, uid = holder(cluster), cluster.uid("raycluster", "elastic")
        cluster.up({"clusters.elastic.workers.cpu.max": 2})
        time.sleep(15)  # some rounds of the operator and the autoscaler
        assert (holder(cluster), cluster.uid("raycluster", "elastic")) == (before, uid)

    def test_only_what_is_allowed_reaches_the_dashboard_and_it_wants_the_token(
        self, cluster, target
    ):
        if not target.enforces_policies:
            pytest.skip("the node enforces no network policy without SANDBOX_POLICY_ENFORCER")
        start_client(cluster)
        outputs = cluster.stack.outputs()["kubernetes"]["clusters"]["elastic"]
        url = f"{outputs['dashboard_url']}/api/jobs/"
        assert f":{CUSTOM_PORTS['dashboard']}/" in url
        assert "timed out" in fetch(cluster, url)
        cluster.up({"clusters.elastic.allow.dashboard": [f"namespace:{cluster.namespace}"]})
        until(lambda: fetch(cluster, url) == "401", "the dashboard to answer", 60)

    @pytest.mark.step
    def test_an_idle_worker_is_removed(self, cluster):
        holder(cluster, "release")
        until(lambda: not cluster.pods("worker", ready=False), "the worker to go")


class TestProbes:
    @pytest.fixture(scope="class")
    @classmethod
    def cluster(cls, lasting_team):
        cluster = lasting_team("probed")
        # The autoscaler would race the probes to delete a dead worker's pod.
        settings = workload(head=NO_CPU, workers={"cpu": {}}, probes=QUICK, autoscaling=False)
        cluster.up({"clusters.probed": settings})
        return cluster

    @pytest.mark.parametrize("how", ["SIGSTOP", "SIGKILL"])
    @pytest.mark.parametrize(("role", "program"), [("worker", "raylet"), ("head", "gcs_server")])
    def test_a_lost_process_ends_in_a_working_cluster(self, cluster, role, program, how):
        def lives():
            found = cluster.kubectl.find("pods", f"ray.io/node-type={role}")
            return [c.get("containerID") for p in found for c in p["status"]["containerStatuses"]]

        def failed_probes():
            events = cluster.kubectl.find("events")
            return sum(e.get("count", 1) for e in events if "probe failed" in e["message"])

        (pod,), life, failures = cluster.pods(role), lives(), failed_probes()
        cluster.kubectl.python(pod, SIGNAL, program, how)
        until(lambda: lives() != life, "a new container")
        assert how == "SIGKILL" or failed_probes() > failures
        until(lambda: cluster.pods("head") and cluster.pods("worker"), "both pods to be ready")
        assert holder(cluster, "release").split()[:1] == until(lambda: cluster.pods("worker"), "it")


def test_with_redis_workers_outlive_their_head_and_destroy_cleans_up(team):
    cluster = team("redis")
    server = ("redis-server", "--save", "", "--protected-mode", "no")
    cluster.add(*plain_pod("redis", "redis:7", *server, port=6379))
    workers = {"cpu": {"memory": "1.5Gi"}}
    settings = workload(head=NO_CPU, workers=workers, redis={"address": "redis:6379"})
    cluster.up({"clusters.lasting": settings})
    cluster.assert_clean()

    before, (head,) = holder(cluster), cluster.pods("head")
    cluster.kubectl("delete", "pod", head)
    assert holder(cluster) == before
    assert cluster.pods("head") != [head]

    def keys():
        return int(cluster.kubectl("exec", "redis", "--", "redis-cli", "dbsize"))

    assert keys()
    cluster.stack.destroy()
    assert not keys()  # so KubeRay's clean-up has run, and has not timed out
