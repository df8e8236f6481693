"""Edits in a seeded random order, under more demand than any settings here can meet."""

import os
import random

import pytest

from pulumi_ray.remote.shared import fleet
from sandbox.processes import wait_until
from tests.e2e.booted import TRAIN, Deployment, in_two_zones
from tests.e2e.conftest import sandbox_or_skip

pytestmark = [pytest.mark.boots, pytest.mark.slow, pytest.mark.soak]

SEED = int(os.environ.get("SEQUENCE_SEED", "11"))
GROUP = {"instance_type": "c5n.9xlarge", "min": 0, "max": 1, "start_params": {"num-cpus": 1}}
DEMAND = """
import ray, time
ray.get([ray.remote(max_retries=-1)(lambda: time.sleep(10**6)).remote() for _ in range(9)])
"""


class Edits:
    """Each returns its changes, and the groups whose workers it may end."""

    def __init__(self, cluster, chance):
        self.cluster, self.chance, self.names = cluster, chance, iter("cdefghij")
        self.subnets = cluster.stack.outputs()["network"]["private_subnet_ids"]
        vpc = cluster.stack.outputs()["network"]["vpc_id"]
        ec2 = cluster.sandbox.aws("ec2")
        self.own_group = ec2.create_security_group(GroupName="own", Description="own", VpcId=vpc)[
            "GroupId"
        ]

    @property
    def groups(self):
        return self.cluster.settings["ec2"]["clusters"]["train"]["workers"]

    def _of_a_group(self, key, one, other):
        """Switches a setting between two values, in a group that has the second if one does."""
        name = self._pick([n for n, group in self.groups.items() if group.get(key) == other])
        value = one if self.groups[name].get(key) == other else other
        return {f"{TRAIN}.workers.{name}.{key}": value}, {name}

    def _pick(self, preferred=()):
        return self.chance.choice(sorted(preferred or self.groups))

    def add_or_remove(self):
        if len(self.groups) > 1:
            return {f"{TRAIN}.workers.{(name := self._pick())}": None}, {name}
        return {f"{TRAIN}.workers.{next(self.names)}": GROUP}, set()

    def rename(self):
        old, new = self._pick(), next(self.names)
        return {f"{TRAIN}.workers.{old}": None, f"{TRAIN}.workers.{new}": self.groups[old]}, {old}

    def resize(self):
        return self._of_a_group("max", 1, 2)

    def efa(self):
        return self._of_a_group("efa", False, True)

    def security_group(self):
        return self._of_a_group("security_group_ids", [], [self.own_group])

    def subnet(self):
        return self._of_a_group("subnet_ids", self.subnets[:1], self.subnets[1:])

    def ports(self):
        return self._of_a_group("ports", None, {"node_manager": 7001})


def await_configured_workers(cluster, groups):
    wanted = {name: group["max"] for name, group in groups.items()}

    def have_joined():
        joined = {name: group["running"] for name, group in cluster.report()["groups"].items()}
        return joined == wanted == cluster.sizes()

    wait_until(have_joined, f"the workers {wanted}", 240, pause=1)
    for worker in cluster.instances("worker"):
        group = groups[fleet.group_of(worker)]
        names = {attached["GroupName"] for attached in worker["NetworkInterfaces"][0]["Groups"]}
        assert worker["SubnetId"] in group.get("subnet_ids", [worker["SubnetId"]])
        assert group.get("efa") or not worker["Placement"].get("GroupName")
        assert group.get("security_group_ids") or "own" not in names


def test_each_edit_converges_on_the_configured_workers_and_destroy_leaves_nothing():
    with sandbox_or_skip(kubernetes=False, boot=True) as sandbox:
        cluster = Deployment(sandbox, "sequence", in_two_zones(a=GROUP, b=GROUP))
        cluster.up({f"{TRAIN}.drain_seconds": 0})
        cluster.start_job("demand", DEMAND)
        edits = Edits(cluster, random.Random(SEED))
        twice = [edits.add_or_remove, edits.resize, edits.efa, edits.security_group]
        sequence = [*twice, *twice, edits.rename, edits.subnet, edits.ports]
        edits.chance.shuffle(sequence)
        await_configured_workers(cluster, edits.groups)
        for edit in sequence:
            before, (changes, touched) = cluster.workers(), edit()
            print(changes)
            cluster.up(changes)
            await_configured_workers(cluster, edits.groups)
            after = cluster.workers()
            assert all(after[name] == before[name] for name in before.keys() - touched)
        assert cluster.is_running("demand")

        ec2 = sandbox.aws("ec2")
        # Ours is in the VPC, and nothing may use it when the VPC goes.
        cluster.up({f"{TRAIN}.workers.{name}.security_group_ids": [] for name in edits.groups})
        ec2.delete_security_group(GroupId=edits.own_group)
        cluster.stack.destroy()
        assert fleet.instances(ec2, cluster.name) == []
        assert [
            network for network in ec2.describe_vpcs()["Vpcs"] if not network["IsDefault"]
        ] == []
        assert ec2.describe_placement_groups()["PlacementGroups"] == []
        assert ec2.describe_network_interfaces()["NetworkInterfaces"] == []
        assert sandbox.aws("s3").list_buckets()["Buckets"] == []
        assert sandbox.aws("lambda").list_functions()["Functions"] == []
        assert sandbox.aws("iam").list_roles()["Roles"] == []
        assert sandbox.aws("ssm").describe_parameters()["Parameters"] == []
