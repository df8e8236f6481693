"""A stack is held against what its cluster has."""

import gc

import pulumi
import pulumi_kubernetes as k8s
import pytest

from pulumi_ray import KubeRayOperator, RayCluster, RayEnvironment, RayJob, VolcanoQueue
from pulumi_ray.core.problems import dotted
from pulumi_ray.formats.cluster_context import ClusterContext
from pulumi_ray.formats.located import Located
from pulumi_ray.formats.manifest import Workload
from pulumi_ray.kubernetes.preflight import nodes
from pulumi_ray.kubernetes.preflight.references import references
from pulumi_ray.runtime import siblings
from pulumi_ray.runtime.reporting import RefusedError
from tests.mocks import Declared, declare, unknown
from tests.support import DATA, settings_of

RAY = {"ray_version": "2.61.0"}
TOKEN = {"secret_env": {"TOKEN": {"secret": "hf", "key": "token"}}}
QUEUE = ("scheduling.volcano.sh/v1beta1", "Queue")
slow = pytest.mark.slow


def live(api_version, kind, name, namespace=None, labels=(), **fields):
    metadata = {"name": name, "namespace": namespace, "labels": dict(labels)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def secret(name="hf", **data):
    return live("v1", "Secret", name, "default", data=data)


def installed(*objects):
    """Returns a cluster that runs KubeRay and Volcano, and has these objects."""
    declared = Declared(checks_needs=True)
    declared.cluster.serve("ray.io/v1", "RayCluster")
    declared.cluster.serve(*QUEUE)
    labels = {"app.kubernetes.io/component": "kuberay-operator"}, {"app": "volcano-scheduler"}
    deployments = (live("apps/v1", "Deployment", str(i), "x", it) for i, it in enumerate(labels))
    for obj in (*deployments, *objects):
        declared.cluster.add(obj, ours=False)
    return declared


def run(
    declared, before=lambda: None, after=lambda: None, preview=True, kind=RayCluster, **settings
):
    def program():
        before()
        kind("c", **RAY, **settings)
        after()

    return declare(program, preview=preview, declared=declared)


def refusal(*arguments, **settings):
    with pytest.raises(RefusedError) as refused:
        run(*arguments, **settings)
    return str(refused.value)


def workload(pod, minimum=1, **group):
    template = {"spec": {"containers": [{"name": "ray"}]} | pod}
    workers = {"groupName": "w", "minReplicas": minimum, "template": template, **group}
    manifest = live("ray.io/v1", "RayCluster", "c", spec={"workerGroupSpecs": [workers]})
    return Workload(Located(manifest), ClusterContext("1.7.0", {}))


@slow
def test_all_that_a_team_names_wrongly_is_refused_at_once():
    settings = settings_of(DATA / "inputs" / "k8s-team-unchecked.yaml")
    search = live(*QUEUE, "search", spec={"capability": {"nvidia.com/gpu": 8}})
    declared = installed(search, live(*QUEUE, "vision"), live("v1", "Namespace", "vision"))
    with pytest.raises(RefusedError) as refused:
        declare(lambda: RayEnvironment("ray", **settings) and None, declared=declared)
    for words in (
        "cannot fit the queue search",
        "The queue vison does not exist",
        "Did you mean vision?",
        "The PriorityClass hihg does not exist",
        "The Secret vision/nope does not exist",
        "The PersistentVolumeClaim vision/nope does not exist",
    ):
        assert words in str(refused.value)
    assert not declared.all("RayJob")


def test_every_kind_of_reference_is_found_unless_it_is_optional():
    def key(name, **more):
        return {"name": name, "key": "k", **more}

    container = {
        "env": [
            {"valueFrom": {"secretKeyRef": key("s1")}},
            {"valueFrom": {"configMapKeyRef": key("c1")}},
            {"valueFrom": {"secretKeyRef": key("no", optional=True)}},
        ],
        "envFrom": [{"secretRef": {"name": "s2"}}, {"configMapRef": {"name": "c2"}}],
    }
    sources = [{"secret": {"name": "s4"}}, {"configMap": {"name": "kube-root-ca.crt"}}]
    pod = {
        "serviceAccountName": "account",
        "priorityClassName": "high",
        "runtimeClassName": "nvidia",
        "imagePullSecrets": [{"name": "pull"}],
        "initContainers": [container],
        "volumes": [
            {"secret": {"secretName": "s3", "items": [{"key": "a"}]}},
            {"configMap": {"name": "no", "optional": True}},
            {"projected": {"sources": sources}},
            {"persistentVolumeClaim": {"claimName": "data"}},
            {"ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "fast"}}}},
            {"csi": {"driver": "vault", "nodePublishSecretRef": {"name": "s5"}}},
        ],
    }
    found = {f"{it.kind.name} {it.name} {it.key}".strip() for it in references(workload(pod))}
    assert found == {
        *("Secret s1 k", "Secret s2", "Secret s3 a", "Secret s4", "Secret s5", "Secret pull"),
        *("ConfigMap c1 k", "ConfigMap c2", "PersistentVolumeClaim data", "StorageClass fast"),
        *("ServiceAccount account", "PriorityClass high", "RuntimeClass nvidia", "CSIDriver vault"),
    }
    assert all(it.is_dormant for it in references(workload(pod, maxReplicas=0)))


def test_an_absent_pull_secret_only_warns_since_the_kubelet_pulls_without_it():
    (said,) = run(installed(), pull_secrets=["hf"]).warnings
    assert "The Secret default/hf does not exist, so an image" in said
    pod = {"imagePullSecrets": [{"name": "a"}], "volumes": [{"secret": {"secretName": "a"}}]}
    assert [it.is_for_pulls for it in references(workload(pod))] == [False]


def test_a_missing_key_is_refused_and_no_value_is_shown():
    said = refusal(installed(secret(tokn="aHVudGVyMg==")), **TOKEN)
    assert "secret_env.TOKEN: The Secret default/hf has no key token" in said
    assert "Did you mean tokn?" in said
    assert "aHVudGVyMg==" not in said


@slow
def test_what_is_there_passes_in_silence():
    declared = installed(secret(token="aHVudGVyMg=="), live(*QUEUE, "q", status={"state": "Open"}))
    run(declared, preview=False, queue="q", files={"/x": __file__}, **TOKEN)
    assert declared.one("RayCluster")
    assert not declared.warnings
    assert "aHVudGVyMg==" not in str(declared.state)


@slow
@pytest.mark.parametrize(
    ("objects", "settings", "words"),
    [
        ([live(*QUEUE, "q", status={"state": "Closed"})], {"queue": "q"}, "q is closed"),
        ([live(*QUEUE, "q"), live(*QUEUE, "a", spec={"parent": "q"})], {"queue": "q"}, "a parent"),
        ([live(*QUEUE, "default", spec={"capability": {"memory": "1Gi"}})], {}, "cannot fit"),
        ([], {"namespace": "ml"}, "The Namespace ml does not exist"),
        ([secret(token="")], {"token_secret": "hf"}, "has no key auth_token"),
        ([], {"redis": {"address": "r:1", "password": TOKEN["secret_env"]["TOKEN"]}}, "default/hf"),
        ([], {"pod_monitor": {}}, "does not know the kind PodMonitor"),
    ],
)
def test_what_cannot_start_is_refused(objects, settings, words):
    assert words in refusal(installed(*objects), **settings)


@slow
@pytest.mark.parametrize(("key", "title"), [("operator", "KubeRay"), ("volcano", "Volcano")])
def test_an_existing_chart_must_be_installed(key, title):
    with pytest.raises(RefusedError, match=f"{title} is meant to exist"):
        declare(
            lambda: RayEnvironment("ray", **RAY, kubernetes={key: {"existing": True}}) and None,
            preview=True,
            declared=Declared(checks_needs=True),
        )


@slow
@pytest.mark.parametrize("settings", [{"existing": True}, {"parent": "ml"}], ids=str)
def test_a_queue_that_others_manage_must_exist(settings):
    def program():
        VolcanoQueue(
            "ml" if "existing" in settings else "q", volcano={"policy": "capacity"}, **settings
        )

    with pytest.raises(RefusedError, match="The queue ml does not exist"):
        declare(program, preview=True, declared=installed())
    declare(program, preview=True, declared=installed(live(*QUEUE, "ml")))


@slow
def test_an_operator_may_be_installed_further_down_or_run_outside_the_cluster():
    assert "KubeRay is meant to exist" in refusal(Declared(checks_needs=True))
    assert not run(Declared(checks_needs=True), after=lambda: KubeRayOperator("o")).warnings
    hosted = Declared(checks_needs=True)
    hosted.cluster.serve("ray.io/v1", "RayCluster")
    (warning,) = run(hosted).warnings
    assert "no Deployment of it" in warning


def declare_secret(name="hf"):
    k8s.core.v1.Secret(name, metadata={"name": name})


@slow
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_sibling_may_create_it_under_a_plain_name(when):
    assert not run(installed(), **{when: declare_secret}, **TOKEN).warnings
    # Neither another Secret counts, nor that of the earlier program.
    assert "default/hf" in refusal(installed(), **{when: lambda: declare_secret("x")}, **TOKEN)
    # The mocks create nothing, as if the Secret had been deleted behind Pulumi's back.
    assert "default/hf" in refusal(installed(), **{when: declare_secret}, preview=False, **TOKEN)


@slow
def test_a_sibling_is_seen_after_a_blocking_look_up():
    def after():
        for _ in range(20):
            pulumi.runtime.invoke("aws:index/getRegion:getRegion", {})
        gc.collect()
        declare_secret()

    assert not run(installed(), after=after, **TOKEN).warnings


@slow
def test_a_preview_only_warns_where_it_cannot_see_what_is_created(monkeypatch):
    def external_secret():
        k8s.apiextensions.CustomResource("x", "external-secrets.io/v1", "ExternalSecret")

    (warning,) = run(installed(), after=external_secret, **TOKEN).warnings
    assert "If this update does not create it" in warning
    assert "default/hf" in refusal(installed(), after=external_secret, preview=False, **TOKEN)
    monkeypatch.setattr(siblings, "sees_whole_program", lambda: False)  # as in the plugin
    assert run(installed(), **TOKEN).warnings == [warning]


@slow
def test_a_preview_lets_the_stack_create_what_a_secret_or_a_queue_needs_first():
    def program():
        named = {"clusters": {"c": TOKEN}, "queues": {"theirs": {"existing": True}}}
        RayEnvironment("ray", **RAY, kubernetes={"namespace": "ml", **named})

    declared = Declared(checks_needs=True)
    of_secret, of_queue = sorted(declare(program, preview=True, declared=declared).warnings)
    assert "The Secret ml/hf does not exist" in of_secret
    assert "The queue theirs does not exist" in of_queue


@slow
def test_nothing_is_refused_that_cannot_fail_or_cannot_be_known():
    (warning,) = run(installed(), suspended=True, **TOKEN).warnings
    assert "default/hf does not exist" in warning
    assert not run(installed(), ignore_rules=["not-found"], **TOKEN).warnings

    member = installed()
    member.cluster.failing = dict.fromkeys(("secrets", "nodes", "deployments", "queues"), 403)
    (warning,) = run(member, **TOKEN).warnings
    assert "You may not read the Secret default/hf" in warning

    def not_known_yet():
        RayCluster("a", **RAY, secret_env={"A": {"secret": unknown(), "key": "k"}})
        RayCluster("b", **RAY, **TOKEN, kubeconfig=unknown())

    assert not declare(not_known_yet, preview=True, declared=installed()).warnings


@slow
def test_a_job_that_has_ended_needs_nothing_until_it_is_edited():
    job = {"kind": RayJob, "entrypoint": "true", **TOKEN}
    first = run(installed(secret(token="")), preview=False, **job).one("RayJob").inputs
    declared = installed()
    declared.cluster.add(first | {"status": {"jobDeploymentStatus": "Complete"}})
    run(declared, **job)
    assert "default/hf" in refusal(declared, **job | {"entrypoint": "false"})


def node(labels=(), taints=(), **allocatable):
    size = {"cpu": "16", "memory": "64Gi"} | allocatable
    return live(
        "v1", "Node", "n", None, labels, spec={"taints": [*taints]}, status={"allocatable": size}
    )


def pool(*requirements, **limits):
    template = {"spec": {"requirements": [*requirements]}}
    return live("karpenter.sh/v1", "NodePool", "p", spec={"template": template, "limits": limits})


def asks(**resources):
    return {"containers": [{"resources": {"limits": resources}}]}


def among(label, *values, operator="In"):
    return {"key": label, "operator": operator, "values": [*values]}


def affinity(*terms):
    required = {"nodeSelectorTerms": [{"matchExpressions": [term]} for term in terms]}
    return {
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
    }


ARCH, GPU = "kubernetes.io/arch", {"nvidia.com/gpu": "1"}
TAINT = {"key": "team", "value": "a", "effect": "NoSchedule"}


@pytest.mark.parametrize(
    ("pod", "live_nodes", "pools", "words"),
    [
        ({"nodeSelector": {"disk": "ssd"}}, [node({"disk": "hdd"})], [pool()], "They have hdd"),
        ({"nodeSelector": {"disk": "ssd"}}, [], [pool(among("disk", operator="Exists"))], None),
        ({"nodeSelector": {ARCH: "arm64"}}, [node({ARCH: "amd64"})], [pool()], None),
        ({"nodeSelector": {ARCH: "arm64"}}, [], [pool(among(ARCH, "amd64"))], "arch=arm64"),
        ({"containers": [{"image": "ray:2-aarch64"}]}, [node({ARCH: "amd64"})], [], "arm64"),
        (affinity(among("a", "1"), among("b", "1", operator="Gt")), [node({"b": "2"})], [], None),
        (affinity(among("b", "2", operator="NotIn")), [node({"b": "2"})], [], "other than 2"),
        (asks(cpu="30"), [node()], [], "The most is 16"),
        (asks(cpu="30"), [node()], [pool()], None),
        (asks(cpu="30"), [], [pool(cpu="20")], "The most is 20"),
        (asks(**GPU), [node()], [], "1 nvidia.com/gpu"),
        (asks(**GPU), [node(taints=[{"key": "nvidia.com/gpu"}], **GPU)], [], None),
        ({}, [node(taints=[TAINT])], [], "does not tolerate team"),
        ({"tolerations": [{"key": "team", "value": "a"}]}, [node(taints=[TAINT])], [], None),
        ({}, [node(taints=[{"key": "node.kubernetes.io/not-ready"}])], [], None),
        (asks(cpu="30"), [], [], None),
    ],
)
def test_a_pod_is_held_against_nodes_and_pools(pod, live_nodes, pools, words):
    problems = list(nodes.node_problems(workload(pod), nodes.hosts(live_nodes, pools), False))
    assert [problem.severity for problem in problems] == ["warning"] * bool(words)
    assert all(words in problem.message for problem in problems)


def test_a_gpu_model_is_held_against_the_labels_that_tell_it():
    stated = workload({}, rayStartParams={"resources": '{"accelerator_type:A100": 1}'})
    for product, count in (("Tesla-T4", 1), ("NVIDIA-A100-SXM4-40GB", 0), ("Future", 0)):
        hosts = nodes.hosts([node({"nvidia.com/gpu.product": product})], [])
        assert len(list(nodes.node_problems(stated, hosts, False))) == count


def test_only_a_pod_that_must_start_on_a_cluster_of_fixed_size_is_refused():
    for minimum, severity in ((1, "error"), (0, "warning")):
        too_large = workload(asks(cpu="30"), minimum)
        (problem,) = nodes.node_problems(too_large, nodes.hosts([node()], []), True)
        assert problem.severity == severity
        assert dotted(problem.path) == "spec.workerGroupSpecs[0]"


@slow
def test_the_nodes_are_read_from_the_cluster():
    declared = installed(node())
    (warning,) = run(declared, workers={"big": {"cpu": 30}}).warnings
    assert "workers.big: No node or node pool has 30 cpu" in warning
    declared = installed(node(), pool())
    declared.cluster.serve("karpenter.sh/v1", "NodePool")
    assert not run(declared, workers={"big": {"cpu": 30}}).warnings
