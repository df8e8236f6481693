"""Edits, waits and upgrades on Kubernetes. Statuses are fake; no operator runs."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from sandbox.processes import wait_until
from tests.support import changed

pytestmark = pytest.mark.sandbox(aws=False)

APPLICATIONS = {"applications": [{"import_path": "main:app"}]}
PLATFORM = {"ray_version": "2.61.0", "kubernetes": {"queues": {"one": {}, "two": {}}}}
TEAM = {
    "ray_version": "2.61.0",
    "kubernetes": {
        "namespace": "team",
        "operator": {"existing": True},
        "volcano": {"existing": True},
        "queues": {"one": {"existing": True}, "two": {"existing": True}},
    },
}
WORKLOADS = changed(
    TEAM,
    {
        "kubernetes.clusters.c": {"queue": "one", "workers": {"a": {"max": 2}, "b": {"max": 2}}},
        "kubernetes.jobs.j": {"entrypoint": "true"},
        "kubernetes.services.s": {"serve_config": APPLICATIONS, "expose": "internal"},
    },
)
NAMING = """
import ast, os, pulumi_kubernetes as k8s, pulumi_ray

token = {"TOKEN": {"secret": "hf", "key": "token"}}
named = ast.literal_eval(os.environ["NAMED"])
pulumi_ray.RayCluster("named", ray_version="2.61.0", secret_env=token, **named)
k8s.core.v1.Secret("hf", metadata={"name": "hf"}, string_data={"token": "fake"})
"""
CRD = ("apiextensions.k8s.io/v1", "CustomResourceDefinition")


def configured(settings, changes=()):
    changes = {f"kubernetes.{path}": value for path, value in dict(changes).items()}
    return {"ray:environment": changed(settings, changes)}


@pytest.fixture(scope="module")
def platform(sandbox):
    stack = sandbox.stack("platform", configured(PLATFORM, {"operator.version": "1.5.2"}))
    stack.up()
    stack.configure(configured(PLATFORM))
    yield stack
    stack.destroy()


def test_an_upgrade_upgrades_the_crds(sandbox, platform, upstream):
    def knows_tls():
        return "tlsOptions" in str(sandbox.kubernetes.get(*CRD, "rayclusters.ray.io"))

    assert not knows_tls()
    platform.up()
    assert knows_tls()


@pytest.fixture(scope="module")
def team(sandbox, platform):
    platform.up()
    stack = sandbox.stack("team", configured(WORKLOADS))
    stack.up()
    yield stack
    stack.destroy()


def effects(stack, changes):
    """What a preview would do to each of KubeRay's objects."""
    stack.configure(configured(WORKLOADS, changes))
    steps = {
        step["urn"].split("::")[2].split(":")[-1]: step["op"]
        for step in stack.changes()
        if step["op"] in ("update", "replace") and "$kubernetes:ray.io" in step["urn"]
    }
    return {kind: op for kind, op in steps.items() if not kind.endswith("Patch")}


@pytest.mark.parametrize(
    ("changes", "cluster", "job", "service"),
    [
        ({}, None, None, None),
        (
            {
                "clusters.c.workers.a": {"min": 1, "max": 9},
                "clusters.c.workers.c": {"max": 1},
                "clusters.c.idle_timeout_minutes": 1,
                "jobs.j.tags.owner": "me",
                "services.s.allow.serve": ["10.0.0.0/8"],
            },
            *("update", "update", "update"),
        ),
        (
            {"clusters.c.workers.b.image": "own", "jobs.j.image": "own", "services.s.image": "own"},
            *("replace", "replace", "update"),
        ),
        (
            {
                "clusters.c.ports.client": 9001,
                "jobs.j.ports.client": 9001,
                "services.s": {"expose": "public", "allow_public": ["serve"]},
            },
            *("replace", "replace", "replace"),
        ),
        ({"clusters.c.queue": "two", "services.s.expose": "cluster"}, "replace", None, "replace"),
    ],
    ids=["nothing", "in place", "image", "port", "queue"],
)
def test_a_preview_shows_what_is_replaced(team, changes, cluster, job, service):
    planned = effects(team, changes)
    assert [planned.get(kind) for kind in ("RayCluster", "RayJob", "RayService")] == [
        cluster,
        job,
        service,
    ]


def test_what_a_team_names_must_be_there_at_every_up(sandbox, platform):
    server, address = sandbox.kubernetes, ("v1", "Secret", "hf", "default")
    stack = sandbox.stack("named", {}, NAMING)

    def refused(*command):
        result = stack.run(*command, check=False)
        assert result.returncode, result.stdout
        assert "Traceback" not in result.stdout
        return result.stdout

    stack.env["NAMED"] = "{'queue': 'onee', 'priority_class': 'high'}"
    said = refused("preview")
    assert "Did you mean one?" in said
    assert "The PriorityClass high does not exist" in said

    stack.env["NAMED"] = "{'queue': 'one'}"
    assert "warning" not in stack.up()  # the Secret is a sibling that comes later, by a plain name
    server.delete(*address)
    assert "The Secret default/hf does not exist" in refused("up", "--yes", "--skip-preview")
    stack.destroy()


def test_removing_a_group_replaces_the_cluster(team):
    without = changed(WORKLOADS, {"kubernetes.clusters.c.workers": None})
    team.configure(configured(without, {"clusters.c.workers.a.max": 2}))
    assert any(
        step["op"] == "replace" and "v1:RayCluster::" in step["urn"] for step in team.changes()
    )


def test_an_edit_does_not_wait_for_a_status_that_never_comes(sandbox, team):
    edits = {"clusters.c.workers.a.max": 5, "services.s.allow.serve": ["10.0.0.0/8"]}
    team.configure(configured(WORKLOADS, edits))
    team.up()
    cluster = sandbox.kubernetes.get("ray.io/v1", "RayCluster", "c", "team")
    assert cluster["status"]["observedGeneration"] < cluster["metadata"]["generation"]
    balancer = sandbox.kubernetes.get("v1", "Service", "s-serve-svc", "team")
    assert balancer["spec"]["loadBalancerSourceRanges"] == ["10.0.0.0/8"]


def test_up_waits_for_a_replaced_cluster_to_be_ready(sandbox, team):
    def live():
        return sandbox.kubernetes.get("ray.io/v1", "RayCluster", "c", "team") or {}

    old = live()["metadata"]["uid"]
    edits = {"clusters.c.image": "own", "services.s.allow.serve": ["10.0.0.0/8"]}
    team.configure(configured(WORKLOADS, edits))
    with ThreadPoolExecutor() as pool:
        with sandbox.kubernetes.statuses_paused():
            up = pool.submit(team.up)
            wait_until(lambda: old not in str(live()) and "waitFor" in str(live()), "the wait", 90)
            with pytest.raises(TimeoutError):
                wait_until(up.done, "the end of up", 3)
        up.result()
    assert "'image': 'own'" in str(live())
    assert team.changes() == []


def test_a_failed_job_fails_the_up_that_waits_for_it(sandbox, team):
    address = ("ray.io/v1", "RayJob", "j", "waiting")
    job = {"namespace": "waiting", "jobs.j": {"entrypoint": "false", "wait": True}}
    stack = sandbox.stack("waiting", configured(TEAM, job))
    failed = {
        "jobStatus": "FAILED",
        "reason": "AppFailed",
        "message": "exit status 1",
        "endTime": "2000-01-01T00:00:00Z",
    }
    with ThreadPoolExecutor() as pool, sandbox.kubernetes.statuses_paused():
        up = pool.submit(stack.run, "up", "--yes", "--skip-preview", check=False)
        wait_until(lambda: sandbox.kubernetes.get(*address), "the job", 90)
        sandbox.kubernetes.patch(*address, body={"status": failed}, subresource="status")
        result = up.result()
    assert result.returncode
    assert "the job failed (AppFailed): exit status 1" in result.stdout + result.stderr
    assert "Traceback" not in result.stdout + result.stderr

    stack.configure(configured(TEAM, job | {"jobs.j.entrypoint": "true"}))
    stack.up()
    stack.destroy()


@pytest.mark.step
def test_removing_the_platform_leaves_other_teams_workloads(sandbox, platform, team):
    platform.destroy()
    assert sandbox.kubernetes.get(*CRD, "queues.scheduling.volcano.sh")
    assert sandbox.kubernetes.get("ray.io/v1", "RayCluster", "c", "team")
    platform.up()  # over the CRDs that were left
