"""Launches into a capacity reservation, through Ray's own node provider."""

import collections
from datetime import datetime, timezone
from types import SimpleNamespace

import boto3
import pytest
from botocore.validate import validate_parameters
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider

from pulumi_ray.remote.head import node_provider
from pulumi_ray.remote.head.failures import GroupAttempts
from pulumi_ray.remote.shared.errors import LaunchError
from tests.support import KNOWN, documents, example

ID, TYPE = "cr-0123456789abcdef0", "p4d.24xlarge"
TARGET = {"CapacityReservationTarget": {"CapacityReservationId": ID}}


class Group:
    """It has subnets in the zones a and b, and a reservation in b. moto has no reservations."""

    def __init__(self):
        self.ec2 = boto3.client("ec2")
        subnets = self.ec2.describe_subnets()["Subnets"]
        self.subnets = {subnet["AvailabilityZone"][-1]: subnet for subnet in subnets}
        self.attempts, self.sent = GroupAttempts(), {}

    def launch(self, efa=False, zone="b", **reservation):
        place = {key: self.subnets[zone][key] for key in ("AvailabilityZone", "AvailabilityZoneId")}
        found = {"CapacityReservationId": ID, "InstanceType": TYPE, "State": "active", **place}
        answer = {"CapacityReservations": [found | reservation]}
        self.ec2.describe_capacity_reservations = lambda CapacityReservationIds: {ID: answer}[
            CapacityReservationIds[0]
        ]
        group = {"instance_type": TYPE, "efa": efa, "capacity_reservation": ID}
        group["subnet_ids"] = [self.subnets[zone]["SubnetId"] for zone in "ab"]
        settings = example({"kubernetes": None, "ec2.clusters.train.workers.gpu": group})
        config = documents(settings, KNOWN)["ec2/train/cluster.yaml"]

        clients = {"ec2": self.ec2, "s3": boto3.client("s3")}
        host = SimpleNamespace(client=clients.get, cluster="ours", region="us-east-1")
        attempts = collections.defaultdict(lambda: self.attempts)
        provider_class = node_provider.extend_provider(
            AWSNodeProvider, host, attempts, {}, config["metadata"]["reservations"]
        )
        provider = provider_class({"region": "us-east-1", "cache_stopped_nodes": False}, "ours")
        provider.ec2_fail_fast = SimpleNamespace(create_instances=self._run_instances)
        launch = config["available_node_types"]["gpu"]["node_config"]
        provider.create_node(launch, {"ray-user-node-type": "gpu"}, 1)
        return self.sent

    def _run_instances(self, **parameters):
        model = self.ec2.meta.service_model.operation_model("RunInstances")
        validate_parameters(parameters, model.input_shape)
        self.sent = parameters
        return []


@pytest.fixture
def group(aws):
    group = Group()
    yield group
    del group.ec2.describe_capacity_reservations  # other tests share the client


def test_a_launch_names_the_reservation_and_the_subnet_in_its_zone(group):
    sent = group.launch(AvailabilityZone="us-east-1a")  # as its owner's account calls that zone
    assert sent["CapacityReservationSpecification"] == TARGET
    assert sent["SubnetId"] == group.subnets["b"]["SubnetId"]
    assert not {"InstanceMarketOptions", "Placement"} & set(sent)


def test_a_block_has_its_market_and_no_placement_group_and_each_efa_is_in_its_zone(group):
    sent = group.launch(efa=True, ReservationType="capacity-block")
    assert sent["InstanceMarketOptions"] == {"MarketType": "capacity-block"}
    assert "Placement" not in sent
    subnets = [nic["SubnetId"] for nic in sent["NetworkInterfaces"]]
    assert subnets == [group.subnets["b"]["SubnetId"]] * 4


def test_a_launch_has_the_reservations_placement_group_and_tenancy(group):
    arn = "arn:aws:ec2:us-east-1:123456789012:placement-group/theirs"
    sent = group.launch(efa=True, PlacementGroupArn=arn, Tenancy="dedicated")
    assert sent["Placement"] == {"GroupName": "theirs", "Tenancy": "dedicated"}


@pytest.mark.parametrize(
    ("reservation", "words", "is_waited_for"),
    [
        (
            {"InstanceType": "p5.48xlarge"},
            f"for p5.48xlarge, and this group launches {TYPE}",
            False,
        ),
        ({"zone": "c"}, "in us-east-1c, and this group's subnets are in us-east-1a, us-e", False),
        ({"State": "expired"}, "is expired", False),
        (
            {"State": "scheduled", "StartDate": datetime(2030, 1, 2, 11, 30, tzinfo=timezone.utc)},
            "is scheduled. It starts at 2030-01-02 11:30 UTC.",
            True,
        ),
    ],
    ids=["type", "zone", "over", "not begun"],
)
def test_what_keeps_a_reservation_from_use_is_the_groups_failure(
    group, reservation, words, is_waited_for
):
    with pytest.raises(LaunchError):
        group.launch(**reservation)
    failure = group.attempts.launches.latest
    assert words in failure["detail"]
    assert (failure["lacks_capacity"], group.sent) == (is_waited_for, {})
