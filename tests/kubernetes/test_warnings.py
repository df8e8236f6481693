"""Each warning has a name, by which the nearest `ignore_rules` switches it off."""

from types import SimpleNamespace

import pulumi
import pytest

import pulumi_ray
from pulumi_ray.environment.settings import EnvironmentSpec
from pulumi_ray.environment.validate import environment_problems
from pulumi_ray.kubernetes.workloads import rollout
from pulumi_ray.runtime.reporting import IGNORED_RULES
from pulumi_ray.settings.load import load
from tests.kubernetes.test_job_runs import RUNNING, job, live_job, record
from tests.mocks import Declared, declare
from tests.support import changed, documents

RAY = {"ray_version": "2.61.0"}
JOB = {"entrypoint": "true"}
NIGHTLY = {**JOB, "schedule": "@daily"}
GATED = {"volcano": {"policy": "capacity", "node_autoscaler": True}}
FPGA = {"spec": {"containers": [{"name": "ray", "resources": {"limits": {"x.io/fpga": 1}}}]}}


def rules_of(kubernetes):
    _, problems = load(EnvironmentSpec, RAY | {"kubernetes": kubernetes}, environment_problems)
    return {problem.rule for problem in problems}


@pytest.mark.parametrize(
    ("rule", "path", "settings", "others"),
    [
        ("capacity-stalls", "volcano", {"version": "1.13.3", "policy": "capacity"}, {}),
        (
            "queue-with-autoscaler",
            "queues.q",
            {"capability": {"cpu": 8}},
            {"volcano": {"node_autoscaler": True}},
        ),
        ("resource-not-in-queue", "clusters.c", {"pod_template": FPGA}, GATED),
        ("job-holds-queue", "jobs.j", JOB, {"operator": {"version": "1.5.2"}}),
        ("schedule-gate-unknown", "jobs.j", NIGHTLY, {"operator": {"existing": True}}),
        ("schedule-leaves-clusters", "jobs.j", NIGHTLY | {"clean_up": False}, {}),
        ("metrics-without-token", "jobs.j", JOB | {"pod_monitor": {}}, {}),
        ("network-policy-bypassed", "clusters.c", {"host_network": True}, {}),
        ("allow-only-aws-ids", "clusters.c", {"allow": {"dashboard": ["sg-01"]}}, {}),
        ("files-hide-image", "clusters.c", {"files": {"/usr": "app"}}, {}),
        ("code-has-stack-file", "jobs.j", JOB | {"working_dir": "app"}, {}),
    ],
)
def test_a_warning_about_settings(rule, path, settings, others, tmp_path, monkeypatch):
    (tmp_path / "app").mkdir()
    (tmp_path / "app/Pulumi.dev.yaml").write_text("config: {}")
    monkeypatch.chdir(tmp_path)
    assert rule in rules_of(changed(others, {path: settings}))
    remaining = rules_of(changed(others, {path: settings | {"ignore_rules": [rule]}}))
    assert not {rule, "setting"} & remaining


def test_ignore_rules_is_not_rendered():
    settings = RAY | {"kubernetes": {"queues": {"q": {}}, "clusters": {"c": {"queue": "q"}}}}
    edits = {
        f"kubernetes.{path}.ignore_rules": ["name"] for path in ("operator", "volcano", "queues.q")
    }
    assert documents(changed(settings, edits)) == documents(settings)


def declare_with(live, program, preview=False):
    declared = Declared()
    for obj in live:
        declared.cluster.add(obj)
    return declare(program, preview=preview, declared=declared)


def edit_running_job(ignored):
    return job(live_job(RUNNING), pod_monitor={}, ignore_rules=ignored)


def find_job_deleted(ignored):
    return job(record(), ignore_rules=ignored)


def leave_upgrade_pending(ignored):
    def program():
        config = {"applications": [{"import_path": "a:app"}]}
        service = pulumi_ray.RayService("a", **RAY, serve_config=config, ignore_rules=ignored)
        return service.object_name

    status = {"pendingServiceStatus": {"rayClusterName": "new"}}
    return declare_with([declare(program).one("RayService").inputs | {"status": status}], program)


def oversubscribe_parent(ignored):
    share = {"deserved": {"cpu": "4"}}
    old = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue"}
    old |= {"metadata": {"name": "old"}, "spec": {"parent": "top", **share}}
    queues = {"top": share, "new": {"parent": "top", **share}}
    kubernetes = {"volcano": {"policy": "capacity"}, "queues": queues}
    return declare_with(
        [old],
        lambda: pulumi_ray.RayEnvironment("e", **RAY, kubernetes=kubernetes, ignore_rules=ignored),
        preview=True,
    )


@pytest.mark.parametrize(
    ("rule", "update"),
    [
        ("job-edit-deferred", edit_running_job),
        ("job-outcome-unknown", find_job_deleted),
        ("upgrade-unfinished", leave_upgrade_pending),
        ("queue-oversubscribed", oversubscribe_parent),
    ],
)
def test_a_warning_about_the_live_cluster(rule, update):
    assert any(f"[{rule}]" in warning for warning in update([]).warnings)
    assert not any(f"[{rule}]" in warning for warning in update([rule]).warnings)


@pytest.mark.parametrize("ignored", [[], ["timeout-near"]])
def test_the_warning_before_a_timeout(ignored, monkeypatch):
    begin = rollout.Rollout.begin

    async def begin_late(self):
        await begin(self)
        self._warn_from = 0
        self.log_pending("the queue is full.")

    monkeypatch.setattr(rollout.Rollout, "begin", begin_late)
    warnings = job(ignore_rules=ignored).warnings
    assert any("Still waiting: the queue is full." in text for text in warnings) == (not ignored)


@pytest.mark.parametrize("ignored", [[], ["provider-switch"]])
def test_the_warning_of_a_transform(ignored, monkeypatch):
    live = declare(lambda: pulumi_ray.RayCluster("a", **RAY)).one("RayCluster").inputs
    begin = rollout.Rollout.begin

    async def begin_and_transform(self):  # the mocks run no transforms
        await begin(self)
        IGNORED_RULES.set(())  # as in the engine's callback
        transform = self.transform(True, lambda: live, None)
        await transform(SimpleNamespace(props=live, opts=pulumi.ResourceOptions()))

    monkeypatch.setattr(rollout, "cli_predates_3_151", lambda: True)
    monkeypatch.setattr(rollout.Rollout, "begin", begin_and_transform)
    declared = declare_with(
        [live], lambda: pulumi_ray.RayCluster("a", **RAY, ignore_rules=ignored), preview=True
    )
    assert any("[provider-switch]" in text for text in declared.warnings) == (not ignored)
