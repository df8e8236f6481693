"""Stacks share an account with a third party, and none changes or loses what is another's."""

import os
import random
import re

import pytest

from pulumi_ray.core.data import without_nulls
from sandbox.aws import DENIED
from tests.e2e.conftest import sandbox_or_skip
from tests.support import changed, config

pytestmark = pytest.mark.slow

SEED = int(os.environ.get("OWNERSHIP_SEED", "9"))
POLICY = "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"
UNATTACHED = "arn:aws:iam::aws:policy/AmazonSQSReadOnlyAccess"
TRAIN = "ec2.clusters.train"
NETWORK = ("vpc", "subnet", "nat", "route")
THIRD_PARTY, NOBODY = "the third party", "nobody"


@pytest.fixture
def account():
    with sandbox_or_skip(kubernetes=False) as sandbox:
        yield sandbox


def inventory(sandbox):
    """A tuple for each object, which starts with its kind. A changed one is a new tuple."""
    ec2, iam = sandbox.aws("ec2"), sandbox.aws("iam")
    objects = {("vpc", vpc["VpcId"]) for vpc in ec2.describe_vpcs()["Vpcs"]}
    objects |= {("subnet", subnet["SubnetId"]) for subnet in ec2.describe_subnets()["Subnets"]}
    for gateway in ec2.describe_nat_gateways()["NatGateways"]:
        objects.add(("nat", gateway["NatGatewayId"], gateway["State"]))
    for table in ec2.describe_route_tables()["RouteTables"]:
        parts = *table["Routes"], *table["Associations"]
        objects |= {("route", table["RouteTableId"], str(part)) for part in parts}
    for group in ec2.describe_security_groups()["SecurityGroups"]:
        objects.add(("group", group["GroupId"], str(group["IpPermissions"])))
    for reservation in ec2.describe_instances()["Reservations"]:
        running = (node for node in reservation["Instances"] if node["State"]["Name"] == "running")
        objects |= {("instance", node["InstanceId"]) for node in running}
    for role in (role["RoleName"] for role in iam.list_roles()["Roles"]):
        attached = iam.list_attached_role_policies(RoleName=role)["AttachedPolicies"]
        objects.add(("role", role, *sorted(policy["PolicyArn"] for policy in attached)))
        inline = iam.list_role_policies(RoleName=role)["PolicyNames"]
        objects |= {("inline policy", role, name) for name in inline}
    objects |= {
        ("bucket", bucket["Name"]) for bucket in sandbox.aws("s3").list_buckets()["Buckets"]
    }
    return objects


def launch_worker(sandbox, cluster, subnet):
    ec2, tags = sandbox.aws("ec2"), {"ray-cluster-name": cluster, "ray-node-type": "worker"}
    listed = [{"Key": key, "Value": value} for key, value in tags.items()]
    ec2.run_instances(
        ImageId=ec2.describe_images()["Images"][0]["ImageId"],
        MinCount=1,
        MaxCount=1,
        SubnetId=subnet,
        TagSpecifications=[{"ResourceType": "instance", "Tags": listed}],
    )


def third_party(sandbox):
    """Its role, which both stacks use, and a cluster of the same name."""
    ec2, iam = sandbox.aws("ec2"), sandbox.aws("iam")
    iam.create_role(RoleName="shared", AssumeRolePolicyDocument="{}")
    iam.attach_role_policy(RoleName="shared", PolicyArn=POLICY)
    iam.create_instance_profile(InstanceProfileName="shared")
    iam.add_role_to_instance_profile(InstanceProfileName="shared", RoleName="shared")
    vpc = ec2.create_vpc(CidrBlock="10.1.0.0/16")["Vpc"]["VpcId"]
    subnet = ec2.create_subnet(VpcId=vpc, CidrBlock="10.1.0.0/24")["Subnet"]["SubnetId"]
    launch_worker(sandbox, "ray-train", subnet)


class Ledger:
    """An object belongs to whoever was at work when it appeared."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.owners = dict.fromkeys(inventory(sandbox), THIRD_PARTY)

    def settle(self, actor, step, keeps=()):
        """The actor may have lost only its own objects, and none of the kinds that it `keeps`."""
        now = inventory(self.sandbox)
        lost = {obj: owner for obj, owner in self.owners.items() if obj not in now}
        harm = {obj: owner for obj, owner in lost.items() if owner != actor or obj[0] in keeps}
        assert not harm, f"{actor}, at {step}"
        self.owners = {obj: self.owners.get(obj, actor) for obj in now}

    def of(self, actor):
        return {obj for obj, owner in self.owners.items() if owner == actor}


class Team:
    def __init__(self, name, ledger, chance, network):
        self.name, self.ledger, self.chance = name, ledger, chance
        cluster = {"iam": {"worker_profile": "shared", "policy_arns": [POLICY]}}
        self.settings = {"ray_version": "2.61.0", "network": network}
        self.settings = changed(self.settings, {TRAIN: cluster})
        self.stack = ledger.sandbox.stack(name, config(self.settings))
        self.stack.up()
        outputs = self.stack.outputs()
        self.subnets = outputs["network"]["private_subnet_ids"]
        cluster_name = outputs["ec2"]["clusters"]["train"]["cluster_name"]
        launch_worker(ledger.sandbox, cluster_name, self.subnets[0])
        ledger.settle(name, "its first update")

    def update(self, edits, refusal=None, reads=()):
        """No edit here costs a network or an instance. One of the `reads` may fail at first."""
        settings = without_nulls(changed(self.settings, edits))
        self.stack.configure(config(settings))
        denied = self.chance.choice([None, *reads])
        for action in [denied, None] if denied else [None]:
            self.stack.env["AWS_ACCESS_KEY_ID"] = DENIED + action if action else "sandbox"
            result = self.stack.run("up", "--yes", "--skip-preview", check=False)
            self.ledger.settle(self.name, (edits, action), keeps=(*NETWORK, "instance"))
            said, expected = result.stdout + result.stderr, "not authorized" if action else refusal
            assert bool(result.returncode) == bool(expected), said
            assert re.search(expected or "", said), said
        if not refusal:
            self.settings = settings

    def edit(self):
        edits, refusal = self.chance.choice(
            [
                ({f"{TRAIN}.iam.policy_arns": []}, None),
                ({f"{TRAIN}.iam.s3_read": ["s3://data"]}, None),
                ({f"{TRAIN}.iam.policy_arns": [UNATTACHED]}, "is not attached to shared"),
            ]
        )
        self.update(edits, refusal, ["GetInstanceProfile"])

    def rename(self):
        self.stack.rename(f"{self.name}-renamed")

    def hand_over(self, refusal=None):
        network = {"zones": None, "existing": {"subnet_ids": self.subnets}}
        self.update({"network": network}, refusal, [] if refusal else ["DescribeSubnets"])
        if not refusal:
            let_go = (obj for obj in self.ledger.of(self.name) if obj[0] in NETWORK)
            self.ledger.owners |= dict.fromkeys(let_go, NOBODY)

    def destroy(self):
        self.stack.destroy()
        self.ledger.settle(self.name, "destroy")
        left = {obj[0] for obj in self.ledger.of(self.name)}
        assert not left & {"instance", "role", "inline policy", "bucket"}


def test_random_edits_hand_overs_and_destroys_harm_nobody_else(account):
    chance = random.Random(SEED)
    third_party(account)
    ledger = Ledger(account)
    owner = Team("owner", ledger, chance, {"zones": 1})
    guest = Team("guest", ledger, chance, {"existing": {"subnet_ids": owner.subnets}})
    early = [owner.edit, owner.rename, lambda: owner.hand_over("This update would delete it")]
    plans = [
        [
            *chance.sample(early, len(early)),
            lambda: owner.update({"network.retain_on_delete": True}),
            owner.hand_over,
            owner.destroy,
        ],
        [guest.edit, guest.destroy],
    ]
    while plans := [plan for plan in plans if plan]:
        chance.choices(plans, [len(plan) for plan in plans])[0].pop(0)()
    assert {obj[0] for obj in ledger.of(NOBODY)} == set(NETWORK)


CLUSTER = """
import pulumi, pulumi_ray

settings = pulumi.Config()
pulumi_ray.Ec2RayCluster(
    "train",
    ray_version=settings.require("version"),
    network={"zones": 1, "nat": "none"},
    suspended=settings.get_bool("suspended", False),
    opts=pulumi.ResourceOptions(retain_on_delete=True),
)
"""


def test_a_retained_cluster_outlives_destroy_and_suspension_but_its_old_head_does_not(account):
    def instances():
        return {obj for obj in inventory(account) if obj[0] == "instance"}

    settings = {"aws:region": "eu-west-1", "version": "2.60.0"}
    stack = account.stack("retained", settings, CLUSTER)
    stack.up()
    (old,) = instances()
    settings["version"] = "2.61.0"
    stack.configure(settings)
    stack.up()
    (new,) = instances()
    assert new != old

    before = inventory(account)
    stack.configure(settings | {"suspended": True})
    refused = stack.run("up", "--yes", "--skip-preview", check=False)
    assert "would terminate the head" in refused.stdout
    stack.destroy()
    assert (stack.state(), inventory(account)) == ([], before)


def test_an_eks_cluster_is_handed_over_in_two_updates_and_not_in_one():
    eks = {"version": "1.34", "api_access": ["203.0.113.0/24", "10.8.0.0/16"]}
    operator = {"existing": True, "ignore_rules": ["not-installed"]}
    bare = {"operator": operator, "volcano": {"enabled": False}}

    def configure(**eks):
        stack.configure(config({"ray_version": "2.61.0", "kubernetes": bare | {"eks": eks}}))

    with sandbox_or_skip(upstream=False) as sandbox:
        stack = sandbox.stack("eks-owner")
        configure(**eks)
        stack.up()
        name = stack.outputs()["kubernetes"]["eks"]["cluster_name"]
        configure(existing=name)
        refused = stack.run("up", "--yes", "--skip-preview", check=False)
        assert f"needs the cluster {name}" in refused.stdout
        configure(**eks, retain_on_delete=True)
        stack.up()
        configure(existing=name)
        stack.up()
        stack.destroy()
        assert [step for step in sandbox.journal() if step["op"] == "delete"] == []
        assert sandbox.aws("eks").list_access_entries(clusterName=name)["accessEntries"]
