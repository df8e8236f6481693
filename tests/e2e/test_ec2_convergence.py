"""A cluster that 0.2.0 booted follows its settings, and says why when it cannot."""

import shlex
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from pulumi_ray.remote.shared import fleet
from pulumi_ray.remote.shared.bucket import AGENT
from sandbox.aws import FORBIDDEN, OVER_QUOTA
from sandbox.processes import wait_until
from sandbox.stack import PulumiError
from tests.e2e.booted import FOR_EVER, GCS, TRAIN, Deployment, in_two_zones
from tests.e2e.conftest import sandbox_or_skip

pytestmark = [pytest.mark.boots, pytest.mark.slow, pytest.mark.soak, pytest.mark.step]

WORKERS = f"{TRAIN}.workers"
CPU = {"instance_type": "c6i.large", "min": 1, "max": 1, "env": {"VERSION": "1"}}
HOLDS_AN_ACTOR = f"""
import ray
Idle = type("Idle", (), {{"up": lambda _: 1}})
actor = ray.remote(num_cpus=0, resources={{"cpu": 1}})(Idle).remote()
ray.get(actor.up.remote())
open("/tmp/holding", "w")
{FOR_EVER}
"""


@pytest.fixture(scope="module")
def cluster(release_path):
    old_code = release_path("0.2.0")
    with sandbox_or_skip(kubernetes=False, boot=True) as sandbox:
        settings = in_two_zones(cpu=CPU | {"resources": {"cpu": 1}})
        deployed = Deployment(sandbox, "convergence", settings)
        deployed.stack.env["PYTHONPATH"] = old_code
        deployed.up({"network.zones": 1})
        del deployed.stack.env["PYTHONPATH"]
        yield deployed


def status(cluster):
    argv, stack = [sys.executable, "-m", "pulumi_ray.cli", "status"], cluster.stack
    result = subprocess.run(argv, cwd=stack.path, env=stack.env, capture_output=True, text=True)
    print(result.stdout, result.stderr)
    return result.returncode, " ".join(result.stdout.split())


def await_fault(cluster, words):
    def names_it():
        code, text = status(cluster)
        return code == 1 and words in text

    wait_until(names_it, f"status to say: {words}", 60, pause=3)


@contextmanager
def full_disk(cluster, instance, folder):
    """Puts a copy of the folder's own files on a small disk of the instance, and fills that."""
    fill = f"""
        mkdir /run/small && mount -t tmpfs -o size=8m tmpfs /run/small
        cd {folder} && find . -maxdepth 1 ! -type d -exec cp -at /run/small {{}} +
        chown ubuntu /run/small && mount --bind /run/small {folder}
        ! cat /dev/zero >/run/small/filler"""
    cluster.sandbox.hosts.run(instance, f"bash -ec {shlex.quote(fill)}", "root")
    yield
    cluster.sandbox.hosts.run(instance, f"umount --lazy {folder} /run/small", "root")


def test_the_upgrade_replaces_no_idle_worker(cluster):
    before = cluster.head, cluster.pid(GCS), cluster.workers()
    cluster.up()
    group = cluster.report()["groups"]["cpu"]
    assert (group["running"], group["outdated"]) == (1, 0)
    assert (cluster.head, cluster.pid(GCS), cluster.workers()) == before


def test_a_group_at_min_0_that_could_not_be_launched_fails_up(cluster):
    before, subnet = cluster.workers(), cluster.instances("head")[0]["SubnetId"]
    forbidden = [{"Key": FORBIDDEN, "Value": "m6a.large"}]
    cluster.sandbox.aws("ec2").create_tags(Resources=[subnet], Tags=forbidden)
    spare = {"instance_type": "m6i.large", "max": 1, "fallback": {"instance_types": ["m6a.large"]}}
    with pytest.raises(PulumiError, match=r"UnauthorizedOperation, for m6a\.large"):
        cluster.up({f"{WORKERS}.spare": spare})
    cluster.up({f"{WORKERS}.spare.fallback": None})
    assert not cluster.report()["groups"]["spare"]["unproven"]
    assert cluster.workers() == before
    cluster.up({f"{WORKERS}.spare": None})


def test_an_edit_replaces_a_min_worker_only_once_its_actor_has_gone(cluster):
    before = cluster.workers()
    cluster.start_job("holding", HOLDS_AN_ACTOR)
    cluster.run("until [ -e /tmp/holding ]; do sleep 1; done")
    cluster.up({f"{WORKERS}.cpu.env.VERSION": "2"})
    time.sleep(20)  # an idle worker would have gone by now
    assert cluster.report()["groups"]["cpu"]["outdated"] == 1
    assert cluster.workers() == before

    cluster.run("ray job stop holding")
    wait_until(lambda: cluster.workers().get("cpu") not in (None, before["cpu"]), "a successor", 90)
    worker = cluster.task()["InstanceId"]
    assert cluster.sandbox.hosts.run(worker, "echo $VERSION").stdout.strip() == "2"


def test_a_quota_that_keeps_a_group_below_its_min_fails_up(cluster):
    subnet = cluster.instances("head")[0]["SubnetId"]
    over_quota = [{"Key": OVER_QUOTA, "Value": "m6i.large"}]
    cluster.sandbox.aws("ec2").create_tags(Resources=[subnet], Tags=over_quota)
    with pytest.raises(PulumiError, match="--quota-code L-1216C47A"):
        cluster.up({f"{WORKERS}.more": {"instance_type": "m6i.large", "min": 1}})


def test_a_setup_that_takes_too_long_fails_up_and_backs_off_until_an_edit(cluster):
    slow = {"instance_type": "c6i.large", "setup_commands": ["echo step $((6*7)); sleep 999"]}
    with pytest.raises(PulumiError, match="longer than 1 min"):
        cluster.up({f"{WORKERS}.more": slow, f"{TRAIN}.setup_timeout_minutes": 1})
    time.sleep(12)  # two of Ray's rounds
    assert "more" not in cluster.workers()
    assert "step 42" in cluster.run("cat /tmp/ray/session_latest/logs/setup-more-i-*.log")
    cluster.up({f"{WORKERS}.more.setup_commands": None, f"{TRAIN}.setup_timeout_minutes": None})
    assert cluster.sizes() == {"cpu": 1, "more": 1}


def test_the_head_boots_from_its_own_copy_of_the_agent(cluster):
    cluster.sandbox.aws("s3").delete_object(Bucket=cluster.name, Key=AGENT)
    cluster.sandbox.hosts.reboot(cluster.head)
    assert cluster.task()


def test_status_names_the_heads_full_disk_until_it_has_room(cluster):
    with full_disk(cluster, cluster.head, "/home/ubuntu/.ray"):
        await_fault(cluster, "The head's disk is full")
    wait_until(lambda: cluster.report()["state"] == "ready", "the head to recover", 90, pause=1)


def test_status_names_a_workers_full_disk(cluster):
    worker = cluster.task()
    name, group = worker["InstanceId"], fleet.group_of(worker)
    with full_disk(cluster, name, "/tmp/ray"):
        wait_until(lambda: cluster.report()["full_disks"], "the head to notice", 60, pause=1)
        await_fault(cluster, f"The disk of the worker {name} of group {group} is full")
