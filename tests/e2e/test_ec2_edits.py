"""A head that 0.1.0 booted is upgraded and edited, with a job running."""

import re

import pytest

from sandbox.aws import SOLD_OUT
from sandbox.processes import wait_until
from sandbox.stack import PulumiError
from tests.e2e.booted import FOR_EVER, GCS, TRAIN, Deployment, in_two_zones
from tests.e2e.conftest import sandbox_or_skip

pytestmark = [pytest.mark.boots, pytest.mark.slow, pytest.mark.soak, pytest.mark.step]

WORKERS = f"{TRAIN}.workers"
KEPT = {"instance_type": "c6i.large", "min": 1, "max": 2, "resources": {"kept": 1}}
OTHER = {"instance_type": "m6i.large", "min": 1, "resources": {"other": 1}}
OUTLASTS_THE_NOTICE = """
import time, ray
ray.init()
while not ray._private.state.state.get_draining_nodes():
    time.sleep(1)
time.sleep(8)
"""


@pytest.fixture(scope="module")
def cluster(release_path):
    old_code = release_path("0.1.0")
    with sandbox_or_skip(kubernetes=False, boot=True) as sandbox:
        deployed = Deployment(sandbox, "edits", in_two_zones(kept=KEPT, removed=OTHER))
        deployed.stack.env["PYTHONPATH"] = old_code
        deployed.up()
        del deployed.stack.env["PYTHONPATH"]
        deployed.start_job("long", FOR_EVER, '--entrypoint-resources={"kept": 1}')
        wait_until(lambda: deployed.nodes() == 3, "both workers to join", 240)
        yield deployed


def test_the_upgrade_gives_the_head_the_new_agent_and_loses_nothing(cluster):
    before = cluster.head, cluster.pid(GCS), cluster.workers()
    assert "groups" not in cluster.report()
    cluster.up({f"{TRAIN}.drain_seconds": 60})
    assert cluster.report()["groups"]["kept"]["running"] == 1
    assert (cluster.head, cluster.pid(GCS), cluster.workers()) == before
    assert cluster.is_running("long")
    assert cluster.stack.changes() == []


def test_removing_a_group_terminates_its_worker_alone(cluster):
    kept = cluster.workers()["kept"]
    cluster.up({f"{WORKERS}.removed": None, f"{WORKERS}.added": OTHER})
    assert cluster.sizes() == {"kept": 1, "added": 1}
    assert cluster.workers()["kept"] == kept


def test_renaming_a_group_drains_its_busy_worker_into_a_zone_with_capacity(cluster):
    cluster.start_job("drained", OUTLASTS_THE_NOTICE, '--entrypoint-resources={"other": 1}')
    first_subnet = cluster.instances("head")[0]["SubnetId"]
    sold_out = [{"Key": SOLD_OUT, "Value": OTHER["instance_type"]}]
    cluster.sandbox.aws("ec2").create_tags(Resources=[first_subnet], Tags=sold_out)
    cluster.up({f"{WORKERS}.added": None, f"{WORKERS}.renamed": OTHER})
    assert cluster.sizes() == {"kept": 1, "renamed": 1}
    assert "succeeded" in cluster.run("ray job status drained")
    status = cluster.run("ray status")
    assert re.findall(r"1 (\w+)", status.partition("Pending:")[0]).count("renamed") == 1
    assert "(no pending nodes)" in status


def zone_of(cluster, group):
    (worker,) = (w for w in cluster.instances() if w["InstanceId"] in cluster.workers()[group])
    return worker["Placement"]["AvailabilityZone"]


def test_swapping_a_zone_moves_the_worker_that_is_in_it(cluster):
    assert zone_of(cluster, "renamed") == "eu-west-1b"
    cluster.up({"network.zones": ["eu-west-1a", "eu-west-1c"]})
    assert zone_of(cluster, "renamed") == "eu-west-1c"


def test_dropping_a_zone_terminates_its_worker_and_lack_of_capacity_is_a_warning(cluster):
    cluster.up({"network.zones": ["eu-west-1a"]})
    assert cluster.sizes() == {"kept": 1}
    assert re.search("warning.*group renamed .*\n.*InsufficientInstanceCapacity", cluster.output)


def test_a_failing_setup_command_fails_up_until_it_is_fixed(cluster):
    group = {"instance_type": "c6i.large", "setup_commands": ["echo no $((6*7)); exit 3"]}
    with pytest.raises(PulumiError) as failure:
        cluster.up({f"{WORKERS}.renamed": None, f"{WORKERS}.broken": group})
    for words in ("group broken keep failing", "step: run echo no", "no 42", "exit status 3"):
        assert words in str(failure.value)
    cluster.up({f"{WORKERS}.broken.setup_commands": ["sleep 4321 &"]})
    assert cluster.report()["groups"]["broken"]["running"] == 1
    (worker,) = cluster.workers()["broken"]
    assert cluster.sandbox.hosts.run(worker, "pgrep -fx 'sleep 4321'").stdout


def test_the_first_job_has_carried_on_and_its_group_still_scales(cluster):
    assert cluster.is_running("long")
    cluster.start_job("second", FOR_EVER, '--entrypoint-resources={"kept": 1}')
    assert cluster.sizes()["kept"] == 2
