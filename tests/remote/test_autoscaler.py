"""The supervisor of Ray's autoscaler, around Ray's own node provider."""

import collections
import logging
import subprocess
from types import SimpleNamespace
from unittest.mock import patch

import boto3
import pytest
from botocore.exceptions import ClientError
from moto.ec2.models import ec2_backends
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler.node_launch_exception import NodeLaunchException
from ray.core.generated.autoscaler_pb2 import (
    AutoscalingState,
    DrainNodeReason,
    GetClusterResourceStateReply,
    NodeState,
    NodeStatus,
)

from pulumi_ray.remote.head import failures, health, node_provider
from pulumi_ray.remote.head.autoscaler import Supervisor
from pulumi_ray.remote.head.failures import GroupAttempts
from pulumi_ray.remote.shared import bucket, fleet
from tests.remote.head import CLUSTER, RENDERED
from tests.support import changed

SOLD_OUT = "InsufficientInstanceCapacity"
TAGS = {"ray-node-type": "worker", "ray-user-node-type": "cpu"}


class Gcs:
    def __init__(self):
        self.nodes, self.drained, self.looks = [], [], collections.Counter()

    def join(self, instance, group="cpu", status="RUNNING"):
        node = {"instance_id": instance, "ray_node_type_name": group, "status": status}
        self.nodes.append(NodeState(node_id=instance.encode(), **node))

    def get_cluster_resource_state(self):
        for node in self.nodes:  # GCS shows a drain a little after it has taken it
            self.looks[node.instance_id] += any(node.instance_id in drain for drain in self.drained)
            if self.looks[node.instance_id] > 2:
                node.status = "DRAINING"
        state = {"node_states": self.nodes}
        return GetClusterResourceStateReply(cluster_resource_state=state).SerializeToString()

    def drain_node(self, node_id, reason, *_):
        self.drained.append((bytes.fromhex(node_id).decode(), DrainNodeReason.Name(reason)))


@pytest.fixture
def gcs():
    return Gcs()


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Twenty seconds pass from one look at it to the next."""
    ticks = iter(range(0, 10**6, 20))
    monkeypatch.setattr(failures, "time", SimpleNamespace(monotonic=lambda: next(ticks)))


def test_ray_knows_each_group_that_has_had_a_worker_and_launches_none(head, gcs, launch):
    launch(CLUSTER, group="booting")
    gcs.join("i-dead", "dead", "DEAD")
    gcs.join("i-live")
    types = Supervisor(head.host, RENDERED, gcs).config_for_ray()["available_node_types"]
    assert (types["booting"]["max_workers"], types["dead"]["max_workers"]) == (0, 0)
    assert types["cpu"] == RENDERED["available_node_types"]["cpu"]


@pytest.mark.parametrize("seconds", [0, 60])
def test_an_outdated_worker_is_drained_and_terminated_when_its_time_is_up(
    head, gcs, launch, seconds
):
    ec2 = head.host.client("ec2")
    busy, _not_joined = launch(CLUSTER), launch(CLUSTER)
    fleet.mark_outdated(ec2, fleet.instances(ec2, CLUSTER))
    kept, booting = launch(CLUSTER), launch(CLUSTER)
    gcs.join(busy)
    gcs.join(kept)
    supervisor = Supervisor(head.host, changed(RENDERED, {"metadata.drain_seconds": seconds}), gcs)
    seen_by_ray = []
    for _ in range(2):
        supervisor.run_round(lambda: seen_by_ray.append(gcs.nodes[0].status) or AutoscalingState())
    assert seen_by_ray == [NodeStatus.DRAINING] * 2
    assert gcs.drained == [(busy, "DRAIN_NODE_REASON_PREEMPTION")]
    left = {node["InstanceId"] for node in fleet.instances(ec2, CLUSTER)}
    assert left == {kept, booting, *([busy] if seconds else [])}
    assert health.read_last_round(head.host).groups["cpu"]["running"] == 1


def test_it_runs_on_the_first_releases_file_which_has_no_time_to_drain(head, gcs, launch):
    metadata = {key: value for key, value in RENDERED["metadata"].items() if key != "drain_seconds"}
    ec2 = head.host.client("ec2")
    gcs.join(launch(CLUSTER))
    fleet.mark_outdated(ec2, fleet.instances(ec2, CLUSTER))
    Supervisor(head.host, RENDERED | {"metadata": metadata}, gcs).run_round(AutoscalingState)
    assert health.read_last_round(head.host).is_healthy
    assert fleet.instances(ec2, CLUSTER) == []


def test_a_restarted_autoscalers_reports_are_the_newer(head, gcs):
    first = Supervisor(head.host, RENDERED, gcs).run_round(
        lambda: AutoscalingState(autoscaler_state_version=9)
    )
    second = Supervisor(head.host, RENDERED, gcs).run_round(AutoscalingState)
    assert second.autoscaler_state_version > first.autoscaler_state_version


def test_only_rounds_that_keep_failing_count(head, gcs):
    supervisor, errors = Supervisor(head.host, RENDERED, gcs), []
    logger = logging.Logger("ray")
    logger.addHandler(supervisor)
    for fails in (True, True, False, True, True, True, False):
        supervisor.run_round((lambda: logger.error("no luck")) if fails else AutoscalingState)
        errors.append(health.read_last_round(head.host).error)
    assert errors == [None] * 5 + ["no luck", None]


@pytest.mark.parametrize(
    ("code", "counts"),
    [("Client.InvalidKMSKey.InvalidState", True), ("Client.UserInitiatedShutdown", False)],
)
def test_a_launch_that_ec2_accepts_and_then_terminates_has_its_reason(
    head, gcs, launch, code, counts
):
    supervisor, worker = Supervisor(head.host, RENDERED, gcs), launch(CLUSTER)
    supervisor.attempts["cpu"].booting.add(worker)
    head.host.client("ec2").terminate_instances(InstanceIds=[worker])
    reason = ec2_backends["123456789012"]["us-east-1"].get_instance(worker).state_reason
    reason.code, reason.message = code, "The key is disabled."
    supervisor.run_round(AutoscalingState)
    failure = health.read_last_round(head.host).groups["cpu"]["failure"]
    assert (failure and failure["detail"]) == ("The key is disabled." if counts else None)


def test_launches_may_fail_while_the_groups_old_worker_drains(head, gcs, launch):
    supervisor, ec2 = Supervisor(head.host, RENDERED, gcs), head.host.client("ec2")
    gcs.join(launch(CLUSTER))
    fleet.mark_outdated(ec2, fleet.instances(ec2, CLUSTER))
    for _ in range(4):
        supervisor.attempts["cpu"].record_failed_launch(
            "InvalidPlacementGroup.InUse", "In another zone."
        )
        supervisor.run_round(AutoscalingState)
        assert not health.read_last_round(head.host).groups["cpu"]["failure"]


class TestNodeProvider:
    @pytest.fixture(autouse=True)
    def _provider(self, head):
        attempts = collections.defaultdict(GroupAttempts)
        settings = {"region": "us-east-1", "cache_stopped_nodes": False, "use_internal_ips": True}
        self.fallbacks = {}
        provider = node_provider.extend_provider(
            AWSNodeProvider, head.host, attempts, self.fallbacks, {}
        )
        self.provider = provider(settings, CLUSTER)
        self.subnets = [
            subnet["SubnetId"] for subnet in boto3.client("ec2").describe_subnets()["Subnets"]
        ]
        self.attempts = attempts["cpu"]

    def create(self, **more):
        config = {"ImageId": "ami-12c6146b", "SubnetIds": self.subnets, **more}
        (worker,) = self.provider.create_node(config, TAGS, 1).values()
        return worker

    def test_a_closed_subnet_is_skipped(self, head):
        head.s3.put_object(Bucket=CLUSTER, Key=bucket.closed_subnet_key(self.subnets[0]))
        assert self.create().subnet_id == self.subnets[1]

    @pytest.mark.parametrize(
        ("code", "lacks_capacity"),
        [
            ("InsufficientInstanceCapacity", True),
            ("VcpuLimitExceeded", True),
            ("UnauthorizedOperation", False),
        ],
    )
    def test_a_launch_that_keeps_failing_has_ec2s_reason(self, code, lacks_capacity):
        def refuse(**_):
            raise ClientError({"Error": {"Code": code, "Message": "No."}}, "RunInstances")

        with patch.object(self.provider, "ec2_fail_fast", SimpleNamespace(create_instances=refuse)):
            for _ in range(1 if lacks_capacity else 3):
                assert not self.attempts.failure
                with pytest.raises(NodeLaunchException):
                    self.create()
        step = "launch an instance"
        assert self.attempts.failure == {
            "step": step,
            "detail": f"{code}: No.",
            "lacks_capacity": lacks_capacity,
        }
        self.create()
        assert not self.attempts.failure

    @pytest.mark.parametrize(
        ("codes", "outcome"),
        [
            ([], None),
            ([SOLD_OUT], None),
            ([SOLD_OUT, "Unsupported", "MaxSpotInstanceCountExceeded"], None),
            ([SOLD_OUT, SOLD_OUT, SOLD_OUT, SOLD_OUT, "VcpuLimitExceeded"], None),
            ([SOLD_OUT, *["Unsupported"] * 5], SOLD_OUT),
            (["UnauthorizedOperation"], "UnauthorizedOperation"),
            ([SOLD_OUT, "InvalidParameterValue"], "InvalidParameterValue"),
        ],
    )
    def test_other_types_are_tried_in_order_and_then_on_demand(self, codes, outcome):
        types = ["c6i.large", "c5.large", "m5.large"]
        order = [(name, is_spot) for is_spot in (True, False) for name in types]
        self.fallbacks["cpu"] = {"instance_types": types[1:], "on_demand": True}
        refused, tried, ec2 = dict(zip(order, codes, strict=False)), [], self.provider.ec2_fail_fast

        def run(**asked):
            tried.append((asked["InstanceType"], "InstanceMarketOptions" in asked))
            if code := refused.get(tried[-1]):
                raise ClientError({"Error": {"Code": code, "Message": "No."}}, "RunInstances")
            return ec2.create_instances(**asked)

        first = {"InstanceType": types[0], "InstanceMarketOptions": {"MarketType": "spot"}}
        with patch.object(self.provider, "ec2_fail_fast", SimpleNamespace(create_instances=run)):
            if outcome:
                with pytest.raises(NodeLaunchException):
                    self.create(**first)
                assert self.attempts.launches.latest["detail"] == f"{outcome}: No."
            else:
                assert self.create(**first).instance_type == order[len(codes)][0]
                assert not self.attempts.launches.latest
        assert list(dict.fromkeys(tried)) == order[: len(codes) + (not outcome)]

    def test_what_a_launch_falls_short_by_comes_from_the_next_choice(self):
        self.fallbacks["cpu"] = {"instance_types": ["c5.large"], "on_demand": False}
        free, ec2 = {"c6i.large": 1, "c5.large": 2}, self.provider.ec2_fail_fast

        def run(**asked):
            if not (count := min(asked["MaxCount"], free[asked["InstanceType"]])):
                raise ClientError({"Error": {"Code": SOLD_OUT, "Message": "No."}}, "RunInstances")
            free[asked["InstanceType"]] -= count
            return ec2.create_instances(**asked | {"MinCount": count, "MaxCount": count})

        config = {"ImageId": "ami-12c6146b", "SubnetIds": self.subnets, "InstanceType": "c6i.large"}
        with patch.object(self.provider, "ec2_fail_fast", SimpleNamespace(create_instances=run)):
            launched = self.provider.create_node(config, TAGS, 2)
            assert [node.instance_type for node in launched.values()] == ["c6i.large", "c5.large"]
            with pytest.raises(NodeLaunchException):
                self.provider.create_node(config, TAGS, 2)
        assert (len(self.attempts.booting), self.attempts.failure["lacks_capacity"]) == (3, True)

    def test_a_command_that_keeps_failing_has_its_output(self, head):
        ssh = head.host.home / "ssh"
        ssh.write_text("#!/bin/sh\nprintf 'no luck\\r\\nConnection to a closed.\\r\\n'; exit 3")
        ssh.chmod(0o755)
        workers = [self.create().id for _ in range(2)]
        self.provider.non_terminated_nodes({})
        auth, make = {"ssh_user": "ubuntu"}, "export RAY_HEAD_IP=10.0.0.1; make"
        one, other = (
            self.provider.get_command_runner("", worker, auth, CLUSTER, subprocess, True)
            for worker in workers
        )
        for runner, command in [(one, "uptime")] * 3 + [(other, make)] * 2 + [(one, make)] * 3:
            assert not self.attempts.failure
            with pytest.raises(Exception, match="SSH command failed"):
                runner.run(command)
        assert self.attempts.failure["step"] == "run make"
        assert self.attempts.failure["detail"] == "no luck\nexit status 3"
