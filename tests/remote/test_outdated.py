"""Which workers an edit makes outdated."""

import pytest

from pulumi_ray.core.data import without_nulls
from pulumi_ray.remote.head.outdated import must_terminate
from tests.support import changed

LAUNCH = "available_node_types.cpu.node_config"
OLD = changed(
    {"metadata": {"worker_ports": {}}},
    {
        f"{LAUNCH}.SubnetIds": ["subnet-1", "subnet-2"],
        f"{LAUNCH}.SecurityGroupIds": ["sg-ours", "sg-extra"],
        f"{LAUNCH}.IamInstanceProfile.Name": "workers",
        f"{LAUNCH}.Placement.GroupName": "near",
    },
)
WORKER = {
    "Tags": [{"Key": "ray-user-node-type", "Value": "cpu"}],
    "SubnetId": "subnet-2",
    "Placement": {"GroupName": "near", "GroupId": "pg-1"},
    "IamInstanceProfile": {"Arn": "arn:aws:iam::123456789012:instance-profile/a/workers"},
    "NetworkInterfaces": [
        {"Groups": [{"GroupId": name} for name in ("sg-ours", "sg-extra", "sg-by-hand")]}
    ],
}


@pytest.mark.parametrize(
    ("changes", "is_outdated"),
    [
        ({}, False),
        ({"available_node_types.cpu": None}, True),
        ({f"{LAUNCH}.SubnetIds": ["subnet-1"]}, True),
        ({f"{LAUNCH}.SubnetIds": ["subnet-2"]}, False),
        ({f"{LAUNCH}.SecurityGroupIds": ["sg-ours"]}, True),
        ({f"{LAUNCH}.SecurityGroupIds": ["sg-ours", "sg-extra", "sg-more"]}, False),
        ({f"{LAUNCH}.IamInstanceProfile.Name": "mine"}, True),
        ({f"{LAUNCH}.Placement": None}, True),
        ({f"{LAUNCH}.Placement.GroupName": "far"}, True),
        ({f"{LAUNCH}.Placement": {"GroupName": None, "GroupId": "pg-1"}}, False),
        ({f"{LAUNCH}.InstanceType": "c7i.large"}, False),
        ({"metadata.worker_ports.cpu": "own"}, True),
        ({"metadata.worker_ports.gpu": "own"}, False),
    ],
    ids=str,
)
def test_each_edit(changes, is_outdated):
    assert must_terminate(WORKER, OLD, without_nulls(changed(OLD, changes))) is is_outdated


def test_the_first_releases_file_says_nothing_of_ports():
    new = changed(OLD, {"metadata.worker_ports.cpu": "own"})
    assert not must_terminate(WORKER, OLD | {"metadata": {}}, new)


def test_a_reservations_placement_group_outdates_no_worker_and_ours_does():
    reserved = without_nulls(
        changed(OLD, {"metadata.reservations.cpu": "cr-1", f"{LAUNCH}.Placement": None})
    )
    assert must_terminate(WORKER, OLD, reserved)
    assert not must_terminate(WORKER, reserved, reserved)
