"""Node pools, the pods that are meant for them, and what is refused without asking AWS."""

import pytest
import yaml

from pulumi_ray.aws.machine import Machine
from pulumi_ray.eks import node_pools, sizing
from pulumi_ray.kubernetes.features import domain, identity
from pulumi_ray.kubernetes.schedulers.volcano.chart import volcano_values
from tests.support import ROOT, changed, documents, problems, settings_of, spec_of

STACK = settings_of(ROOT / "stacks/Pulumi.eks.yaml")
EKS, NOTEBOOKS, RANKER = (
    f"kubernetes.{key}" for key in ("eks", "clusters.notebooks", "services.ranker")
)
GPU = f"{NOTEBOOKS}.workers.gpu"
MACHINES = {
    "g5.4xlarge": Machine("x86_64", 16, 65536, 1),
    "g5.12xlarge": Machine("x86_64", 48, 196608, 4),
    "m6i.8xlarge": Machine("x86_64", 32, 131072),
}
ONE_GPU = {"gpu": 1, "instance_types": ["g5.4xlarge"]}
ANYWHERE = {"ray_version": "2.61.0", "kubernetes": {"clusters": {"c": {"workers": {"w": {}}}}}}
SPOT = {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["spot"]}
NOT_SPOT = SPOT | {"operator": "NotIn"}
APART = {"key": "karpenter.sh/nodepool", "operator": "NotIn", "values": ["ray-heads"]}
AMD64 = {"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]}


@pytest.mark.parametrize(
    ("changes", "pool", "limit"),
    [
        ({}, "gpu_spot", 6),
        ({}, "heads", 32 + 4 + 2 * 4),
        ({f"{GPU}.max": 20}, "gpu_spot", 8),  # the queue's capability
        ({f"{GPU}.max": 3, f"{GPU}.hosts": 2}, "gpu_spot", 6),
        ({f"{GPU}.instance_types": ["g5.4xlarge", "g5.12xlarge"]}, "gpu_spot", 24),
        ({f"{GPU}.instance_types": ["g5.12xlarge"], f"{GPU}.max": 20}, "gpu_spot", 32),
        ({f"{GPU}.instance_types": [], f"{GPU}.max": 3}, "gpu_spot", 24),  # packed, with waste
        ({f"{GPU}.spot": False}, "gpu", 6),
        ({f"{RANKER}.workers.g": ONE_GPU | {"min": 3}}, "gpu", 6),  # twice, for an upgrade
        ({f"{RANKER}.workers.g": ONE_GPU | {"min": 4, "max": 7}}, "gpu", 8),
        ({f"{NOTEBOOKS}.workers.c": {"cpu": 8, "memory": "8Gi", "max": 2}}, "cpu", 32),
        ({f"{NOTEBOOKS}.workers.c": {"memory": "100Gi", "spot": True}}, "cpu_spot", 64),
        ({f"{NOTEBOOKS}.head.instance_types": ["m6i.8xlarge"]}, "cpu", 32),
        (
            {
                "kubernetes.queues.all": {"capability": {"gpu": 5}},
                "kubernetes.queues.vision": {"parent": "all", "capability": None, "deserved": None},
            },
            "gpu_spot",
            5,
        ),
    ],
)
def test_limits_follow_the_groups_and_their_queues(changes, pool, limit):
    assert sizing.pool_sizes(spec_of(changed(STACK, changes)).kubernetes, MACHINES)[pool] == limit


def test_stated_limits_win_and_render_marks_what_only_aws_knows():
    files = documents(changed(STACK, {f"{EKS}.node_pools.gpu.limits": {"gpu": 16, "cpu": 0.5e3}}))
    limits = {
        pool: files[f"kubernetes/nodepool-ray-{pool}.yaml"]["spec"]["limits"]
        for pool in ("gpu", "gpu-spot")
    }
    assert limits == {
        "gpu": {"cpu": "500", "nvidia.com/gpu": "16"},
        "gpu-spot": {"nvidia.com/gpu": "<from the instance types>"},
    }


def pod_of(settings, group="workers"):
    spec = documents(settings)["kubernetes/raycluster-c.yaml"]["spec"]
    return (spec["headGroupSpec"] if group == "head" else spec["workerGroupSpecs"][0])["template"]


def terms(pod):
    required = pod["spec"]["affinity"]["nodeAffinity"]
    selector_terms = required["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    return [term["matchExpressions"] for term in selector_terms]


def open_pools(pod):
    """By Kubernetes' own logic of taints and of a node's labels."""
    tolerated = {toleration["key"] for toleration in pod["spec"].get("tolerations", ())}
    (wanted,) = terms(pod)
    wanted += [SPOT] * (SPOT["key"] in pod["spec"].get("nodeSelector", {}))
    for key, pool in node_pools.node_pools(spec_of(STACK).kubernetes.eks, None).items():
        node = pool["spec"]["template"]["spec"]
        labels = {
            SPOT["key"]: node["requirements"][0]["values"][0],
            APART["key"]: pool["metadata"]["name"],
        }
        asked = (requirement for requirement in wanted if requirement["key"] in labels)
        matches = all(
            (labels[requirement["key"]] in requirement["values"])
            == (requirement["operator"] == "In")
            for requirement in asked
        )
        if matches and {taint["key"] for taint in node.get("taints", ())} <= tolerated:
            yield key


@pytest.mark.parametrize(
    ("group", "settings", "pools"),
    [
        ("head", {}, ["heads"]),
        ("workers", {}, ["cpu"]),
        ("workers", {"spot": True}, ["cpu_spot"]),
        ("workers", {"gpu": 1}, ["gpu"]),
        ("workers", {"node_selector": {SPOT["key"]: "spot"}}, ["cpu_spot"]),
        ("workers", {"gpu": 1, "spot": True}, ["gpu_spot"]),
    ],
)
def test_only_pods_that_ask_land_on_gpus_or_on_spot(group, settings, pools):
    changes = {
        "kubernetes.volcano.node_autoscaler": True,
        "kubernetes.clusters.c.workers.w": settings,
    }
    assert list(open_pools(pod_of(changed(ANYWHERE, changes), group))) == pools


def test_a_groups_types_need_no_eks_and_leave_the_other_pods_as_they_were():
    typed = changed(ANYWHERE, {"kubernetes.clusters.c.workers.w.instance_types": ["Standard_D4"]})
    types = {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["Standard_D4"]}
    assert terms(pod_of(typed)) == [[NOT_SPOT, types, APART]]
    assert pod_of(typed, "head") == pod_of(ANYWHERE, "head")
    assert "affinity" not in pod_of(ANYWHERE)["spec"]


def test_an_override_keeps_the_constraints_in_each_of_its_terms():
    zones = [[{"key": "zone", "operator": "In", "values": [zone]}] for zone in "ab"]
    own = {"nodeSelectorTerms": [{"matchExpressions": zone} for zone in zones]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": own}}
    template = {
        "spec": {"affinity": affinity, "tolerations": [{"key": "mine", "operator": "Exists"}]}
    }
    group = {"spot": True, "pod_template": template}
    pod = pod_of(changed(ANYWHERE, {"kubernetes.clusters.c.workers.w": group}))
    assert terms(pod) == [[*zone, SPOT, AMD64, APART] for zone in zones]
    assert len(pod["spec"]["tolerations"]) == 3


def test_a_pod_that_names_its_architecture_is_not_held_to_x86():
    group = {"spot": False, "node_selector": {"kubernetes.io/arch": "arm64"}}
    assert terms(pod_of(changed(ANYWHERE, {"kubernetes.clusters.c.workers.w": group}))) == [
        [NOT_SPOT, APART]
    ]


@pytest.mark.parametrize(
    ("volcano", "is_gated"),
    [({}, True), ({"version": "1.14.0"}, False), ({"policy": "proportion"}, False)],
)
def test_volcano_hides_held_pods_where_it_can_and_warns_elsewhere(volcano, is_gated):
    plain = {f"kubernetes.queues.{queue}.deserved": None for queue in ("vision", "search")}
    settings = changed(STACK, {"kubernetes.volcano": volcano, **plain})
    custom = volcano_values(spec_of(settings).kubernetes.platform.volcano)["custom"]
    assert ("/pods/mutate" in custom.get("enabled_admissions", "")) == is_gated
    warning = problems(settings, "warning").get("kubernetes.queues.vision.capability", "")
    assert ("still buys nodes" in warning) != is_gated
    scheduler = yaml.safe_load(custom["scheduler_config_override"])
    plugins = {plugin["name"]: plugin for tier in scheduler["tiers"] for plugin in tier["plugins"]}
    assert scheduler["actions"].endswith("preempt")
    assert "overcommit" not in plugins
    for name in ("priority", "gang", "conformance", "drf"):  # all that could name a victim
        assert plugins[name]["enablePreemptable"] is False


def test_an_account_of_the_users_gets_the_role_and_a_long_name_stays_whole():
    spec = spec_of(changed(STACK, {f"{GPU}.service_account": "mine"})).kubernetes.clusters[
        "notebooks"
    ]
    assert identity.accounts("notebooks", spec) == ["notebooks-iam", "mine"]
    names = {identity.accounts("n" * 52 + last, spec)[0] for last in "ab"}
    assert [len(name) for name in names] == [50, 50]


@pytest.mark.parametrize(("kuberay", "url", "port"), [("1.7.0", "", 443), ("1.5.1", ":8000", 8000)])
def test_the_url_has_the_port_that_kuberay_lets_the_balancer_have(kuberay, url, port):
    settings = changed(STACK, {"kubernetes.operator.version": kuberay})
    spec = spec_of(settings).kubernetes
    assert (
        domain.https_url("a.b", spec.services["ranker"], spec.operator.version)
        == f"https://a.b{url}"
    )
    balancer = documents(settings)["kubernetes/rayservice-ranker.yaml"]["spec"]["serveService"]
    assert [port["port"] for port in balancer["spec"]["ports"]] == [port]


def test_a_domain_as_people_type_it():
    typed = {f"{RANKER}.domain": {"name": "Ranker.Example.com.", "zone": "example.com."}}
    assert documents(changed(STACK, typed)) == documents(STACK)


NO_EKS = {EKS: None}
REFUSED = [
    ({"kubernetes.context": "prod"}, "kubernetes.context", "give eks its name as existing"),
    ({"kubernetes.kubeconfig": "~/a"}, "kubernetes.kubeconfig", "Remove kubeconfig"),
    ({"network.zones": 1}, "network.zones", "EKS needs two"),
    ({"network.zones": ["eu-west-1a"]}, "network.zones", "EKS needs two"),
    ({"network.existing.subnet_ids": ["subnet-1"]}, "network.existing.subnet_ids", "needs two"),
    ({f"{EKS}.version": None}, f"{EKS}.version", "is required"),
    ({f"{EKS}.version": 1.3}, f"{EKS}.version", "in quotes"),
    ({f"{EKS}.version": "1.28"}, f"{EKS}.version", "1.29 to 1.35"),
    ({f"{EKS}.version": "1.34.2"}, f"{EKS}.version", 'like "1.34"'),
    ({"kubernetes.volcano.version": "1.13.0"}, "kubernetes.volcano.version", "Volcano 1.14"),
    ({f"{EKS}.api_access": None}, f"{EKS}.api_access", "Pulumi needs to"),
    ({f"{EKS}.api_access": ["::/0"]}, f"{EKS}.api_access[0]", "IPv4"),
    ({f"{EKS}.admins": ["arn:aws:sts::123456789012:assumed-role/a/b"]}, f"{EKS}.admins[0]", "role"),
    ({f"{EKS}.existing": "prod"}, f"{EKS}.version", "no effect on an existing cluster"),
    ({f"{EKS}.tags": {"a": "b;c"}}, f"{EKS}.tags.a", "other services refuse"),
    ({f"{EKS}.node_pools.gpu.manifest.spec": None}, f"{EKS}.node_pools.gpu.manifest", "a spec"),
    (NO_EKS, f"{NOTEBOOKS}.iam", "{existing: NAME}"),
    (NO_EKS, f"{RANKER}.domain", "no AWS account to create a certificate"),
    ({f"{RANKER}.domain.zone": "ample.com"}, f"{RANKER}.domain.name", "Write ranker.ample.com"),
    ({f"{RANKER}.domain.name": "https://a.example.com"}, f"{RANKER}.domain.name", "no scheme"),
    ({f"{RANKER}.expose": "cluster"}, f"{RANKER}.domain", "no load balancer"),
    (
        {"kubernetes.services.twin": STACK["kubernetes"]["services"]["ranker"]},
        "kubernetes.services.twin.domain.name",
        "services.ranker too",
    ),
    ({f"{GPU}.gpu": 0}, f"{GPU}.instance_types", "pods with no gpu"),
    ({f"{GPU}.instance_types": ["m6i.large"]}, f"{GPU}.instance_types", "NVIDIA GPUs"),
    (
        {f"{GPU}.node_selector": {SPOT["key"]: "on-demand"}},
        f"{GPU}.node_selector.{SPOT['key']}",
        "contradicts",
    ),
    ({f"{GPU}.node_selector": {AMD64["key"]: "arm64"}}, f"{GPU}.node_selector", "asks for Arm"),
    (
        {f"{GPU}.node_selector": {"karpenter.k8s.aws/a": "b"}},
        f"{GPU}.node_selector.karpenter.k8s.aws/a",
        "Write eks.amazonaws.com/a",
    ),
    ({f"{GPU}.instance_types": [], f"{GPU}.gpu": 16}, f"{GPU}.gpu", "one node has"),
    (
        {f"{GPU}.pod_template.spec.serviceAccountName": "a"},
        f"{GPU}.pod_template.spec.serviceAccountName",
        "Set service_account",
    ),
    (
        {f"{workload}.service_account": "ml" for workload in (NOTEBOOKS, RANKER)}
        | {f"{RANKER}.iam": {}},
        f"{RANKER}.iam",
        "a second role",
    ),
    ({"kubernetes.volcano.node_autoscaler": False}, "kubernetes.volcano.node_autoscaler", "is off"),
    ({f"{NOTEBOOKS}.head.spot": True}, f"{NOTEBOOKS}.head.spot", "not a known setting"),
    ({f"{GPU}.min": 3, f"{EKS}.node_pools.gpu_spot.limits.gpu": 2}, GPU, "needs 3 of nvidia"),
]


@pytest.mark.parametrize(("changes", "place", "words"), REFUSED)
def test_refused_with_the_fix(changes, place, words):
    assert words in problems(changed(STACK, changes))[place]


@pytest.mark.parametrize(
    ("changes", "place", "words"),
    [
        ({f"{EKS}.api_access": ["0.0.0.0/0"]}, f"{EKS}.api_access", "only IAM guards it"),
        ({f"{EKS}.api_access": ["10.8.0.0/16"]}, f"{EKS}.api_access", "once you have connected"),
        ({"network.nat": "none"}, "network.nat", "no way to pull"),
        (
            {"kubernetes.queues.audio": {}},
            f"{EKS}.node_pools",
            "No nodes will be launched in cpu, cpu_spot and gpu,",
        ),
        (
            {
                f"{GPU}.pod_template.spec.containers": [
                    {"name": "ray", "resources": {"limits": {"a.io/b": 1}}}
                ]
            },
            GPU,
            "a.io/b",
        ),
    ],
)
def test_warned_of(changes, place, words):
    settings = changed(STACK, changes)
    assert not problems(settings)
    assert words in problems(settings, "warning")[place]
