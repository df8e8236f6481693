"""Edits whose steps depend on the live objects. Statuses are fake; no operator runs."""

import pytest

from sandbox.stack import PulumiError
from tests.e2e.commands import recorded_connections
from tests.e2e.editable import EditableStack
from tests.support import piped

pytestmark = pytest.mark.sandbox(aws=False)

PLATFORM = {"ray_version": "2.61.0", "kubernetes": {"queues": {"one": {}}}}
SETTINGS = {
    "ray_version": "2.61.0",
    "kubernetes": {
        "namespace": "edits",
        "operator": {"existing": True},
        "volcano": {"existing": True},
        "clusters": {
            "c": {"workers": {"gpu": {"min": 1}}},
            # As earlier releases deployed a cluster of fixed size.
            "old": {"workers": {"gpu": {"min": 1}}, "autoscaling": False},
            "gone": {},
        },
        "jobs": {"j": {"entrypoint": "true", "wait": True, "workers": {"gpu": {"min": 1}}}},
        "services": {
            "s": {
                "serve_config": {"applications": [{"import_path": "main:app"}]},
                "working_dir": "code",
                "ready_timeout_minutes": 0,
            }
        },
    },
}


class Edited(EditableStack):
    def __init__(self, sandbox):
        super().__init__(sandbox.stack("edits", {}), SETTINGS)
        self.kubernetes = sandbox.kubernetes
        self.write_code("first")

    def write_code(self, text):
        folder = self.stack.config_file.parent / "code"
        folder.mkdir(exist_ok=True)
        (folder / "main.py").write_text(text)

    def live(self, kind, name):
        return self.kubernetes.get("ray.io/v1", kind, name, "edits")

    def code(self):
        names = (
            obj["metadata"]["name"] for obj in self.kubernetes.list("v1", "ConfigMap", "edits")
        )
        return {name for name in names if name.startswith("s-code")}


@pytest.fixture(scope="module")
def edited(sandbox):
    sandbox.stack("platform", {"ray:environment": PLATFORM}).up()
    edited = Edited(sandbox)
    edited.stack.up()
    return edited


def test_more_capacity_and_other_limits_replace_nothing(edited):
    def uids():
        places = ("RayCluster", "c"), ("RayCluster", "old"), ("RayJob", "j")
        return [edited.live(*place)["metadata"]["uid"] for place in places]

    before, workloads = uids(), ("clusters.c", "clusters.old", "jobs.j")
    stack = edited.edit(
        {f"{workload}.workers.cpu": {"min": 1} for workload in workloads}
        | {"clusters.c.workers.gpu.max": 2, "clusters.old.autoscaling": None}
        | {"jobs.j.retries": 1, "jobs.j.probes.period_seconds": 7}
    )
    assert piped("diff", stack.preview("--json"), flags=["--fail-on", "replace"]).status == 0
    stack.up()
    assert uids() == before
    groups = edited.live("RayCluster", "c")["spec"]["workerGroupSpecs"]
    assert [(g["groupName"], g["maxReplicas"]) for g in groups] == [("gpu", 2), ("cpu", 1)]
    assert edited.live("RayJob", "j")["spec"]["backoffLimit"] == 1
    assert stack.changes() == []


def test_suspending_and_resuming_show_in_their_previews(edited):
    gang = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "PodGroup"}
    gang |= {"metadata": {"name": "ray-c-pg", "namespace": "edits"}}
    edited.kubernetes.create(gang | {"spec": {"minResources": {"cpu": "3"}}}, manager="kuberay")
    stack = edited.edit({"clusters.c.suspended": True})
    assert any(":PodGroupPatch::" in step["urn"] for step in stack.changes())
    stack.up()
    live = edited.kubernetes.get(gang["apiVersion"], "PodGroup", "ray-c-pg", "edits")
    assert live["spec"]["minResources"]["cpu"] == "0"
    edited.edit({"clusters.c.suspended": False}).up()
    assert edited.live("RayCluster", "c")["spec"]["suspend"] is False
    assert stack.changes() == []


def test_the_state_has_each_workloads_connection(edited):
    exported = {
        f"kubernetes.{section}.{name}": outputs["connection"]
        for section, workloads in edited.stack.outputs()["kubernetes"].items()
        for name, outputs in workloads.items()
    }
    assert recorded_connections(edited.stack) == exported


def test_up_fails_for_a_deleted_cluster_after_its_other_edits_and_a_refresh_fixes_it(edited):
    edited.kubernetes.delete("ray.io/v1", "RayCluster", "gone", "edits")
    with pytest.raises(PulumiError, match=r"RayCluster is not on[^`]*`pulumi up --refresh`"):
        edited.up({"jobs.j.retries": 2})
    assert edited.live("RayJob", "j")["spec"]["backoffLimit"] == 2
    assert "workload-unhealthy" not in edited.stack.up("--refresh")
    assert edited.live("RayCluster", "gone")


def test_a_refresh_does_not_run_a_job_that_was_cleaned_up(edited):
    edited.kubernetes.delete("ray.io/v1", "RayJob", "j", "edits")
    report = piped("diff", edited.stack.preview("--json"), flags=["--fail-on", "delete"])
    assert report.status == 0, report.out
    edited.stack.up("--refresh")
    assert not edited.live("RayJob", "j")
    edited.edit({"jobs.j.entrypoint": "echo again"}).up()
    assert edited.live("RayJob", "j")


@pytest.mark.step
def test_earlier_code_stays_while_its_cluster_does_and_is_deleted_by_destroy(edited):
    spec = edited.live("RayService", "s")["spec"]["rayClusterConfig"]
    metadata = {"name": "s-x7k2p", "namespace": "edits"}
    serving = {"apiVersion": "ray.io/v1", "kind": "RayCluster", "metadata": metadata, "spec": spec}
    edited.kubernetes.create(serving)
    first = edited.code()
    edited.write_code("second")
    edited.stack.up()
    second = edited.code() - first
    edited.write_code("third")
    edited.stack.up("--refresh")
    edited.stack.up("--refresh")
    assert (len(edited.code()), first <= edited.code(), second <= edited.code()) == (2, True, False)
    edited.stack.destroy()
    assert edited.code() == set()
