"""Each port is stated once, and everything that mentions it follows."""

import re

import pytest
import yaml

from pulumi_ray.ec2.cluster.access import ec2_access
from pulumi_ray.ec2.network.firewall import ec2_openings
from pulumi_ray.kubernetes.workloads.access import kubernetes_access
from pulumi_ray.settings.ports import Ports
from pulumi_ray.upstream.listeners import LISTENERS
from tests.support import container, documents, example, problems, render, spec_of, written_files

# The expected wiring, from Ray's and KubeRay's documentation: flag or variable, container port.
WIRING = {
    "gcs": ("port", "gcs-server"),
    "dashboard": ("dashboard-port", "dashboard"),
    "client": ("ray-client-server-port", "client"),
    "metrics": ("metrics-export-port", "metrics"),
    "agent": ("dashboard-agent-listen-port", "agent"),
    "agent_grpc": ("dashboard-agent-grpc-port", "agent-grpc"),
    "runtime_env_agent": ("runtime-env-agent-port", "runtime-env"),
    "node_manager": ("node-manager-port", "node-manager"),
    "object_manager": ("object-manager-port", "object-manager"),
    "autoscaler_metrics": ("AUTOSCALER_METRIC_PORT", "as-metrics"),
    "dashboard_metrics": ("DASHBOARD_METRIC_PORT", "dash-metrics"),
    "serve": (None, "serve"),
    "serve_grpc": (None, "serve-grpc"),
}
ON_WORKERS = (
    "metrics",
    "agent",
    "agent_grpc",
    "runtime_env_agent",
    "node_manager",
    "object_manager",
)
OLD = {name: 41001 + index for index, name in enumerate(WIRING)}
NEW = 47777


def settings(ports):
    allow = {name: ["10.8.0.0/16"] for name in (*WIRING, "worker_range")}
    return example({"ports": OLD | ports, "allow": allow})


def everything(ports):
    spec = spec_of(settings(ports))
    ec2, shared = spec.ec2.clusters["train"], spec.kubernetes.clusters["shared"]
    workers = {name: group.ports for name, group in ec2.workers.items()}
    return render(settings(ports)) | {
        "rules": repr(ec2_openings(ec2.ports, ec2.head.ports, workers, ec2.allow)),
        "ec2 outputs": repr(ec2_access(ec2.ports, "head", "i-1", "eu-west-1", None)),
        "kubernetes outputs": repr(
            kubernetes_access("shared", shared, spec.kubernetes.platform, None)
        ),
    }


def without_hashes(text):
    return re.sub(r"\b[0-9a-f]{16,}\b", "", text)


@pytest.mark.slow
@pytest.mark.parametrize("name", WIRING)
def test_moving_a_port_moves_every_mention_and_nothing_else(name):
    before, after = everything({}), everything({name: NEW})
    assert str(NEW) in after["rules"]
    for place, text in after.items():
        assert str(OLD[name]) not in without_hashes(text), place
        assert without_hashes(text) == without_hashes(before[place]).replace(
            str(OLD[name]), str(NEW)
        )


@pytest.mark.parametrize("name", WIRING)
def test_a_port_reaches_ray_and_its_container_port(name):
    files, (setting, port_name) = documents(settings({name: NEW})), WIRING[name]
    launcher = files["ec2/train/cluster.yaml"]
    cluster = files["kubernetes/raycluster-shared.yaml"]["spec"]
    job = files["kubernetes/rayjob-nightly.yaml"]["spec"]["rayClusterSpec"]
    groups = [cluster["headGroupSpec"], job["headGroupSpec"]]
    commands = launcher["head_start_ray_commands"][-1:]
    if name in ON_WORKERS:
        groups += cluster["workerGroupSpecs"] + job["workerGroupSpecs"]
        commands += launcher["worker_start_ray_commands"][-1:]
    for group in groups:
        assert {"name": port_name, "containerPort": NEW} in container(group)["ports"]
    if setting and setting.isupper():
        assert f"export {setting}={NEW}\n" in launcher["head_setup_commands"][0]
        for holder in (*map(container, groups), cluster["autoscalerOptions"]):
            assert {"name": setting, "value": str(NEW)} in holder["env"]
    elif setting:
        assert all(f"--{setting}={NEW}" in command.split() for command in commands)
        assert all(group["rayStartParams"][setting] == str(NEW) for group in groups)


def test_the_worker_range_moves_everywhere():
    for place, text in everything({"worker_range": {"first": 21000, "last": 21999}}).items():
        assert not re.search(r"\b(10002|19999)\b", text), place
        if "outputs" not in place and "queue" not in place and "networkpolicy" not in place:
            assert "21000" in text, place
            assert "21999" in text, place


def test_workers_and_the_autoscaler_learn_the_gcs_port():
    files = render(example())
    delivered = written_files(files["ec2/train/user-data"])["/etc/ray/cluster.yaml"]
    assert (
        "--address=$RAY_HEAD_IP:61379 "
        in yaml.safe_load(delivered)["worker_start_ray_commands"][-1]
    )
    options = yaml.safe_load(files["kubernetes/raycluster-shared.yaml"])["spec"][
        "autoscalerOptions"
    ]
    assert options["args"][0].endswith("--gcs-address 127.0.0.1:61379")


@pytest.mark.parametrize(
    ("ray", "head_checks"),
    [
        ("2.61.0", {("/api/healthz", 61365)}),
        ("2.51.1", {("/api/local_raylet_healthz", 61365), ("/api/gcs_healthz", 61265)}),
    ],
)
def test_probes_are_http_on_the_configured_ports(ray, head_checks):
    files = documents(example({"ray_version": ray, "ports.gcs": 6379, "auth": "none"}))
    cluster = files["kubernetes/raycluster-shared.yaml"]["spec"]

    def checks(group):
        probes = [container(group)[f"{kind}Probe"] for kind in ("startup", "readiness", "liveness")]
        assert all(probe["periodSeconds"] == 7 and "exec" not in probe for probe in probes)
        return {(probe["httpGet"]["path"], probe["httpGet"]["port"]) for probe in probes}

    assert checks(cluster["headGroupSpec"]) == head_checks
    assert checks(cluster["workerGroupSpecs"][0]) == {
        check for check in head_checks if check[1] == 61365
    }


def test_nothing_is_open_to_the_outside_but_what_allow_names():
    cluster = spec_of(example({"allow.metrics": ["namespace:monitoring"]})).ec2.clusters["train"]
    rules = ec2_openings(cluster.ports, cluster.head.ports, {}, cluster.allow)
    outside = [(r.target, r.span, r.source) for r in rules if r.source not in ("head", "workers")]
    assert outside == [("head", (61265, 61265), "10.8.0.0/16")]


def test_a_rule_keeps_its_name_when_another_group_comes_to_need_it():
    def names(*groups):
        workers = dict.fromkeys(groups, Ports(metrics=9090))
        return {opening.name for opening in ec2_openings(Ports(), Ports(), workers, {})}

    assert "metrics-9090" in names("b") == names("a", "b", "c")


def test_every_port_has_a_setting_and_its_wiring():
    assert list(Ports.model_fields) == list(LISTENERS)


def test_allowing_a_port_that_has_no_number_is_reported():
    allowed = example({"allow.serve_grpc": ["10.8.0.0/16"]})
    assert "opens nothing" in problems(allowed, "warning")["allow.serve_grpc"]
