"""Two stacks on one cluster. tests/conformance repeats some of this with the real programs."""

import pytest
import yaml

from sandbox.kubernetes.charts import schemaless_crd
from tests.e2e.sharing import CLUSTER, CRD, DEPLOYMENT, EXISTING, QUEUE, Tenant, installation, uid
from tests.support import piped

pytestmark = [pytest.mark.slow, pytest.mark.sandbox(aws=False, upstream=False)]

PLATFORM = {
    "operator.version": "1.6.0",
    "volcano.policy": "capacity",
    "queues.top.deserved.cpu": 8,
    "queues.shared": {"parent": "top", "deserved": {"cpu": 8}},
}
TEAM = {
    **EXISTING,
    "operator.version": "1.6.0",
    "volcano.policy": "capacity",
    "namespace": "team",
    "queues.shared.existing": True,
    "clusters.train.queue": "shared",
}


@pytest.fixture(scope="module")
def platform(sandbox):
    return Tenant(sandbox, "platform", PLATFORM)


@pytest.fixture(scope="module")
def team(sandbox):
    return Tenant(sandbox, "team", TEAM)


def crd_version(server):
    return server.get(*CRD, "rayclusters.ray.io")["metadata"]["annotations"]["pulumi-ray/version"]


def test_someone_elses_kuberay_and_its_newer_crds_are_left_alone(server, platform):
    pod = {
        "metadata": {"labels": {"app.kubernetes.io/component": "kuberay-operator"}},
        "spec": {"containers": [{"name": "main", "image": "theirs"}]},
    }
    marks = {"meta.helm.sh/release-name": "their-release"}
    server.create(
        {
            "apiVersion": DEPLOYMENT[0],
            "kind": DEPLOYMENT[1],
            "metadata": {"name": "ray", "namespace": "default", "annotations": marks},
            "spec": {"selector": {"matchLabels": pod["metadata"]["labels"]}, "template": pod},
        }
    )
    crd = schemaless_crd("ray.io", "v1", "RayCluster", "Namespaced")
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = {
        "fromTheFuture": {"type": "string"}
    }
    server.create(crd)
    said = platform.refused({}, "preview")
    assert "belongs to the Helm release their-release" in said
    assert "set operator.existing: true" in said

    server.delete(*DEPLOYMENT, "ray", "default")
    assert "would drop fields such as fromTheFuture" in platform.refused({}, "preview")
    server.delete(*CRD, "rayclusters.ray.io")
    assert platform.writes() == []


@pytest.mark.step
def test_crds_are_applied_by_a_step_and_stay_out_of_the_state(server, platform):
    steps = [step["urn"].rpartition("::")[2] for step in platform.stack.changes()]
    assert {"ray-kuberay-crds", "ray-volcano-crds"} <= set(steps)
    assert platform.writes() == []
    platform.up()
    assert crd_version(server) == "1.6.0"
    assert not any(CRD[1] in resource["type"] for resource in platform.stack.state())
    platform.writes()
    platform.stack.up("--refresh", "--expect-no-changes")
    assert platform.writes() == []


@pytest.mark.step
def test_a_write_happens_only_in_an_update_that_runs_its_step(server, platform):
    lower = {"queues.top.deserved.cpu": 4, "queues.shared.deserved.cpu": 4}
    steps = platform.edit({"operator.version": "1.7.0", **lower}).changes()
    urns = {step["urn"].rpartition("::")[2]: step["urn"] for step in steps}
    assert {"ray-kuberay-crds", "ray-top-lowering"} <= set(urns)
    platform.stack.up("--target", urns["ray-kuberay-record"])
    assert platform.writes() == []
    platform.up()
    assert "/apis/scheduling.volcano.sh/v1beta1/queues/shared" in platform.writes()
    assert crd_version(server) == "1.7.0"

    platform.up({"operator.version": "1.6.0"})
    assert (crd_version(server), platform.writes()) == ("1.7.0", [])


@pytest.mark.step
def test_a_namespace_that_the_stack_did_not_create_keeps_its_labels(server, team):
    metadata = {"name": "team", "labels": {"environment": "prod"}}
    before = server.create({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
    team.settings["tags"] = {"environment": "dev"}
    team.up()
    assert server.get("v1", "Namespace", "team") == before


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (
            {"operator": None},
            "KubeRay belongs to the stack ray/platform. [kubernetes-ownership] "
            "To use it, set operator.",
        ),
        ({"queues.shared.parent": None}, "The queue shared belongs to the stack ray/platform."),
        ({"clusters.train.namespace": "team"}, "The workload train belongs to the stack ray/team."),
    ],
)
def test_what_another_stack_owns_is_refused_even_with_upsert(sandbox, changes, words):
    upserts = {"kubernetes:upsertExistingObjects": True}
    assert words in Tenant(sandbox, "second", EXISTING, upserts).refused(changes)


def test_a_queue_or_an_installation_that_another_stack_uses_is_not_removed(server, platform):
    for changes in ({"queues.shared": None}, {"volcano.keep_on_destroy": False}):
        assert "work uses it: RayCluster team/train" in platform.refused(changes)
    assert uid(server, *QUEUE, "shared")


def test_a_hand_over_that_cannot_read_the_cluster_stops(server, platform):
    platform.fail_reads(1)
    said = platform.refused({**EXISTING, "queues": None})
    platform.fail_reads(0)
    assert "because the cluster could not be read: made to fail" in said
    assert uid(server, *QUEUE, "shared")


@pytest.mark.step
def test_a_renamed_stack_hands_over_as_the_user_it_impersonates(server, platform):
    """The kubeconfig's own user may do nothing but impersonate."""
    rbac = "rbac.authorization.k8s.io"
    rule = {"apiGroups": [""], "resources": ["users", "groups"], "verbs": ["impersonate"]}
    named = {"metadata": {"name": "robot"}}
    server.create({"apiVersion": "v1", "kind": "ServiceAccount", **named})
    server.create({"apiVersion": f"{rbac}/v1", "kind": "ClusterRole", "rules": [rule], **named})
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "robot"},
        "subjects": [{"kind": "ServiceAccount", "name": "robot", "namespace": "default"}],
    }
    server.create({"apiVersion": f"{rbac}/v1", "kind": "ClusterRoleBinding", **named, **binding})
    token = server.request("POST", "/api/v1/namespaces/default/serviceaccounts/robot/token", {})
    kubeconfig = yaml.safe_load(server.kubeconfig.read_text())
    acting = {"as": "admin", "as-groups": ["other", "system:masters"]}
    kubeconfig["users"][0]["user"] = {"token": token["status"]["token"], **acting}
    (file := platform.stack.path / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    platform.stack.env["KUBECONFIG"] = str(file)
    platform.stack.rename("renamed")

    before = installation(server), uid(server, *QUEUE, "shared")
    handed_over = {**EXISTING, "queues.top.existing": True, "queues.shared.existing": True}
    assert "Deleted" not in piped("diff", platform.edit(handed_over).preview("--json")).out
    assert "Volcano stays installed" in platform.up()
    assert (installation(server), uid(server, *QUEUE, "shared")) == before


@pytest.mark.step
def test_released_objects_are_adopted_from_a_stack_file(sandbox, server, platform, team):
    before = (
        installation(server),
        uid(server, *QUEUE, "shared"),
        uid(server, *CLUSTER, "train", "team"),
    )
    team.up({"clusters.train.retain_on_delete": True})
    team.stack.destroy()
    settings = {"namespace": "team", "clusters.train.queue": "shared", **PLATFORM}
    heir = Tenant(sandbox, "heir", settings | {"queues.top.deserved.cpu": 9})
    assert "differ from it in" in heir.refused({"clusters.train.env.NEW": "1"}, "preview")
    heir.up({"clusters.train.ready_timeout_minutes": 1})  # its pods lose the team's tag as a label
    assert heir.stack.changes() == []
    platform.stack.destroy()
    after = (
        installation(server),
        uid(server, *QUEUE, "shared"),
        uid(server, *CLUSTER, "train", "team"),
    )
    assert after == before
    assert server.get(*QUEUE, "top")["spec"]["deserved"] == {"cpu": "9"}

    heir.up({"queues.shared.deserved": None})
    assert "deserved" not in server.get(*QUEUE, "shared")["spec"]

    owned = ("operator", "volcano", "queues.top", "queues.shared")
    heir.up({f"{key}.keep_on_destroy": False for key in owned})
    existing = {"operator": {"existing": True, "keep_on_destroy": None}}
    assert "operator.existing would uninstall KubeRay" in heir.refused(existing)
    heir.stack.destroy()
    assert (installation(server), uid(server, *QUEUE, "shared")) == ({}, None)
    assert crd_version(server) == "1.7.0"
