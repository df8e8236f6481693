"""Serve's gRPC port, from its config to the load balancer."""

import re

import pytest

from pulumi_ray import RayService
from pulumi_ray.core.data import without_nulls
from pulumi_ray.environment.settings import EnvironmentSpec
from pulumi_ray.environment.validate import environment_problems
from pulumi_ray.formats.located import Located
from pulumi_ray.kubernetes.features.network_policy import allowed_ingress, network_policies
from pulumi_ray.kubernetes.workloads.access import kubernetes_access
from pulumi_ray.kubernetes.workloads.manifest import workload_manifest
from pulumi_ray.settings.load import load
from pulumi_ray.settings.parse import parse
from tests.diff.previews import comment
from tests.mocks import declare
from tests.support import DATA, changed, container, parse_yaml, problems, settings_of

SETTINGS = settings_of(DATA / "inputs/stack-serve-grpc-port-not-exposed.yaml")
SERVICE = "kubernetes.services.sanderling"
PORT = "serve_config.grpc_options.port"
OFFICE, OTHER = ["203.0.113.0/24"], ["198.51.100.0/24"]


def edited(edits):
    at_service = {f"{SERVICE}.{path}": value for path, value in edits.items()}
    return without_nulls(changed(SETTINGS, at_service))


def service(edits, kuberay="1.7.0"):
    settings = changed(edited(edits), {"kubernetes.operator.version": kuberay})
    section = parse(EnvironmentSpec, settings)[0].kubernetes
    return "a", section.services["sanderling"], section.platform


def declaring(name):
    ray = {"name": "ray", "ports": [{"name": name, "containerPort": 9000}]}
    return {"head": {"pod_template": {"spec": {"containers": [ray]}}}}


def sources(edits, port):
    """Who may reach the port, on the head and on the workers."""
    head, workers = (
        {
            ingress.source or ingress.peer
            for ingress in allowed_ingress(Located(policy))
            if port in (each.at("port").value for each in ingress.ports)
        }
        for policy in network_policies(*service(edits))
    )
    assert head == workers
    return head


@pytest.mark.parametrize(
    ("edits", "port"),
    [
        ({}, 9000),
        ({PORT: None}, 9000),
        ({PORT: 9123}, 9123),
        ({PORT: None, "ports.serve_grpc": 9123}, 9123),
    ],
    ids=str,
)
def test_everything_follows_the_port_wherever_it_is_written(edits, port):
    spec = workload_manifest(*service(edits))["spec"]
    assert parse_yaml(spec["serveConfigV2"])["grpc_options"].get("port", 9000) == port
    cluster = spec["rayClusterConfig"]
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        assert container(group)["ports"].count({"name": "serve-grpc", "containerPort": port}) == 1
    assert "10.0.0.0/8" in sources(edits, port)
    address = kubernetes_access(*service(edits), None)["serve_grpc_address"]
    assert address == f"a-serve-svc.default.svc:{port}"


def test_a_service_without_grpc_methods_opens_no_port_for_them():
    edits = {"serve_config.grpc_options": None, "ports.serve_grpc": 9123}
    assert "9123" not in str(
        [workload_manifest(*service(edits)), network_policies(*service(edits))]
    )
    assert kubernetes_access(*service(edits), None)["serve_grpc_address"] is None


def test_the_address_is_the_heads_where_kuberay_leaves_the_port_off_serves_service():
    address = kubernetes_access(*service({}, kuberay="1.5.2"), None)["serve_grpc_address"]
    assert address == "a-head-svc.default.svc:9000"


@pytest.mark.parametrize(
    ("allow", "allowed"),
    [
        ({}, {"every namespace"}),
        ({"serve": ["namespace:web"]}, {"namespace:web"}),
        ({"serve": ["namespace:web"], "serve_grpc": OFFICE}, {*OFFICE}),
    ],
)
def test_it_is_open_to_the_callers_of_http_unless_it_has_its_own(allow, allowed):
    assert sources({"expose": "cluster", "allow": allow}, 9000) == allowed


@pytest.mark.parametrize(
    ("callers", "more"), [([], {}), (["namespace:web"], {"ports.serve_grpc": 9000})]
)
def test_callers_with_no_cidr_keep_it_off_a_public_load_balancer(callers, more):
    public = {"expose": "public", "allow_public": ["serve"]}
    edits = public | more | {"allow": {"serve_grpc": callers}}
    assert not load(EnvironmentSpec, edited(edits), environment_problems)[1]
    assert "serve-grpc" not in str(workload_manifest(*service(edits)))
    assert sources(edits, 9000) == set(callers)
    address = kubernetes_access(*service(edits), None)["serve_grpc_address"]
    assert address == "a-head-svc.default.svc:9000"


def test_a_port_that_the_service_lacks_is_not_blamed_on_the_http_port():
    assert not problems(edited({"serve_config.http_options": {"port": 8000}, **declaring("grpc")}))


def test_a_domain_offers_http2_only_for_grpc():
    edits = {"domain": {"name": "a.example.com", "zone": "example.com"}}
    assert "HTTP2Optional" in repr(workload_manifest(*service(edits)))
    edits |= {"serve_config.grpc_options": None}
    assert "HTTP2Optional" not in repr(workload_manifest(*service(edits)))


@pytest.mark.parametrize(
    ("edits", "path", "words"),
    [
        ({"ports.serve_grpc": 9123}, PORT, "differs from ports.serve_grpc"),
        ({PORT: 8265}, PORT, "one port"),
        ({"expose": "public", "allow_public": ["serve"]}, "allow_public", "9000 to everyone"),
        (
            {"expose": "cluster", "allow": {"serve": ["0.0.0.0/0"]}, "allow_public": ["serve"]},
            "allow_public",
            "9000 to everyone",
        ),
        ({"allow": {"serve_grpc": []}, **declaring("serve-own")}, "allow.serve_grpc", "serve-own"),
        ({"allow": {"serve": OFFICE, "serve_grpc": OTHER}}, "allow.serve_grpc", "same sources"),
        ({"workers.general.ports.serve_grpc": 9123}, "workers.general.ports.serve_grpc", "shared"),
    ],
    ids=str,
)
def test_what_would_be_closed_or_open_by_mistake_is_refused(edits, path, words):
    assert words in problems(edited(edits))[f"{SERVICE}.{path}"]


def test_a_public_port_is_accepted_by_its_name():
    assert not problems(edited({"expose": "public", "allow_public": ["serve", "serve_grpc"]}))


@pytest.mark.slow
def test_the_outputs_and_the_diff_of_a_service_that_gains_grpc():
    def declared(edits):
        settings = edited(edits)["kubernetes"]["services"]["sanderling"]
        return declare(lambda: RayService("a", ray_version="2.61.0", **settings).serve_grpc_address)

    before, after = declared({"serve_config.grpc_options": None}), declared({})
    assert before.returned is None
    assert after.returned.endswith(":9000")
    assert ".svc" not in after.returned
    text = comment(before.resources, after.resources, "update").out
    assert "**Opens** `serve_grpc` to `10.0.0.0/8`, on the load balancer" in text
    assert re.search(r"Opens\*\* `serve_grpc 9000\S* to every namespace", text)
