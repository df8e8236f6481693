"""Upgrades of this library and of KubeRay, a hand-over, and a second life."""

import pytest

from pulumi_ray.kubernetes.schedulers.volcano.chart import critical_pods_quota
from pulumi_ray.upstream import versions
from sandbox.releases import python_path
from tests.conformance.deployment import job, service, workload
from tests.conformance.target import OLD_KUBERAY

RESPELT = {"head": {"cpu": 1.5, "memory": "2.5Gi"}, "env": {"EMPTY": ""}}


def installed(kubectl):
    """The uid of each of the charts' Deployments."""
    found = [kubectl.within(n).find("deployments") for n in ("kuberay-system", "volcano-system")]
    return {each["metadata"]["name"]: each["metadata"]["uid"] for some in found for each in some}


def run_release(deployment, release, folder):
    """From now on. Its state has the CRDs, and Pulumi would write all of it after every step."""
    old = {"PYTHONPATH": python_path(release, folder), "PULUMI_SKIP_CHECKPOINTS": "true"}
    deployment.stack.env |= old


def losses(deployment):
    """What a preview would replace or delete. A retained resource only leaves the state."""
    return [
        step["urn"]
        for step in deployment.stack.changes()
        if step["op"] not in ("create", "update")
        and not (step["op"] == "delete" and step["oldState"].get("retainOnDelete"))
        and "pulumi:providers:" not in step["urn"]
    ]


def test_a_destroy_keeps_the_platform_unless_told_and_it_goes_up_again(installer, target):
    first = installer.install()
    first.kubectl("create", "configmap", "theirs")
    before = installed(target.kubectl), first.uid("queue", "first")
    first.stack.destroy()
    assert first.kubectl.get("rayjob", "first") == {}
    first.up()
    assert (installed(target.kubectl), first.uid("queue", "first")) == before
    assert "ran on cpu" in first.kubectl("logs", "job/first")
    first.assert_clean()

    installer.remove()
    assert installed(target.kubectl) == {}
    assert "volcano" not in target.kubectl("get", "validatingwebhookconfigurations")
    assert first.kubectl.get("queue", "first") == first.kubectl.get("rayjob", "first") == {}
    assert first.kubectl.get("configmap", "theirs")


HELM_RELEASE = """
import pulumi, pulumi_kubernetes as k8s

settings = pulumi.Config("ray").require_object("environment")["kubernetes"]
k8s.helm.v3.Release(
    "theirs", name="theirs", chart="kuberay-operator", version=settings["operator"]["version"],
    namespace="default",
    repository_opts={
        "repo": settings["operator"].get("repository", "https://ray-project.github.io/kuberay-helm/")
    },
)
"""


class TestBesideHelm:
    def test_someone_elses_kuberay_and_crds_are_refused(self, on_empty_cluster, target):
        newest = versions.DEFAULT_KUBERAY
        theirs = on_empty_cluster("helm", installs=True, kuberay=newest, program=HELM_RELEASE)
        theirs.up()
        ours = on_empty_cluster("beside", installs=True, kuberay=OLD_KUBERAY)
        said = ours.refused_preview({"volcano.enabled": False})
        assert "belongs to the Helm release theirs." in said
        assert "To use it, set operator.existing: true" in said
        theirs.stack.destroy()  # which leaves its CRDs
        assert "is newer than that of kuberay-operator 1.5.1" in ours.failing_up()
        assert "tlsOptions" in target.kubectl("get", "crd", "rayclusters.ray.io", "-o", "json")
        assert installed(target.kubectl) == {}


class TestUpgradeFromTheLastRelease:
    def test_nothing_is_replaced_and_the_crds_leave_the_state(self, on_empty_cluster, tmp_path):
        old = on_empty_cluster("last", installs=True)
        run_release(old, "0.2.0", tmp_path)
        old.up({"queues.kept": {}, "clusters.c": workload(queue="kept"), "jobs.j": job()})
        del old.stack.env["PYTHONPATH"]

        def identities():
            objects = {"c": "raycluster", "j": "rayjob", "kept": "queue"}
            uids = [old.uid(kind, name) for name, kind in objects.items()]
            return uids, old.pods("head", "cluster.c"), installed(old.kubectl)

        before = identities()
        assert losses(old) == []
        old.up()
        assert identities() == before
        assert not any("CustomResourceDefinition" in entry["type"] for entry in old.stack.state())
        old.assert_clean()


@pytest.mark.step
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
        run_release(old, "0.1.0", release)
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
        return old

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
        assert losses(old) == []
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

    def test_a_renamed_platform_is_handed_over_and_another_stack_takes_it(
        self, old, on_empty_cluster
    ):
        before = installed(old.kubectl), old.uid("queue", "kept")
        old.stack.rename("renamed")
        unsaid = {"existing": True, "repository": None, "values": None, "create_namespace": None}
        old.up({"operator": unsaid, "volcano": unsaid, "queues.kept.existing": True})
        assert old.stack.changes() == []
        heir = on_empty_cluster("heir", installs=True, kuberay=versions.DEFAULT_KUBERAY)
        heir.up({"queues.kept.capability.cpu": 4})
        heir.assert_clean()
        old.up({"jobs.waited.entrypoint": "echo still here"})
        assert "still here" in old.kubectl("logs", "job/waited")
        old.stack.destroy()
        assert (installed(old.kubectl), old.uid("queue", "kept")) == before
