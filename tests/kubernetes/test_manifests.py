"""Services, network policies, monitors and what else surrounds the pods."""

import pytest
import yaml

from pulumi_ray.core.data import dig, merge
from pulumi_ray.kubernetes.schedulers.volcano.chart import with_readiness
from tests.support import CUSTOM_PORTS, container, documents, problems

APPLICATION = {"serve_config": {"applications": [{"import_path": "main:app"}]}}
REQUIRED = {"clusters": {}, "jobs": {"entrypoint": "true"}, "services": APPLICATION}


def environment(section, workload, **kubernetes):
    workload = merge({**REQUIRED[section], "workers": {"w": {"max": 2}}}, workload)
    kubernetes |= {section: {"x": workload}}
    return {"ray_version": "2.61.0", "ports": CUSTOM_PORTS, "kubernetes": kubernetes}


def rendered(section, workload=(), **kubernetes):
    files = documents(environment(section, dict(workload), **kubernetes))
    return {name[len("kubernetes/") : -len(".yaml")]: each["spec"] for name, each in files.items()}


def admits(policy, port, namespace="other", labels=(), cidr=None):
    """Whether a policy in the namespace `default` lets a pod, or a network, connect."""

    def selects(selector, given):
        return selector.get("matchLabels", {}).items() <= dict(given).items()

    def is_peer(peer):
        if cidr or "ipBlock" in peer:
            return dig(peer, "ipBlock", "cidr") == cidr
        name = "kubernetes.io/metadata.name"
        where = peer.get("namespaceSelector", {"matchLabels": {name: "default"}})
        return selects(where, {name: namespace}) and selects(peer.get("podSelector", {}), labels)

    return any(
        (not rule.get("from") or any(map(is_peer, rule["from"])))
        and (
            not rule.get("ports")
            or any(p["port"] <= port <= p.get("endPort", p["port"]) for p in rule["ports"])
        )
        for rule in policy["ingress"]
    )


PRIVATE = ["10.0.0.0/8", "100.64.0.0/10", "172.16.0.0/12", "192.168.0.0/16"]
OPERATOR = {"app.kubernetes.io/component": "kuberay-operator"}


def test_a_job_allows_its_submitter_the_operator_and_nobody_else():
    files = rendered("jobs")
    head, job = files["networkpolicy-x-head"], files["rayjob-x"]
    assert admits(head, 61265, "default", job["submitterPodTemplate"]["metadata"]["labels"])
    assert admits(head, 61265, "kuberay-system", OPERATOR)
    assert not admits(head, 61379, "kuberay-system", OPERATOR)
    assert not admits(head, 61265, "other", OPERATOR)
    assert not admits(head, 61265, "default")
    pod = job["rayClusterSpec"]["headGroupSpec"]["template"]["metadata"]["labels"]
    assert head["podSelector"]["matchLabels"] == pod | {"ray.io/node-type": "head"}


def test_an_existing_operator_is_allowed_from_wherever_it_may_be():
    anywhere = rendered("jobs", operator={"existing": True})["networkpolicy-x-head"]
    named = rendered("jobs", operator={"existing": True, "namespace": "k"})["networkpolicy-x-head"]
    assert admits(anywhere, 61265, "other", OPERATOR)
    assert admits(named, 61265, "k", OPERATOR)
    assert not admits(named, 61265, "other", OPERATOR)


def test_allow_opens_each_port_to_its_own_sources():
    allow = {
        "dashboard": ["10.8.0.0/16", "sg-01"],
        "metrics": ["namespace:watch"],
        "worker_range": ["namespace:apps"],
    }
    files = rendered("clusters", {"allow": allow, "workers": {"w": {"ports": {"metrics": 61081}}}})
    head, workers = files["networkpolicy-x-head"], files["networkpolicy-x-workers"]
    assert admits(head, 61265, cidr="10.8.0.0/16")
    assert not admits(head, 61265, "watch")
    assert not admits(head, 61379, cidr="10.8.0.0/16")
    assert [admits(each, 61080, "watch") for each in (head, workers)] == [True, False]
    assert [admits(each, 61081, "watch") for each in (head, workers)] == [False, True]
    assert [admits(workers, port, "apps") for port in (21199, 21200)] == [True, False]


def test_the_serve_port_is_wired_through():
    service = rendered("services")["rayservice-x"]
    cluster = service["rayClusterConfig"]
    head, worker = container(cluster["headGroupSpec"]), container(cluster["workerGroupSpecs"][0])
    assert yaml.safe_load(service["serveConfigV2"])["http_options"]["port"] == 61800
    assert {"name": "serve", "containerPort": 61800} in head["ports"]
    assert {"name": "serve", "containerPort": 61800} in worker["ports"]
    assert worker["readinessProbe"]["httpGet"] == {"path": "/-/healthz", "port": 61800}
    assert head["readinessProbe"]["httpGet"]["port"] == 61365


@pytest.mark.parametrize(
    ("settings", "pods", "networks", "ranges"),
    [
        ({}, True, False, None),
        ({"allow": {"serve": ["namespace:web"]}}, False, False, None),
        ({"expose": "public", "allow_public": ["serve"]}, True, True, ["0.0.0.0/0"]),
        ({"expose": "public", "allow": {"serve": ["192.0.2.0/24"]}}, True, True, ["192.0.2.0/24"]),
        ({"expose": "internal", "allow": {"serve": ["10.0.0.0/8"]}}, True, False, ["10.0.0.0/8"]),
        ({"expose": "internal"}, True, False, PRIVATE),
        ({"expose": "internal", "allow_public": ["serve"]}, True, False, PRIVATE),
    ],
)
def test_who_reaches_a_service(settings, pods, networks, ranges):
    files = rendered("services", settings)
    policy, balancer = files["networkpolicy-x-workers"], files["rayservice-x"].get("serveService")
    assert admits(policy, 61800) == pods
    assert admits(policy, 61800, cidr="192.0.2.0/24") == networks
    assert dig(balancer, "spec", "loadBalancerSourceRanges") == ranges
    assert admits(files["networkpolicy-x-head"], 61800, "kuberay-system", OPERATOR)


@pytest.mark.parametrize(
    "edit", [{"max": 3}, {"min": 1}, {"tolerations": [{"operator": "Exists"}]}], ids=str
)
def test_a_services_edit_shows_where_kuberay_looks(edit):
    def hashed(workers):
        cluster = rendered("services", {"workers": {"w": workers}})["rayservice-x"]
        group = cluster["rayClusterConfig"]["workerGroupSpecs"][0]
        muted = dict.fromkeys(["replicas", "minReplicas", "maxReplicas"])
        return merge(group, {**muted, "template": {"spec": {"tolerations": None}}})

    assert hashed(edit) != hashed({})


@pytest.mark.parametrize(
    ("section", "settings", "secret"),
    [("clusters", {}, "x"), ("jobs", {"token_secret": "t"}, "t"), ("services", {}, None)],
)
def test_a_monitor_scrapes_every_metrics_port_with_the_token(section, settings, secret):
    settings = {"pod_monitor": {}, **settings}
    files = rendered(section, settings)
    endpoints = files["podmonitor-x"]["podMetricsEndpoints"]
    assert [each["port"] for each in endpoints] == ["metrics", "as-metrics", "dash-metrics"]
    assert {dig(each, "authorization", "credentials", "name") for each in endpoints} == {secret}
    assert all(
        admits(files["networkpolicy-x-head"], p, "monitoring") for p in (61080, 61217, 61227)
    )
    assert ("RAY_AUTH_SKIP_METRICS" in str(files)) == (not secret)
    assert bool(problems(environment(section, settings), "warning")) == (not secret)


@pytest.mark.parametrize(
    ("settings", "place", "words"),
    [
        (
            {"serve_config": {"http_options": {"port": 1}}},
            "serve_config.http_options.port",
            "ports",
        ),
        ({"head": {"host_network": True}}, "network_policy", "for the whole workload"),
        ({"expose": "public", "ready_timeout_minutes": 0}, "ready_timeout_minutes", "address"),
    ],
)
def test_refusals(settings, place, words):
    assert words in problems(environment("services", settings))[f"kubernetes.services.x.{place}"]


def test_pod_settings_reach_the_pod_and_the_override_merges_by_container_name():
    pod = {"containers": [{"name": "logs", "image": "l"}, {"name": "ray", "workingDir": "/w"}]}
    group = {"gpu": 2, "hosts": 4, "memory": "10Gi", "pod_template": {"spec": pod}}
    settings = {
        "workers": {"w": group},
        "secret_env": {"KEY": {"secret": "s", "key": "k"}},
        "volumes": {"data": {"mount_path": "/data", "source": {"emptyDir": {}}}},
        "redis": {"address": "redis:6379"},
    }
    cluster = rendered("clusters", settings)["raycluster-x"]
    (workers,) = cluster["workerGroupSpecs"]
    ray, logs = workers["template"]["spec"]["containers"]
    assert (ray["workingDir"], logs["image"], workers["numOfHosts"]) == ("/w", "l", 4)
    assert ray["image"] == "rayproject/ray:2.61.0-py312-gpu"
    assert ray["resources"]["limits"]["nvidia.com/gpu"] == "2"
    assert ray["env"][-1]["valueFrom"] == {"secretKeyRef": {"name": "s", "key": "k"}}
    assert ray["volumeMounts"] == [{"name": "data", "mountPath": "/data"}]
    assert workers["rayStartParams"]["object-store-memory"] == str(3 * 2**30)
    assert cluster["gcsFaultToleranceOptions"] == {"redisAddress": "redis:6379"}
    evictable = [
        "annotations" not in each["template"]["metadata"]
        for each in (cluster["headGroupSpec"], workers)
    ]
    assert evictable == [False, True]


@pytest.mark.parametrize(
    ("name", "args", "port"),
    [
        ("volcano-admission", ["--tls-cert-file=a1", "--port=9443", "-v=4"], 9443),
        ("volcano-scheduler", ["--enable-healthz=true"], 11251),
        ("volcano-controllers", [], None),
    ],
)
def test_volcano_is_ready_only_once_it_listens(name, args, port):
    pod = {"containers": [{"name": "main", "args": args}]}
    probed = with_readiness({"metadata": {"name": name}, "spec": {"template": {"spec": pod}}})
    assert dig(container(probed["spec"]), "readinessProbe", "tcpSocket", "port") == port
    assert container(probed["spec"])["args"] == args
