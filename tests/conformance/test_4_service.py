"""A RayService under requests."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.conformance.deployment import (
    APPLICATION,
    IMAGE,
    fetch,
    service,
    serving,
    start_client,
    until,
    workload,
)
from tests.support import CUSTOM_PORTS

CLASS, CERTIFICATE = "example.com/balancer", "service.beta.kubernetes.io/aws-load-balancer-ssl-cert"
# Asks ten times a second until told to stop, and counts the answers.
STREAM = """
import collections, json, os, sys, time, urllib.request
answers, deadline = collections.Counter(), time.monotonic() + 900
while not os.path.exists("/tmp/stop") and time.monotonic() < deadline:
    try:
        answers[urllib.request.urlopen(sys.argv[1], timeout=30).read().decode()] += 1
    except OSError as error:
        answers[repr(error)] += 1
    time.sleep(0.1)
print(json.dumps(answers))
"""
# Ray ships this service for its own tests, so nothing has to be compiled.
SERVICER = "ray.serve.generated.serve_pb2_grpc.add_UserDefinedServiceServicer_to_server"
GRPC_APPLICATION = """
from ray import serve
from ray.serve.generated.serve_pb2 import UserDefinedResponse

@serve.deployment(ray_actor_options={"num_cpus": 0})
class Greeter:
    def __call__(self, message):
        return UserDefinedResponse(greeting=f"hello {message.name}")

def build(args):
    return Greeter.bind()
"""
GRPC_CALL = """
import sys, grpc
from ray.serve.generated import serve_pb2, serve_pb2_grpc
stub = serve_pb2_grpc.UserDefinedServiceStub(grpc.insecure_channel(sys.argv[1]))
message = serve_pb2.UserDefinedMessage(name="caller")
print(stub.__call__(message, timeout=60, wait_for_ready=True).greeting)
"""


class TestService:
    @pytest.fixture(scope="class")
    @classmethod
    def greeter(cls, lasting_team):
        greeter = lasting_team("serve")
        greeter.add_code()
        start_client(greeter)
        greeter.up({"services.greeter": service(workers={"cpu": {}})})
        greeter.url = greeter.stack.outputs()["kubernetes"]["services"]["greeter"]["serve_url"]
        return greeter

    def test_it_answers_on_its_custom_port(self, greeter):
        assert greeter.url.endswith(f":{CUSTOM_PORTS['serve']}")
        assert fetch(greeter, greeter.url) == f"200 hello {greeter.active_cluster('greeter')}"
        greeter.assert_clean()

    def test_no_request_is_lost_through_an_image_upgrade(self, greeter):
        old = greeter.active_cluster("greeter")
        with ThreadPoolExecutor() as pool:
            stream = pool.submit(greeter.kubectl.python, "client", STREAM, greeter.url, timeout=960)
            try:
                greeter.up({"services.greeter.image": f"{IMAGE}-cpu"})
                until(lambda: len(greeter.pods("head", ready=False)) == 1, "the old cluster to go")
            finally:
                greeter.kubectl("exec", "client", "--", "touch", "/tmp/stop")
        new = greeter.active_cluster("greeter")
        assert new != old
        assert set(json.loads(stream.result())) == {f"hello {old}", f"hello {new}"}

    @pytest.mark.step
    def test_a_broken_serve_config_fails_up_until_it_is_mended(self, greeter):
        cluster, config = greeter.active_cluster("greeter"), "services.greeter.serve_config"
        for _ in ("the edit", "the same again"):
            output = greeter.summary(greeter.failing_up({config: serving("missing:app")}))
            assert "the Serve application greeter is DEPLOY_FAILED" in output
            assert "No module named 'missing'" in output
        greeter.up({config: serving(greeting="mended")})
        assert fetch(greeter, greeter.url) == f"200 mended {cluster}"


def test_a_grpc_call_is_answered_on_a_custom_port(team):
    own = team("grpc")
    source = own.stack.config_file.parent / "src" / "greeter.py"
    source.parent.mkdir()
    source.write_text(GRPC_APPLICATION)
    start_client(own)
    config = serving() | {"grpc_options": {"port": 61900, "grpc_servicer_functions": [SERVICER]}}
    own.up({"services.a": workload(serve_config=config, working_dir="src")})
    address = own.stack.outputs()["kubernetes"]["services"]["a"]["serve_grpc_address"]
    assert address.endswith(":61900")
    assert own.kubectl.python("client", GRPC_CALL, address) == "hello caller"

    before = own.kubectl.get("rayservice", "a")["spec"]
    assert "pods-outdated" in own.up({"services.a.tags.team": "new"})
    assert own.kubectl.get("rayservice", "a")["spec"] == before


def test_a_stuck_upgrade_keeps_the_code_that_is_served(team):
    own = team("stuck-code")
    source = own.stack.config_file.parent / "src" / "greeter.py"
    source.parent.mkdir()
    source.write_text(APPLICATION)
    own.up({"services.a": workload(serve_config=serving(), working_dir="src")})
    start_client(own)
    url, (head,) = own.stack.outputs()["kubernetes"]["services"]["a"]["serve_url"], own.pods("head")

    source.write_text(f"{APPLICATION}# edited")
    own.failing_up(
        {"services.a.image": "none.invalid/ray:1", "services.a.ready_timeout_minutes": 1}
    )
    own.stack.run("up", "--yes", "--skip-preview", "--refresh", check=False)
    own.up({"services.a.ready_timeout_minutes": 0})
    own.kubectl("delete", "pod", head)
    until(lambda: set(own.pods("head")) - {head}, "a new head to start with the old code")
    # KubeRay sends it the applications only once no upgrade is pending.
    source.write_text(APPLICATION)
    own.up({"services.a.image": None})
    until(lambda: fetch(own, url).startswith("200 hello"), "the service to answer again")
    own.stack.destroy()
    assert own.kubectl.find("configmaps", "pulumi-ray/workload") == []


def test_exposing_replaces_it_and_then_it_upgrades_under_a_load_balancer_controller(team):
    """The test gives the Service a class, as the controller of AWS does, and an address."""
    exposed = team("exposed")
    exposed.add_code()
    exposed.up({"services.greeter": service()})
    inner = exposed.uid("rayservice", "greeter")

    def balancer():
        return exposed.kubectl.get("service", "greeter-serve-svc")

    patch = partial(exposed.kubectl.patch, "service", "greeter-serve-svc")
    with ThreadPoolExecutor() as pool:
        up = pool.submit(exposed.up, {"services.greeter.expose": "internal"})
        until(lambda: up.done() or "waitFor" in str(balancer().get("metadata")), "the wait")
        ranges = {"loadBalancerSourceRanges": balancer()["spec"]["loadBalancerSourceRanges"]}
        # A class can be set only as a Service becomes a load balancer.
        patch({"spec": {"type": "NodePort", "loadBalancerSourceRanges": None}})
        patch({"spec": {"type": "LoadBalancer", "loadBalancerClass": CLASS, **ranges}})
        address = {"loadBalancer": {"ingress": [{"hostname": "balancer.invalid"}]}}
        patch({"status": address})
        up.result()
    uid, cluster = exposed.uid("rayservice", "greeter"), exposed.active_cluster("greeter")
    assert uid != inner
    assert "//balancer.invalid:" in str(exposed.stack.outputs())

    certificate = {"serveService": {"metadata": {"annotations": {CERTIFICATE: "new"}}}}
    exposed.up({"services.greeter.manifest.spec": certificate, "services.greeter.env.NEW": "1"})
    assert exposed.uid("rayservice", "greeter") == uid
    assert balancer()["metadata"]["annotations"][CERTIFICATE] == "new"
    selected = balancer()["spec"]["selector"]["ray.io/cluster"]
    assert selected == exposed.active_cluster("greeter") != cluster
    exposed.assert_clean()
