"""Which workers `diff` says that an edit drains."""

import pytest

from pulumi_ray.core.data import without_nulls
from tests.diff.previews import OBJECT, TRAIN, UNKNOWN, child, items, live_file, step
from tests.support import changed, example

GROUP = "sg-0123456789abcdef0"
WORKERS = {
    "cpu": {"instance_type": "c6i.2xlarge", "min": 0, "max": 4, "security_group_ids": [GROUP]},
    "gpu": {"instance_type": "p4d.24xlarge", "efa": True},
}
BEFORE = changed(
    example({"kubernetes": None, f"{TRAIN}.workers": None}), {f"{TRAIN}.workers": WORKERS}
)


def disruptions(*steps):
    return [line for line in items(*steps) if line.startswith("**")]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"cpu": None}, "`cpu`, since the group is removed"),
        ({"gpu.efa": False}, "`gpu`, since their placement group is removed"),
        ({"cpu.security_group_ids": []}, f"`cpu`, since they lose `{GROUP}`"),
        ({"cpu.ports.node_manager": 7000}, "`cpu`, since their ports change"),
        ({"cpu.subnet_ids": ["subnet-1"]}, "`cpu` that are in `subnet-2`"),
        ({"cpu.max": 1}, "`cpu` that are beyond the new `max` of 1"),
        ({"cpu.max": 9, "cpu.env.A": "b", "gpu.security_group_ids": [GROUP]}, None),
    ],
)
def test_each_edit(changes, words):
    after = changed(BEFORE, {f"{TRAIN}.workers.{key}": value for key, value in changes.items()})
    files = live_file(BEFORE), live_file(without_nulls(after))
    (line,) = disruptions(child("update", "Ec2RayCluster", OBJECT, *files))
    drained = f"**Drained:** in EC2 cluster `a`, the workers of {words}. They are terminated"
    assert line.startswith(drained if words else "**Reloaded:**")
    assert ("Each worker of `cpu`, `gpu` is replaced once it is idle." in line) is not bool(words)


def test_a_clusters_port_that_the_head_overrides_still_drains_workers():
    pinned = changed(BEFORE, {f"{TRAIN}.head.ports.node_manager": 7000})
    files = (live_file(changed(pinned, {"ports.node_manager": port})) for port in (7001, 7002))
    assert "their ports change" in disruptions(child("update", "Ec2RayCluster", OBJECT, *files))[0]


def test_a_subnet_whose_successor_is_not_known_yet():
    file = child(
        "update",
        "Ec2RayCluster",
        OBJECT,
        live_file(BEFORE),
        {"key": "cluster.yaml", "content": UNKNOWN},
    )
    subnet = step("replace", "aws:ec2/subnet:Subnet", "b", {}, {})
    subnet["oldState"]["id"] = "subnet-2"
    (drained,) = (line for line in disruptions(file, subnet) if "Drained" in line)
    assert "the workers of `cpu` that are in `subnet-2`" in drained


SUSPENDED = changed(BEFORE, {f"{TRAIN}.suspended": True})


def head(op):
    return child(op, "Ec2RayCluster", "aws:ec2/instance:Instance", {}, {})


def test_suspending_says_what_ends_and_resuming_what_stays():
    files = live_file(BEFORE), live_file(SUSPENDED)
    assert items(child("update", "Ec2RayCluster", OBJECT, *files), head("delete")) == [
        "**Suspended:** EC2 cluster `a`. Its nodes and their disks are deleted, and running jobs "
        "end. Its address stays.",
        "EC2 cluster `a`: at most 132 → 0 CPUs and 8 → 0 GPUs.",
    ]
    assert disruptions(child("update", "Ec2RayCluster", OBJECT, *files[::-1]), head("create")) == [
        "**Resumed:** EC2 cluster `a`, with a new head at the same address."
    ]


def test_a_suspended_cluster_has_no_workers_to_lose_but_can_be_deleted():
    smaller = without_nulls(changed(SUSPENDED, {f"{TRAIN}.workers.cpu": None}))
    old = live_file(SUSPENDED)
    assert not items(child("update", "Ec2RayCluster", OBJECT, old, live_file(smaller)))
    component = step("delete", "ray:index:Ec2RayCluster", "a", {})
    assert disruptions(component, child("delete", "Ec2RayCluster", OBJECT, old)) == [
        "**Deleted:** EC2 cluster `a`, which is suspended."
    ]


@pytest.mark.parametrize(
    ("key", "old", "new", "words"),
    [
        ("logs", None, {}, "a new log group, for 30 days. Workers that are running send none."),
        ("logs", {}, None, "sends no more logs. Its log group stays."),
        ("logs", {}, {"retention_days": 7}, "30 → 7 days. **Older lines are deleted.**"),
        ("logs", {}, {"retention_days": 90}, "30 → 90 days."),
        ("workers.cpu.capacity_reservation", None, "cr-01", "workers of `cpu`, unset → `cr-01`."),
    ],
)
def test_logs_and_reservations_are_reported_and_drain_no_worker(key, old, new, words):
    files = (
        live_file(BEFORE if value is None else changed(BEFORE, {f"{TRAIN}.{key}": value}))
        for value in (old, new)
    )
    reloaded, line = items(child("update", "Ec2RayCluster", OBJECT, *files))
    assert reloaded.startswith("**Reloaded:**")
    assert line.endswith(words)
