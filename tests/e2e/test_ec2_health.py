"""`status` on a booted cluster whose work cannot run, and on one whose work merely waits."""

import shlex

import pytest

from sandbox.processes import wait_until
from tests.e2e.booted import Deployment, in_two_zones
from tests.e2e.commands import status
from tests.e2e.conftest import sandbox_or_skip
from tests.e2e.incidents import FOR_A_WORKER, assert_names_impossible_work, submit

pytestmark = [pytest.mark.boots, pytest.mark.slow, pytest.mark.soak, pytest.mark.step]


@pytest.fixture(scope="module")
def cluster():
    with sandbox_or_skip(kubernetes=False, boot=True) as sandbox:
        settings = in_two_zones(cpu={"instance_type": "c6i.large", "min": 0, "max": 2})
        yield Deployment(sandbox, "health", settings).up({"network.zones": 1})


def on_head(cluster):
    return lambda *argv: cluster.run(shlex.join(argv))


def test_work_that_can_never_run(cluster):
    assert_names_impossible_work(on_head(cluster), lambda: status(cluster.stack))


def test_work_that_waits_for_a_worker_is_healthy(cluster):
    submit(on_head(cluster), "patient", "--", "python3", "-c", FOR_A_WORKER)
    notes = []

    def has_a_worker():
        found = status(cluster.stack)
        assert found["healthy"]
        notes.extend(found["notes"])
        return found["groups"]["cpu"]["running"] and not found["notes"]

    wait_until(has_a_worker, "a worker", 240, pause=2)
    assert any("of the job patient needs 1 CPU. It waits for a worker" in note for note in notes)


def test_a_dead_worker_is_a_fault_until_it_is_replaced(cluster):
    (worker,) = cluster.instances("worker")
    cluster.sandbox.aws("ec2").terminate_instances(InstanceIds=[worker["InstanceId"]])
    (fault,) = wait_until(lambda: status(cluster.stack)["faults"], "the death", 60, pause=1)
    assert fault.startswith("Group cpu has lost 1 worker, and has none left")
    assert f"\n{worker['PrivateIpAddress']}: Unexpected termination" in fault
    wait_until(lambda: status(cluster.stack)["healthy"], "a new worker", 240, pause=3)
