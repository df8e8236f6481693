"""An `eks` stack with real Volcano and real Karpenter, whose nodes are simulated.

AWS is the sandbox's, and the test plays Auto Mode's part for the node class and the load balancer.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from sandbox.kubectl import KubectlError
from sandbox.node.karpenter import NODE_CLASS
from tests.conformance.deployment import service, until, workload
from tests.support import changed

GATE = [{"name": "scheduling.volcano.sh/queue-allocation-gate"}]
CERTIFICATE = "service.beta.kubernetes.io/aws-load-balancer-ssl-cert"
# Idle nodes stay, so that a test can meet them.
SIMULATED = {
    "manifest": {
        "spec": {
            "template": {"spec": {"nodeClassRef": NODE_CLASS}},
            "disruption": {"consolidateAfter": "1h"},
        }
    }
}
POOLS = dict.fromkeys(("heads", "cpu", "cpu_spot", "gpu", "gpu_spot"), SIMULATED)
# Far above the queue's capability, so that only the queue can hold a gang back.
ROOMY = changed(POOLS, {"gpu_spot.limits.gpu": 16})


def gang(size):
    """A simulated node runs no Ray, so nothing waits for the cluster to be ready."""
    gpu = {"gpu": 1, "min": size, "max": size, "instance_types": ["g6e.2xlarge"], "spot": True}
    return workload(queue="vision", workers={"gpu": gpu}, ready_timeout_minutes=0)


def up_while_reporting(eks, changes, kind, name, status):
    """Deploy, and give an object a status as soon as it is there."""

    def exists():
        with suppress(KubectlError):  # its kind is not served yet
            return eks.kubectl.get(kind, name)

    with ThreadPoolExecutor() as pool:
        up = pool.submit(eks.up, changes)
        until(lambda: up.done() or exists(), f"the {kind}", 900)
        if not up.done():
            eks.kubectl.patch(kind, name, {"status": status})
        up.result()


@pytest.fixture(scope="class")
def eks(target, request):
    if not (target.sandbox and target.sandbox.supplied.karpenter):
        pytest.skip("needs the sandbox's node and SANDBOX_KARPENTER")
    target.sandbox.aws("route53").create_hosted_zone(Name="example.com", CallerReference="1")
    eks = request.getfixturevalue("on_empty_cluster")("eks", installs=True)
    cluster = {"version": "1.34", "api_access": ["203.0.113.0/24"], "node_pools": ROOMY}
    settings = {"context": None, "eks": cluster, "queues.vision.capability.gpu": 4}
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    up_while_reporting(eks, settings | {"volcano.reclaim": False}, "nodeclass", "ray", ready)
    return eks


def bought(eks):
    claims = eks.kubectl.find("nodeclaims", "karpenter.sh/nodepool")
    keys = (
        "karpenter.sh/nodepool",
        "node.kubernetes.io/instance-type",
        "karpenter.sh/capacity-type",
    )
    return [tuple(map(each["metadata"]["labels"].get, keys)) for each in claims]


def pods(eks, name):
    return eks.kubectl.find("pods", f"pulumi-ray/workload=cluster.{name}")


def nodes_once_scheduled(eks, name, workers):
    def nodes():
        found = [each["spec"].get("nodeName") for each in pods(eks, name)]
        return len(found) == 1 + workers and all(found) and found

    return until(nodes, f"the gang {name}")


@pytest.mark.step
class TestNodesFollowGangs:
    NODE = ("ray-gpu-spot", "g6e.2xlarge", "spot")

    def test_a_gpu_gang_goes_from_no_nodes_to_scheduled(self, eks):
        assert bought(eks) == []
        eks.up({"clusters.first": gang(2)})
        nodes = nodes_once_scheduled(eks, "first", 2)
        assert len({*nodes}) == 3
        assert nodes.count("node") == 1  # the head, on no GPU node
        assert [each for each in bought(eks) if each[0] != "ray-heads"] == [self.NODE] * 2
        eks.assert_clean()

    def test_a_gang_over_its_queues_capability_buys_none(self, eks):
        before = bought(eks)
        eks.up({"clusters.second": gang(3)})
        until(lambda: len(pods(eks, "second")) == 4, "its pods")
        time.sleep(45)  # Karpenter acts within ten seconds
        assert [each["spec"].get("schedulingGates") for each in pods(eks, "second")] == [GATE] * 4
        assert bought(eks) == before

    def test_a_gang_that_finds_some_nodes_idle_gets_the_rest(self, eks):
        eks.up({"clusters.second": None})
        eks.up({"clusters.first": None})
        until(lambda: not pods(eks, "first"), "the first gang's end")
        assert bought(eks).count(self.NODE) == 2
        eks.up({"clusters.third": gang(3)})
        nodes_once_scheduled(eks, "third", 3)
        assert bought(eks).count(self.NODE) == 3

    def test_a_gang_that_names_no_type_fits_the_derived_limit(self, eks):
        """Karpenter puts three of these on a node with four GPUs, and the last on another."""
        hungry = {"resources": {"requests": {"cpu": 15}, "limits": {"cpu": 15}}, "name": "ray"}
        group = {"gpu": 1, "min": 4, "max": 4, "pod_template": {"spec": {"containers": [hungry]}}}
        eks.up({"clusters.third": None, "clusters.any": gang(4) | {"workers": {"gpu": group}}})
        nodes_once_scheduled(eks, "any", 4)
        assert bought(eks).count(("ray-gpu", "g6e.12xlarge", "on-demand")) == 2

    def test_a_domain_comes_and_outlasts_an_upgrade_on_the_same_service(self, eks):
        def balancer():
            found = eks.kubectl.get("service", "greeter-serve-svc")
            ports = [(each["port"], each["targetPort"]) for each in found["spec"]["ports"]]
            return ports, bool(found["metadata"]["annotations"].get(CERTIFICATE))

        eks.add_code()
        address = {"loadBalancer": {"ingress": [{"hostname": "balancer.invalid"}]}}
        exposed = {"services.greeter": service(expose="internal", iam={})}
        up_while_reporting(eks, exposed, "service", "greeter-serve-svc", address)
        uid = eks.uid("rayservice", "greeter")
        serve = eks.settings["ports"]["serve"]

        eks.up({"services.greeter.domain": {"name": "a.example.com", "zone": "example.com"}})
        assert balancer() == ([(443, serve)], True)
        cluster = eks.active_cluster("greeter")
        eks.assert_clean()
        eks.up({"services.greeter.env.NEW": "1", "services.greeter.domain.name": "b.example.com"})
        assert balancer() == ([(443, serve)], True)
        assert eks.active_cluster("greeter") != cluster
        eks.up({"services.greeter.domain": None})
        assert balancer() == ([(serve, serve)], False)
        assert eks.uid("rayservice", "greeter") == uid

    def test_destroy_leaves_no_node(self, eks):
        assert bought(eks)
        eks.stack.destroy()
        assert bought(eks) == []
        assert eks.kubectl("get", "nodes", "-o", "name").split() == ["node/node"]
