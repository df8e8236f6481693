"""Upgrades of this library and of KubeRay, a hand-over, and a second life."""

import json
import subprocess

import pytest

from conformance.deployment import job, service, workload
from conformance.target import OLD_KUBERAY
from pulumi_ray.render.kubernetes.platform import critical_pods_quota
from pulumi_ray.upstream import versions
from sandbox.kubectl import kubectl_program
from sandbox.releases import python_path

RESPELT = {"head": {"cpu": 1.5, "memory": "2.5Gi"}, "env": {"EMPTY": ""}}


def installed(kubectl):
    """The uid of each of the charts' Deployments."""
    found = [kubectl.within(n).find("deployments") for n in ("kuberay-system", "volcano-system")]
    return {each["metadata"]["name"]: each["metadata"]["uid"] for some in found for each in some}


def chart_objects(stack):
    """What the charts hold now, as a list that kubectl reads. An upgrade changes it."""
    inputs = [each["inputs"] for each in stack.state() if "Chart$" in each["urn"]]
    items = [{key: each[key] for key in ("apiVersion", "kind", "metadata")} for each in inputs]
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": items})


def on_objects(target, file, *command):
    argv = [kubectl_program(), "--context", target.context, *command, "--filename", file]
    subprocess.run(argv, env=target.env, check=True)


def test_a_destroyed_platform_is_gone_and_goes_up_again(installer, target):
    first = installer.install()
    first.kubectl("create", "configmap", "theirs")
    installer.remove()
    assert installed(target.kubectl) == {}
    assert "volcano" not in target.kubectl("get", "validatingwebhookconfigurations")
    assert first.kubectl.get("queue", "first") == first.kubectl.get("rayjob", "first") == {}
    assert first.kubectl.get("configmap", "theirs")

    second = installer.install()
    assert "ran on cpu" in second.kubectl("logs", "job/first")


class TestUpgrades:
    @pytest.fixture(scope="class")
    @classmethod
    def old(cls, on_empty_cluster, target, tmp_path_factory):
        """Deployed by release 0.1.0, with the oldest KubeRay."""
        release = tmp_path_factory.mktemp("release")
        old = on_empty_cluster("old", installs=True, kuberay=OLD_KUBERAY)
        # That release knew nothing of GKE's rule for critical pods, which the sandbox's node has.
        old.edit({"volcano.namespace": "volcano-system", "volcano.create_namespace": False})
        target.kubectl("create", "namespace", "volcano-system")
        quota = {"metadata": {"name": "by-hand"}, "spec": critical_pods_quota()}
        target.kubectl.within("volcano-system").apply(
            {"apiVersion": "v1", "kind": "ResourceQuota", **quota}
        )
        old.stack.env["PYTHONPATH"] = python_path("0.1.0", release)
        old.up(
            {
                "queues.kept": {"capability": {"cpu": 3.5}},
                "clusters.c": workload(queue="kept", **RESPELT),
                "jobs.waited": job(clean_up=False, **RESPELT),
                "jobs.unwaited": job(wait=False, ready_timeout_minutes=0, **RESPELT),
            }
        )
        assert any(step["op"] == "replace" for step in old.stack.changes())  # its fault
        old.add_code()
        jobs = [s["urn"] for s in old.stack.state() if s["type"].endswith("v1:RayJob")]
        old.up({"services.s": service()}, *(f"--exclude={urn}" for urn in jobs))
        del old.stack.env["PYTHONPATH"]
        old.handed_over = release / "objects.json"
        yield old
        old.stack.destroy()
        if old.handed_over.exists():
            on_objects(target, old.handed_over, "delete", "--ignore-not-found")

    def identities(self, old):
        kinds = {"c": "raycluster", "waited": "rayjob", "unwaited": "rayjob", "s": "rayservice"}
        return {name: old.uid(kind, name) for name, kind in kinds.items()} | {
            "head": old.pods("head", "cluster.c"),
            "queue": old.uid("queue", "kept"),
            "namespace": old.uid("namespace", old.namespace),
            "charts": installed(old.kubectl),
        }

    def test_todays_code_replaces_nothing_and_runs_no_job_again(self, old):
        before = self.identities(old), old.active_cluster("s")
        assert [s["urn"] for s in old.stack.changes() if s["op"] not in ("create", "update")] == []
        old.up()
        assert (self.identities(old), old.active_cluster("s")) == before
        old.assert_clean()

    def test_an_edit_of_a_respelt_value_still_takes_effect(self, old):
        uid = old.uid("rayjob", "waited")
        old.up({"jobs.waited.head.cpu": 1.25, "jobs.waited.clean_up": True})
        assert old.uid("rayjob", "waited") != uid
        spec = old.kubectl.get("rayjob", "waited")["spec"]
        assert spec["shutdownAfterJobFinishes"]
        assert "1250m" in str(spec)

    def test_upgrading_kuberay_keeps_workloads_and_an_edit_made_with_it(self, old):
        before = self.identities(old)
        old.up({"operator.version": versions.DEFAULT_KUBERAY, "services.s.env.EDITED": "yes"})
        assert self.identities(old) == before
        assert "tlsOptions" in old.kubectl("get", "crd", "rayclusters.ray.io", "-o", "json")
        (head,) = old.kubectl.find("pods", f"ray.io/cluster={old.active_cluster('s')}")
        assert {"name": "EDITED", "value": "yes"} in head["spec"]["containers"][0]["env"]

    def test_a_platform_that_is_handed_over_stays(self, old, target):
        charts = installed(old.kubectl)
        old.handed_over.write_text(chart_objects(old.stack))
        unsaid = {"existing": True, "repository": None, "values": None, "create_namespace": None}
        old.up({"operator": unsaid, "volcano": unsaid})
        assert [step for step in old.stack.changes() if step["oldState"].get("custom")] == []
        old.up({"jobs.waited.entrypoint": "echo still here"})
        assert "still here" in old.kubectl("logs", "job/waited")
        old.stack.destroy()
        assert installed(old.kubectl) == charts
        on_objects(target, old.handed_over, "get")  # which fails if one is missing
