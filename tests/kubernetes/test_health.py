"""What a live workload means for `pulumi up` and for `status`."""

import asyncio
import time
from types import SimpleNamespace

import pulumi
import pytest

import pulumi_ray
from pulumi_ray.kubernetes.workloads import watch
from pulumi_ray.kubernetes.workloads.observation import observe
from pulumi_ray.remote.shared.health import findings
from pulumi_ray.upstream.kinds import KINDS
from tests.mocks import Declared, declare
from tests.support import changed

NOW = 1_800_000_000


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    monkeypatch.setattr("pulumi_ray.kubernetes.status.time", SimpleNamespace(time=lambda: NOW))


def ago(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(NOW - seconds))


def named(name, age=600, **labels):
    labels = {"pulumi-ray/workload": "w", **{f"ray.io/{k}": v for k, v in labels.items()}}
    return {"name": name, "uid": name, "namespace": "ray", "labels": labels} | {
        "creationTimestamp": ago(age)
    }


def pod(name, age=600, ready="True", node="n", **status):
    role = {"node-type": "head"} if name == "head" else {"group": "cpu"}
    condition = {"type": "Ready", "status": ready, "lastTransitionTime": ago(age)}
    containers = [{"resources": {"requests": {"cpu": "30"}}}]
    return {
        "metadata": named(name, age, cluster="a", **role),
        "spec": {"nodeName": node, "containers": containers},
        "status": {"conditions": [condition], **status},
    }


def unscheduled(name, message, age=600):
    return pod(name, age, node=None, conditions=[{"type": "PodScheduled", "message": message}])


def event(reason, kind="Warning", age=600):
    return {"metadata": named("e", age), "type": kind, "reason": reason, "message": f"{reason}!"}


def running_for(seconds):
    return [{"name": "ray", "state": {"running": {"startedAt": ago(seconds)}}}]


HEAD = pod("head")
CLUSTER = {
    "metadata": named("a"),
    "spec": {"workerGroupSpecs": [{"groupName": "cpu", "replicas": 1, "minReplicas": 1}]},
    "status": {"head": {}},
}
FAILED = {"jobDeploymentStatus": "Failed", "reason": "AppFailed", "message": "exit 3"}
UNPULLED = [{"name": "ray", "image": "i:1", "state": {"waiting": {"reason": "ErrImagePull"}}}]
NOWHERE = "0/1 nodes are unavailable: 1 Insufficient cpu."


class Reader:
    def __init__(self, pods=(), events=(), runs=()):
        self.lists, self.events = {"Pod": list(pods), "RayJob": list(runs)}, events

    async def get(self, *address):
        return None

    async def find(self, api_version, kind, namespace, label_selector="", field_selector=""):
        events = self.events.items() if isinstance(self.events, dict) else self.events
        wanted = [e for uid, e in events if field_selector.endswith(f"={uid},type={e['type']}")]
        return self.lists.get(kind, wanted)


def verdict(live, kind="RayCluster", **around):
    seen = asyncio.run(observe(Reader(**around), KINDS[kind], live))
    return [(finding.level, str(finding)) for finding in findings(seen.facts)]


@pytest.mark.parametrize(
    ("pods", "events", "level", "words"),
    [
        ([HEAD, pod("w", 90, "False")], {}, "note", "Pod w starts."),
        (
            [HEAD, pod("w", 90, "False", containerStatuses=running_for(40))],
            {"w": event("Unhealthy")},
            "note",
            "Unhealthy!",
        ),
        ([HEAD, pod("w", 90, "False")], {"w": event("FailedScheduling")}, "note", "starts"),
        ([HEAD, pod("w", 90, "False")], {"w": event("FailedMount")}, "warning", "FailedMount!"),
        ([HEAD, unscheduled("w", NOWHERE, 5)], {}, "note", "has no node"),
        (
            [HEAD, unscheduled("w", NOWHERE)],
            {"w": event("Nominated", "Normal")},
            "note",
            "new node",
        ),
        ([HEAD, unscheduled("w", NOWHERE)], {}, "warning", "has no node"),
        ([HEAD, pod("w", 9, "False", containerStatuses=UNPULLED)], {}, "error", "cannot be pulled"),
        ([HEAD], {}, "warning", "Pods are missing for group cpu. Check that KubeRay's operator"),
        ([pod("w")], {}, "error", "Pods are missing for the head."),
        ([pod("head", 60, "False"), pod("w")], {}, "note", "Pod head starts."),
        ([pod("head", 1800, "False"), pod("w")], {}, "error", "not been ready for 30 minutes"),
        (
            [pod("head", 60, "False", containerStatuses=running_for(900)), pod("w")],
            {},
            "error",
            "Pod head is no longer ready.",
        ),
        ([HEAD, pod("w", 9, "False", phase="Failed", reason="Evicted")], {}, "error", "(Evicted)"),
        (
            [
                unscheduled("head", "Pod ray/head can possibly be assigned"),
                unscheduled("w", NOWHERE),
            ],
            {},
            "error",
            f"Pod w has no node: {NOWHERE} Add a node that suits it and has room for cpu 30",
        ),
    ],
)
def test_the_pods_of_a_cluster(pods, events, level, words):
    ((found, sentence),) = verdict(CLUSTER, pods=pods, events=events)
    assert (found, words in sentence) == (level, True), sentence


def test_a_settled_cluster_has_no_findings_whatever_its_old_events():
    assert verdict(CLUSTER, pods=[HEAD, pod("w")], events={"head": event("Unhealthy")}) == []


@pytest.mark.parametrize(("pull_age", "level"), [(80, "note"), (89, "error")])
def test_a_warning_is_over_once_the_kubelet_has_gone_on(pull_age, level):
    events = [event("FailedCreatePodSandBox", age=85), event("Pulling", "Normal", pull_age)]
    pods = [pod("head", 90, "False"), pod("w")]
    ((found, _),) = verdict(CLUSTER, pods=pods, events=[("head", item) for item in events])
    assert found == level


def test_a_stopped_job_has_not_succeeded():
    status = {"jobDeploymentStatus": "Complete", "jobStatus": "STOPPED", "message": "On purpose."}
    ((level, sentence),) = verdict({"metadata": named("j"), "status": status}, "RayJob")
    assert (level, "has failed (Stopped): On purpose." in sentence) == ("warning", True)


def test_a_submitter_that_has_been_replaced_is_no_fault():
    def submitter(*args, **status):
        return changed(pod(*args, **status), {"metadata.labels": {"job-name": "j"}})

    job = {"metadata": named("j"), "status": {"jobDeploymentStatus": "Running"}}
    evicted = submitter("s1", 600, "False", phase="Failed", reason="Evicted")
    assert [level for level, _ in verdict(job, "RayJob", pods=[evicted])] == ["warning"]
    assert verdict(job, "RayJob", pods=[evicted, submitter("s2", 60)]) == []


@pytest.mark.parametrize(("least", "level"), [(1, "error"), (0, "warning")])
def test_a_quota_is_an_error_if_it_keeps_a_group_below_its_min(least, level):
    refusal = {"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}
    group = {"groupName": "cpu", "replicas": 1, "minReplicas": least}
    live = changed(CLUSTER, {"status.conditions": [refusal], "spec.workerGroupSpecs": [group]})
    ((found, sentence),) = verdict(live, pods=[HEAD])
    assert (found, "cannot create a pod: exceeded quota" in sentence) == (level, True)


@pytest.mark.parametrize(("manager", "levels"), [("kueue", ["warning"]), ("pulumi-kubernetes", [])])
def test_a_suspended_job_is_healthy_only_if_the_stack_suspended_it(manager, levels):
    owner = {"manager": manager, "fieldsV1": {"f:spec": {"f:suspend": {}}}}
    job = {"metadata": named("j") | {"managedFields": [owner]}, "spec": {"suspend": True}}
    found = verdict(job, "RayJob")
    assert [level for level, sentence in found if f"suspended by {manager}" in sentence] == levels
    assert len(found) == len(levels)


@pytest.mark.parametrize(
    ("second", "level", "words"),
    [
        (
            FAILED,
            "warning",
            "2 finished runs, 2 failed. The last, r2, has failed (AppFailed): exit",
        ),
        ({"jobDeploymentStatus": "Complete"}, "note", "A run has succeeded since the last of them"),
    ],
)
def test_a_schedule_is_as_healthy_as_its_last_finished_run(second, level, words):
    statuses = {"r1": FAILED, "r2": second, "r3": {"jobDeploymentStatus": "Running"}}
    runs = [
        {"metadata": named(name, 900 - index, **{"cronjob-name": "s"}), "status": status}
        for index, (name, status) in enumerate(statuses.items())
    ]
    earlier = pod("w", 9, "False", containerStatuses=UNPULLED)  # of no run in progress
    ((found, sentence),) = verdict(
        {"metadata": named("s")}, "RayCronJob", runs=runs, pods=[earlier]
    )
    assert (found, words in sentence) == (level, True), sentence


SETTINGS = {
    "RayCluster": {},
    "RayService": {"serve_config": {"applications": [{"import_path": "a:app"}]}},
    "RayJob": {"entrypoint": "exit 3"},
}


def unready(kind):
    return {"conditions": [{"type": kind, "status": "False", "message": "no luck"}]}


@pytest.fixture
def update(monkeypatch):
    """Runs an unchanged update over a workload with this status. With none, it has been deleted."""
    monkeypatch.setattr(watch, "GRACE_SECONDS", 0)

    def run(kind, status, preview=False, beside=(), **settings):
        def program():
            getattr(pulumi_ray, kind)("a", ray_version="2.61.0", **SETTINGS[kind], **settings)

        declared, deployed = Declared(), declare(program).one(kind).inputs
        declared.cluster.add(
            changed(deployed, {"status": status, "metadata.creationTimestamp": ago(600)})
        )
        for obj in beside:
            declared.cluster.add(obj)
        for urn, recorded in [*declared.cluster.state.items()]:  # under the program's own names
            del declared.cluster.state[urn]
            name = recorded["outputs"]["metadata"]["name"]
            declared.cluster.state[f"{urn.rpartition('::')[0]}::{name}"] = recorded
        if not status:
            declared.cluster.objects.clear()
        return declare(program, preview=preview, declared=declared).warnings

    return run


def test_up_fails_for_a_cluster_that_was_deleted(update):
    with pytest.raises(pulumi.RunError, match=r"RayCluster is not on(.|\n)*pulumi up --refresh"):
        update("RayCluster", None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "status", "words"),
    [
        ("RayService", None, "RayService is not on the Kubernetes cluster"),
        ("RayCluster", unready("HeadPodReady"), "not ready: no luck"),
        ("RayService", unready("Ready"), "not ready: no luck"),
    ],
)
def test_up_fails_and_a_preview_warns_unless_it_is_told_not_to_wait(update, kind, status, words):
    with pytest.raises(pulumi.RunError, match=words):
        update(kind, status)
    for options in ({"preview": True}, {"ready_timeout_minutes": 0}):
        (warning,) = update(kind, status, **options)
        assert words in warning


@pytest.mark.slow
def test_a_lack_of_room_does_not_hold_back_the_deletion_that_makes_room(update):
    place = {
        "metadata.namespace": "default",
        "metadata.labels": {"pulumi-ray/workload": "cluster.a"},
    }
    head = changed(unscheduled("head", NOWHERE), place) | {"apiVersion": "v1", "kind": "Pod"}
    with pytest.raises(pulumi.RunError, match="Pod head has no node"):
        update("RayCluster", {"head": {}}, beside=[head])
    removed = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": named("hog")}
    (warning,) = update("RayCluster", {"head": {}}, beside=[head, removed])
    assert "Pod head has no node" in warning
    refusal = {"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}
    (warning,) = update("RayCluster", {"head": {}, "conditions": [refusal]}, beside=[removed])
    assert "exceeded quota" in warning


@pytest.mark.slow
def test_a_suspended_cluster_fails_no_update(update):
    update("RayCluster", unready("HeadPodReady"), suspended=True)
    (warning,) = update("RayCluster", None, suspended=True)
    assert "is not on the Kubernetes cluster" in warning


def test_up_warns_of_a_failed_job_that_it_does_not_wait_for(update):
    (warning,) = update("RayJob", FAILED)
    assert "The job has failed (AppFailed): exit 3." in warning
    assert "[job-failed]" in warning
