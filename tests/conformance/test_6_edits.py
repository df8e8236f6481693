"""Each row of the table in docs/kubernetes.md. test_4 has those of `serve_config` and `expose`."""

import pytest

from tests.conformance.deployment import job, service, until, workload

SECTIONS = {"clusters": "raycluster", "jobs": "rayjob", "services": "rayservice"}
EMPTY = {"min": 0, "max": 0}
IN_PLACE, REPLACED, UPGRADE = "in place", "replaced", "upgrade"
# Each edit builds on those before it. A job that is replaced runs again.
ROWS = {
    "max first rises above min": ({"workers.m.max": 1}, IN_PLACE, IN_PLACE, UPGRADE),
    "sizes": ({"workers.m.max": 2, "idle_timeout_minutes": 9}, IN_PLACE, IN_PLACE, UPGRADE),
    "a group that sorts last": ({"workers.z": EMPTY}, *[IN_PLACE] * 3),
    "a group that sorts first": ({"workers.a": EMPTY}, *[IN_PLACE] * 3),
    "a removed group": ({"workers.z": None}, REPLACED, IN_PLACE, UPGRADE),
    "a port": ({"ports.client": 61002}, REPLACED, REPLACED, UPGRADE),
    "queue and probes": (
        {"queue": "edits", "probes.period_seconds": 4},
        REPLACED,
        IN_PLACE,
        UPGRADE,
    ),
    "allow and tags": ({"allow.client": ["10.8.0.0/16"], "tags.a": "b"}, *[IN_PLACE] * 3),
    "network_policy": ({"network_policy": False}, *[IN_PLACE] * 3),
}


@pytest.mark.step
class TestEdits:
    @pytest.fixture(scope="class")
    @classmethod
    def three(cls, lasting_team):
        three, workers = lasting_team("edits"), {"workers": {"m": EMPTY}}
        three.add_code()
        three.up(
            {
                "queues.edits": {},
                "clusters.clusters": workload(**workers),
                "jobs.jobs": job(**workers),
                "services.services": service(**workers),
            }
        )
        return three

    @pytest.mark.parametrize("row", ROWS)
    def test_an_edit_does_what_the_table_says(self, three, row):
        def identities():
            return [three.uid(kind, name) for name, kind in SECTIONS.items()]

        edit, *expected = ROWS[row]
        uids, serving = identities(), three.active_cluster("services")
        heads = three.pods("head", "cluster.clusters")
        three.up({f"{s}.{s}.{path}": value for s in SECTIONS for path, value in edit.items()})

        found = [IN_PLACE if a == b else REPLACED for a, b in zip(uids, identities(), strict=True)]
        if found[2] == IN_PLACE and three.active_cluster("services") != serving:
            found[2] = UPGRADE
        assert found == expected
        assert (three.pods("head", "cluster.clusters") == heads) == (found[0] == IN_PLACE)
        assert three.kubectl.get("rayjob", "jobs")["status"]["jobStatus"] == "SUCCEEDED"

    def test_the_edits_have_reached_the_running_clusters(self, three):
        for name in ("clusters", three.active_cluster("services")):
            groups = three.kubectl.get("raycluster", name)["spec"]["workerGroupSpecs"]
            assert {each["groupName"]: each["maxReplicas"] for each in groups} == {"a": 0, "m": 2}
            assert three.kubectl.get("podgroup", f"ray-{name}-pg")["spec"]["queue"] == "edits"
            assert "61002" in three.kubectl("get", "service", f"{name}-head-svc")
        assert three.kubectl.find("networkpolicies") == []

    def test_a_finished_job_runs_again_neither_for_its_limits_nor_once_tidied_away(self, three):
        uid = three.uid("rayjob", "jobs")
        three.up({"jobs.jobs.retries": 2, "jobs.jobs.clean_up_delay_seconds": 5})
        assert three.uid("rayjob", "jobs") == uid
        three.kubectl("delete", "rayjob", "jobs")
        three.up({}, "--refresh")
        assert three.kubectl.get("rayjob", "jobs") == {}


def test_a_job_with_no_retries_fails_when_it_loses_its_head(team):
    once = team("once")
    once.up({"jobs.a": job("sleep 900", wait=False)})

    def status():
        return once.kubectl.get("rayjob", "a")["status"]

    until(lambda: status().get("jobStatus") == "RUNNING", "the entrypoint to start")
    once.kubectl("delete", "pod", *once.pods("head"))
    until(lambda: status()["jobDeploymentStatus"] == "Failed", "the job to fail", 420)
    assert len(once.kubectl.find("pods", "job-name=a")) == 1


def test_a_workload_moves_to_another_section(team):
    moving = team("moving")
    moving.up({"jobs.c": job()})
    moving.up({"jobs": None, "clusters.c": workload()})
    assert moving.pods("head", "cluster.c")
    moving.up({"clusters": None, "jobs.c": job("echo moved")})
    assert "moved" in moving.kubectl("logs", "job/c")
    assert moving.kubectl.get("raycluster", "c") == {}
    assert moving.stack.changes() == []


def test_naming_the_context_replaces_nothing_or_warns(team, target):
    named = team("named")
    named.up({"context": None, "clusters.c": workload(ready_timeout_minutes=0, image="none")})
    uid = named.uid("raycluster", "c")
    if "Upgrade Pulumi" not in named.edit({"context": target.context}).stack.preview():
        named.up()
        assert named.uid("raycluster", "c") == uid
