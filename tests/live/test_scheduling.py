"""What `status` makes of a dashboard's answers.

tests/data/dashboard.json has those of real Ray, less the fields that are not read. Its job `work`
asks for much that its cluster lacks: a head with no CPU, and on 2.61.0 a worker of group `cpu`.
"""

import json
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import replace
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest

from pulumi_ray.live import tunnel
from pulumi_ray.live.cluster import Status
from pulumi_ray.live.dashboard import full_status
from pulumi_ray.remote.shared.facts import Facts, Group, Loss
from tests.support import ROOT

RECORDED = json.loads((ROOT / "tests/data/dashboard.json").read_text())
BUSY, KILLED, OLD = RECORDED.values()
DIED = max(node["end_time_ms"] for node in KILLED["nodes"]) / 1000
CPU = Group(running=1, starting=0, min=0, max=2, resources={"CPU": 2}, labels={"zone": "a"})
ENOUGH = {
    "cpu": replace(CPU, max=8),
    "gpu": Group(0, 1, 0, 1, {"CPU": 4, "GPU": 2, "accelerator_type:A10G": 1}, {"zone": "b"}),
    "spare": Group(0, 0, 0, 1, {"CPU": 1}, {"zone": "d"}),
}


@pytest.fixture
def status(monkeypatch):
    def look(answers, groups, now=DIED + 30, losses=()):
        def get(path, token):
            url = urlsplit(path)
            if url.path.startswith("/api/v0/"):
                records = answers[url.path.removeprefix("/api/v0/")]
                if isinstance(records, Exception):
                    raise records
                states = parse_qs(url.query).get("filter_values")
                found = [item for item in records if not states or item["state"] in states]
                return {"data": {"result": {"result": found}}}
            return {
                "/api/jobs/": answers["jobs"],
                "/api/serve/applications/": None,
                "/api/cluster_status?format=1": {"data": {"clusterStatus": answers["text"]}},
                "/nodes?view=summary": {"data": {"summary": answers["summary"]}},
            }[path]

        monkeypatch.setattr(tunnel, "open_tunnel", lambda _: nullcontext(SimpleNamespace(get=get)))
        cluster = SimpleNamespace(
            status=lambda: Status("running", facts=Facts(now=now, groups=groups)),
            token=lambda: None,
            forward_command=None,
            lost_workers=lambda: losses,
        )
        return full_status(cluster, "train").as_json()

    return look


def quiet(answers):
    """The same cluster with no work waiting."""
    return deepcopy(answers) | {"text": "", "tasks": [], "placement_groups": []}


@pytest.mark.parametrize(
    "sentence",
    [
        "The task train of the job work, and 1 more like it, needs 1 CPU, 1 GPU. It can never run",
        "The entrypoint of the job gpu-entry needs 1 GPU. It can never run: no node of any group",
        "The placement group gang of the job work needs 16 x (1 CPU) by PACK. It can never run: "
        "with every group at its `max`, only 4 of those 16 bundles fit.",
        "by STRICT_SPREAD. It can never run: with every group at its `max`, only 2 of those 3",
        "The actor A of the job work needs 1 CPU, 2 GPU with the label zone=!a. It can never run",
        "needs 1 CPU with the label zone=b. It can never run",
        "needs 1 CPU with the label zone=c or zone=in(d). It can never run",
        "needs 1 CPU, accelerator_type:A10G. It can never run",
    ],
)
def test_work_that_no_group_can_hold_is_a_fault(status, sentence):
    faults = status(BUSY, {"cpu": CPU})["faults"]
    assert (len(faults), sum(sentence in fault for fault in faults)) == (8, 1)


def test_the_same_work_only_waits_where_groups_could_hold_it(status):
    found = status(BUSY, ENOUGH)
    assert found["faults"] == []
    notes = "\n".join(found["notes"])
    assert "gpu-entry needs 1 GPU. It waits for a worker of group gpu, which is starting." in notes
    assert "0.25 CPU" not in notes  # an actor in its constructor is not waiting


def test_the_oldest_ray_with_no_autoscaler_has_only_its_fixed_size(status):
    entrypoint, gang = status(OLD, {"cpu": replace(CPU, running=0, fixed_size=0)})["faults"]
    assert entrypoint.startswith("The entrypoint of the job gpu-entry needs 1 GPU. It can never")
    assert "needs 1 x (1 CPU) by PACK. It can never run" in gang


def test_a_busy_state_api_hides_no_demand(status):
    found = status(BUSY | {"tasks": tunnel.DashboardError("429", "Wait.")}, {"cpu": CPU})
    assert any("A task or an actor needs 1 CPU, 1 GPU. It can never" in f for f in found["faults"])
    assert any(note.startswith("Ray's list of tasks is not known") for note in found["notes"])


def test_a_group_that_has_lost_its_last_worker_says_why(status):
    groups = ENOUGH | {"cpu": replace(CPU, running=0, starting=1, max=8)}
    losses = [Loss("cpu", "i-w", "Spot took it"), Loss("gpu", "i-x", "Not this group's")]
    (fault,) = status(KILLED | {"summary": []}, groups, losses=losses)["faults"]
    assert fault.splitlines()[:-1] == [
        "Group cpu has lost 1 worker, and has none left, with 1 starting.",
        "127.0.0.1: Unexpected termination: health check failed due to missing too many heartbeats",
        "i-w: Spot took it",
    ]


def test_a_death_is_over_once_a_worker_has_joined_or_none_is_needed(status):
    answers, needed = quiet(KILLED), {"cpu": replace(CPU, min=1)}
    assert not status(answers, needed)["healthy"]
    assert status(answers, {"cpu": replace(CPU, running=0)})["healthy"]
    answers["nodes"].append(BUSY["nodes"][1] | {"start_time_ms": (DIED + 20) * 1000})
    (note,) = (found := status(answers, needed))["notes"]
    assert (found["healthy"], "has lost 1 worker, and has 1 left" in note) == (True, True)
    assert status(answers, needed, now=DIED + 3600)["notes"] == []


@pytest.mark.parametrize(("delay", "is_healthy"), [(-10, False), (600, True)])
def test_a_job_that_came_after_a_death_only_waits(status, delay, is_healthy):
    answers = quiet(KILLED) | {"text": " {'GPU': 1.0}: 1+ pending tasks/actors"}
    answers["jobs"][1]["start_time"] = (DIED + delay) * 1000  # of gpu-entry
    groups = {"cpu": Group(0, 1, 0, 1, {"GPU": 1})}
    assert status(answers, groups, now=DIED + 700)["healthy"] is is_healthy


def test_scaling_down_is_no_death(status):
    answers = deepcopy(KILLED)
    answers["nodes"][1]["state_message"] = "Terminated due to idle (no Ray activity)"
    assert status(answers, ENOUGH)["healthy"]


def test_a_full_disk_is_a_fault(status):
    answers = quiet(BUSY)
    for machine in answers["summary"]:
        machine["disk"]["/"]["percent"] = 99 if machine["raylet"]["instanceId"] == "i-w" else 94
    (fault,) = status(answers, {"cpu": CPU})["faults"]
    assert fault.startswith("The disk of the worker i-w of group cpu is 99% full")


def test_what_an_ended_job_has_left_holds_a_worker(status):
    answers = quiet(BUSY)
    assert status(answers, {"cpu": CPU})["notes"] == []
    answers["jobs"] = []
    (note,) = status(answers, {"cpu": CPU})["notes"]
    assert "keeps 1 idle worker above its `min`, for the detached actor held." in note
    assert status(answers, {"cpu": replace(CPU, min=1)})["notes"] == []
    running = [task for task in BUSY["tasks"] if task["state"] == "RUNNING"]
    assert status(answers | {"tasks": running}, {"cpu": CPU})["notes"] == []
