"""What a stack on Kubernetes refuses, keeps and writes, given what it finds there."""

from contextlib import nullcontext

import pulumi
import pytest

from pulumi_ray import RayCluster, RayEnvironment, Volcano, VolcanoQueue
from pulumi_ray.runtime.reporting import RefusedError
from tests.mocks import Declared, declare

RAY = {"ray_version": "2.61.0"}
EXISTING = {"operator": {"existing": True}, "volcano": {"existing": True}}
TREE = {
    "volcano": {"existing": True, "policy": "capacity"},
    "queues": {"top": {"deserved": {"cpu": 2}}, "a": {"parent": "top", "deserved": {"cpu": 2}}},
}
BY_PULUMI = {
    "annotations": {"pulumi.com/patchForce": "true"},
    "managedFields": [{"manager": "pulumi-kubernetes", "fieldsV1": {}}],
}


def environment(declared=None, preview=False, **kubernetes):
    def program():
        RayEnvironment("ray", **RAY, kubernetes=kubernetes)

    return declare(program, preview=preview, declared=declared)


def live(api_version, kind, name, spec=None, **metadata):
    identity = {"apiVersion": api_version, "kind": kind}
    return identity | {"metadata": {"name": name, **metadata}, "spec": spec or {}}


def queue(name, spec=None, **metadata):
    return live("scheduling.volcano.sh/v1beta1", "Queue", name, spec, **metadata)


def cluster_with(*objects, ours=False):
    declared = Declared()
    for obj in objects:
        declared.cluster.add(obj, ours)
    return declared


def test_two_environments_cannot_declare_one_workload():
    def program():
        for name in "ab":
            RayEnvironment(name, **RAY, kubernetes=EXISTING | {"clusters": {"train": {}}})

    with pytest.raises(RefusedError, match="a-train declares the workload train too"):
        declare(program, preview=True)


@pytest.mark.parametrize(
    ("existing", "words"),
    [
        (
            queue("q", managedFields=[{"manager": "kubectl-create"}]),
            "The queue q belongs to whoever created it with kubectl-create",
        ),
        (
            queue("q", annotations={"pulumi-ray/stack": "ml/platform"}),
            "The queue q belongs to the stack ml/platform",
        ),
        (
            live("networking.k8s.io/v1", "NetworkPolicy", "c-head", namespace="default"),
            "The NetworkPolicy default/c-head belongs to someone else",
        ),
        (
            live(
                *("v1", "ConfigMap", "pulumi-ray-volcano"),
                labels={"pulumi-ray/installation": "volcano"},
                annotations={"pulumi-ray/stack": "ml/platform/ray-volcano"},
            ),
            "Volcano belongs to the stack ml/platform.",
        ),
    ],
)
def test_what_has_no_claim_may_still_be_someone_elses(existing, words):
    with pytest.raises(RefusedError, match=words):
        environment(cluster_with(existing), preview=True, queues={"q": {}}, clusters={"c": {}})


@pytest.mark.parametrize(("manager", "is_ours"), [("1a2b", True), ("3c4d", False)])
def test_an_object_with_a_new_uid_is_ours_only_with_our_field_manager(manager, is_ours):
    def policy(uid, manager):
        fields = [{"manager": f"pulumi-kubernetes-{manager}"}]
        metadata = {"namespace": "default", "uid": uid, "managedFields": fields}
        return live("networking.k8s.io/v1", "NetworkPolicy", "c-head", **metadata)

    declared = cluster_with(policy("old", "1a2b"), ours=True)
    declared.cluster.add(policy("new", manager), ours=False)
    with (
        nullcontext() if is_ours else pytest.raises(RefusedError, match="c-head belongs to whoever")
    ):
        assert environment(declared, **EXISTING, clusters={"c": {}}).one("RayCluster")


@pytest.mark.parametrize("status", [None, 403, 500])
@pytest.mark.parametrize(
    "unread", ["leases", "queues", "deployments", "customresourcedefinitions", "namespaces/team"]
)
def test_a_failed_read_stops_the_update(unread, status):
    declared = Declared()
    declared.cluster.failing[unread] = status
    with pytest.raises(pulumi.RunError, match=r"Cannot tell .* made to fail"):
        environment(declared, namespace="team", queues={"q": {}}, clusters={"c": {}})
    assert declared.cluster.writes == []


def test_a_team_reads_nothing_outside_its_namespace_that_it_must_be_allowed_to():
    declared = Declared()
    declared.cluster.failing |= dict.fromkeys(("kube-system", "queues", "deployments"), 403)
    settings = {"queues": {"q": {"existing": True}}, "clusters": {"c": {"queue": "q"}}}
    assert environment(declared, **EXISTING, **settings).one("RayCluster")


def test_a_queue_that_is_handed_over_is_read_whatever_its_marks_say():
    declared = cluster_with(queue("q", annotations={"pulumi-ray/stack": "ml/former"}), ours=True)
    declared.cluster.failing["queues/q"] = 403
    with pytest.raises(pulumi.RunError, match="whether this update would delete the Queue q"):
        environment(declared, **EXISTING, queues={"q": {"existing": True}})


def test_an_installation_of_an_earlier_release_is_not_handed_over_in_the_upgrade_itself():
    crd = ("apiextensions.k8s.io/v1", "CustomResourceDefinition", "rayclusters.ray.io")
    with pytest.raises(RefusedError, match=r"operator\.existing would uninstall KubeRay"):
        environment(cluster_with(live(*crd), ours=True), **EXISTING)


def test_a_preview_shows_the_lowering_of_a_queue_and_writes_nothing():
    spec = {"deserved": {"cpu": "4"}}
    tree = queue("top", spec, **BY_PULUMI), queue("a", spec | {"parent": "top"}, **BY_PULUMI)
    declared = environment(cluster_with(*tree, ours=True), preview=True, **EXISTING | TREE)
    marks = declared.one("ConfigMap", "ray-top-lowering").inputs["metadata"]["annotations"]
    assert '{"a": {"deserved": {"cpu": "2"}}}' in marks["pulumi-ray/write"]
    assert declared.cluster.requests
    assert declared.cluster.writes == []


def test_a_queue_and_the_charts_stay_through_a_destroy_unless_told():
    def keepers(**settings):
        declared = environment(volcano=settings, queues={"q": settings})
        kept = (declared.one(kind).options for kind in ("Queue", "ResourceQuota"))
        return [options.get("deletedWith", "").rpartition("::")[2] for options in kept]

    assert keepers() == ["ray/queues/q", "ray-volcano-quota"]
    assert keepers(keep_on_destroy=False) == ["", ""]


@pytest.mark.parametrize("component", [lambda **opts: RayCluster("a", **RAY, **opts), Volcano])
def test_a_retained_component_keeps_all_but_its_claim(component):
    def program():
        opts = pulumi.ResourceOptions(retain_on_delete=True)
        Volcano("a", opts=opts) if component is Volcano else component(opts=opts)

    declared = declare(program)
    kept = declared.one("ResourceQuota" if component is Volcano else "RayCluster").options
    assert kept["deletedWith"]
    assert not {"deletedWith", "retainOnDelete"} & {
        key for key, value in declared.one("Lease").options.items() if value
    }


def test_an_existing_operator_whose_crd_would_drop_the_token_is_refused():
    declared = Declared()
    anything = {"x-kubernetes-preserve-unknown-fields": True}
    known = ("rayVersion", "headGroupSpec", "workerGroupSpecs", "enableInTreeAutoscaling")
    spec = {"properties": dict.fromkeys((*known, "autoscalerOptions"), anything)}
    schemas = {"io.ray.v1.RayCluster": {"properties": {"spec": spec}}}
    declared.cluster.objects["/openapi/v3/apis/ray.io/v1"] = {"components": {"schemas": schemas}}
    with pytest.raises(RefusedError, match=r"does not know spec\.authOptions, so"):
        environment(declared, preview=True, **EXISTING, clusters={"c": {}})


def test_an_existing_operator_that_would_ignore_the_token_is_refused():
    pod = {"template": {"spec": {"containers": [{"image": "kuberay/operator:v1.5.0"}]}}}
    labels = {"app.kubernetes.io/name": "kuberay-operator"}
    declared = cluster_with(live("apps/v1", "Deployment", "kuberay", pod, labels=labels))
    with pytest.raises(RefusedError, match=r"KubeRay is 1\.5\.0, which would run it with no token"):
        environment(declared, preview=True, **EXISTING, clusters={"c": {}})


def test_a_provider_that_only_renders_asks_no_cluster_and_gets_the_crds():
    def program():
        RayEnvironment("ray", **RAY, kubernetes={"queues": {"q": {}}, "clusters": {"c": {}}})

    declared = declare(program, {"kubernetes:renderYamlToDirectory": "out"})
    assert declared.cluster.requests == []
    charts = [chart.inputs for chart in declared.resources if chart.kind == "Chart"]
    assert [(chart["skipCrds"], chart.get("postRenderer")) for chart in charts] == [
        (False, None)
    ] * 2


def test_a_removed_queues_keeper_stays_so_that_the_queue_is_deleted():
    earlier = environment(queues={"q": {}})
    later = environment(Declared(earlier=earlier))
    assert "ray/queues/q" in [resource.name for resource in later.resources]
    assert not later.all("Queue")


def test_a_queue_that_the_stack_only_read_is_not_its_own():
    with pytest.raises(RefusedError, match="The queue q belongs to someone else"):
        environment(cluster_with(queue("q"), ours=True), queues={"q": {}})


def test_a_queue_is_not_taken_over_with_a_limit_that_would_stay():
    existing = queue(
        "q", {"capability": {"cpu": "4"}}, annotations={"pulumi-ray/adoptable": "true"}
    )
    with pytest.raises(RefusedError, match=r"has capability\.cpu, which taking it over would not"):
        environment(cluster_with(existing), queues={"q": {}})


def test_existing_in_another_component_does_not_delete_the_environments_queue():
    declared = Declared(earlier=environment(queues={"q": {}}))
    with pytest.raises(RefusedError, match="would be deleted with ray-q"):
        declare(lambda: VolcanoQueue("q", existing=True), declared=declared)


@pytest.mark.parametrize("had_claim", [False, True])
def test_a_helm_release_of_another_name_is_never_taken_over(had_claim):
    marks = {"meta.helm.sh/release-name": "batch", "pulumi-ray/adoptable": "true"}
    pod = {"template": {"metadata": {"labels": {"app": "volcano-scheduler"}}}}
    existing = live(
        "apps/v1", "Deployment", "x", pod, namespace="volcano-system", annotations=marks
    )
    declared = cluster_with(existing)
    declared.earlier = environment() if had_claim else None
    with pytest.raises(RefusedError, match=r"(?s)Helm release batch.*uninstall it first"):
        environment(declared)


def test_a_workload_does_not_get_the_provider_of_a_queue_of_its_name_that_was_taken_over():
    settings = {"queues": {"q": {}}, "clusters": {"q": {}}}
    left = queue("q", annotations={"pulumi-ray/adoptable": "true"})
    earlier = environment(cluster_with(left), **settings)
    later = Declared(earlier=earlier)
    later.cluster.add(earlier.one("RayCluster").inputs)
    environment(later, **settings)
    (adopter,) = (resource for resource in later.resources if resource.name == "ray-q-adopter")
    assert "VolcanoQueue$" in adopter.urn
