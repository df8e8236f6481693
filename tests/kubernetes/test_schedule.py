"""A job with a schedule, and a cluster that is suspended."""

import pytest
import yaml

import pulumi_ray
from pulumi_ray.kubernetes.workloads import updates
from pulumi_ray.runtime.reporting import RefusedError
from tests.importer import test_manifests as manifests
from tests.mocks import declare
from tests.support import changed, documents, imported, problems, render

RAY = {"ray_version": "2.61.0"}
JOB = {"entrypoint": "python a.py", "schedule": "0 2 * * *", "time_zone": "Europe/Dublin"}
STACK = RAY | {"kubernetes": {"jobs": {"a": JOB}}}
GATE = {"name": "RayCronJob", "enabled": True}


def stack(changes=(), **job):
    return changed(STACK, {"kubernetes.jobs.a": job} | dict(changes))


def cron(**job):
    return documents(stack(**job))["kubernetes/raycronjob-a.yaml"]


def test_each_run_is_the_job_that_it_would_be_without_a_schedule():
    fields = {"entrypointNumCpus": 1}
    once = stack(schedule=None, time_zone=None, manifest={"spec": fields})
    job = render(once)["kubernetes/rayjob-a.yaml"].replace("job.a", "cronjob.a")
    spec = cron(manifest={"spec": {"jobTemplate": fields}})["spec"]
    assert spec == {
        "schedule": "0 2 * * *",
        "timeZone": "Europe/Dublin",
        "jobTemplate": yaml.safe_load(job)["spec"],
    }


def test_only_new_times_replace_it():
    assert updates.replaces_workload(cron(), cron(schedule="@hourly"))
    assert updates.replaces_workload(cron(), cron(time_zone=None))
    assert not updates.replaces_workload(cron(), cron(entrypoint="true", image="own/ray:1"))


OFF = {"featureGates": [GATE | {"enabled": False}]}


@pytest.mark.parametrize(
    ("settings", "key", "words"),
    [
        (stack(schedule="0 25 * * *"), "schedule", "not a valid hour"),
        (stack(schedule="0 0 31 2 *"), "schedule", "never comes"),
        (stack(schedule="0 0 31 apr-jun/2,9 ?"), "schedule", "never comes"),
        (stack(schedule="TZ=UTC 0 2 * * *"), "schedule", "the setting time_zone"),
        (stack(time_zone="Europe/Dubln"), "time_zone", "Europe/Dublin?"),
        (stack(schedule=None), "time_zone", "without a schedule"),
        (stack(wait=True), "wait", "no end"),
        (stack({"kubernetes.queues.q": {}}, queue="q"), "queue", "each run in default"),
        (stack(runtime_env={"pip": 1}), "runtime_env.pip", ""),
        (stack(tolerations=[{"efect": "NoSchedule"}]), "tolerations[0].efect", "effect"),
        (stack({"kubernetes.operator.version": "1.6.2"}), "time_zone", "1.7 or later"),
        (stack({"kubernetes.operator.version": "1.5.2"}, time_zone=None), "schedule", "1.6 or"),
        (stack({"kubernetes.operator.scheduled_jobs": False}), "schedule", "gate"),
        (stack({"kubernetes.operator.values": OFF}), "schedule", "gate"),
    ],
)
def test_refusals(settings, key, words):
    found = problems(settings)
    assert list(found) == [f"kubernetes.jobs.a.{key}"]
    assert words in found[f"kubernetes.jobs.a.{key}"]


@pytest.mark.parametrize("schedule", ["0 0 29 2 *", "0 0 31 2 mon", "0 0 31 2/3 *"])
def test_a_rare_day_is_accepted(schedule):
    assert problems(stack(schedule=schedule)) == {}


def test_only_someone_elses_gate_is_in_doubt():
    existing = {"kubernetes.operator.existing": True}
    assert problems(STACK, "warning") == {}
    assert list(problems(stack(existing), "warning")) == ["kubernetes.jobs.a.schedule"]
    assert problems(stack(existing | {"kubernetes.operator.scheduled_jobs": True}), "warning") == {}


def test_an_environment_turns_the_gate_on_beside_the_users_own():
    own = {"name": "RayClusterMTLS", "enabled": True}
    settings = stack({"kubernetes.operator.values.featureGates": [own]})
    declared = declare(lambda: pulumi_ray.RayEnvironment("ray", **settings).outputs)
    (chart,) = (e for e in declared.resources if e.inputs.get("chart") == "kuberay-operator")
    assert chart.inputs["values"]["featureGates"] == [GATE, own]
    assert declared.one("RayCronJob").inputs["metadata"]["annotations"]["pulumi.com/skipAwait"]
    assert declared.returned["kubernetes"]["jobs"]["a"]["dashboard_url"] is None


def test_an_operator_of_ones_own_must_be_told():
    def program(**settings):
        operator = pulumi_ray.KubeRayOperator("kuberay", volcano={"enabled": False}, **settings)
        return pulumi_ray.RayJob("a", operator=operator, **RAY, **JOB).namespace

    with pytest.raises(RefusedError, match="scheduled_jobs"):
        declare(program)
    assert declare(lambda: program(scheduled_jobs=True)).one("RayCronJob")


def test_import_reads_a_schedule_and_a_suspension():
    job = manifests.job()["spec"] | {"entrypoint": JOB["entrypoint"]}
    spec = {"schedule": JOB["schedule"], "timeZone": JOB["time_zone"], "jobTemplate": job}
    scheduled = manifests.cluster() | {"kind": "RayCronJob", "spec": spec}
    kubernetes = imported(scheduled, manifests.cluster(suspend=True)).settings["kubernetes"]
    assert kubernetes["jobs"]["a"].items() >= JOB.items()
    assert kubernetes["clusters"]["a"]["suspended"]


def test_import_leaves_out_a_queue_that_has_no_effect_and_the_runs():
    manifest = cron()
    manifest["metadata"]["labels"] = {"volcano.sh/queue-name": "q"}
    owners = [{"kind": "RayCronJob", "name": "a"}]
    metadata = {"name": "a-1", "namespace": "default", "ownerReferences": owners}
    run = manifest | {"kind": "RayJob", "metadata": metadata}
    result = imported(manifest, run | {"spec": manifest["spec"]["jobTemplate"]})
    assert result.status == 0, result.err
    assert list(result.settings["kubernetes"]["jobs"]) == ["a"]
    assert "queue" not in result.out
    assert "inherit no label" in result.err


def test_a_cluster_is_suspended_in_place_and_not_waited_for():
    def cluster(**settings):
        return declare(lambda: pulumi_ray.RayCluster("a", **RAY, **settings).gcs_address)

    running, suspended = cluster(), cluster(suspended=True)
    before, after = (each.one("RayCluster").inputs for each in (running, suspended))
    assert after == changed(before, {"spec.suspend": True})
    assert not updates.replaces_workload(before, after)
    assert (len(running.all("RayClusterPatch")), suspended.all("RayClusterPatch")) == (1, [])
    assert running.returned == suspended.returned
