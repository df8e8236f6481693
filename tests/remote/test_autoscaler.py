"""The supervisor of Ray's autoscaler, around Ray's own node provider."""

import collections
import logging
import os
import runpy
import subprocess
import time
from types import SimpleNamespace
from unittest.mock import patch

import boto3
import pytest
from botocore.exceptions import ClientError
from moto.ec2.models import ec2_backends
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler.v2.instance_manager import config as ray_config
from ray.core.generated.autoscaler_pb2 import (
    AutoscalingState,
    DrainNodeReason,
    GetClusterResourceStateReply,
    NodeState,
    NodeStatus,
)

from pulumi_ray.remote.head import autoscaler, draining, failures, health, launches, node_provider
from pulumi_ray.remote.head.agent import _run_service
from pulumi_ray.remote.head.autoscaler import Supervisor
from pulumi_ray.remote.head.failures import GroupAttempts, Setup
from pulumi_ray.remote.shared import bucket, fleet, report
from pulumi_ray.remote.shared.errors import LaunchError
from tests.remote.head import CLUSTER, RENDERED
from tests.support import changed

SOLD_OUT = "InsufficientInstanceCapacity"
IF_IDLE = DrainNodeReason.DRAIN_NODE_REASON_IDLE_TERMINATION
TAGS = {"ray-node-type": "worker", "ray-user-node-type": "cpu"}


class Gcs:
    def __init__(self):
        self.nodes, self.drained, self.looks = [], [], collections.Counter()
        self.refusing = set()  # nodes that took work a moment ago

    def join(self, instance, group="cpu", status="RUNNING"):
        node = {"instance_id": instance, "ray_node_type_name": group, "status": status}
        self.nodes.append(NodeState(node_id=instance.encode(), idle_duration_ms=60_000, **node))

    def get_cluster_resource_state(self):
        for node in self.nodes:  # GCS shows a drain a little after it has taken it
            self.looks[node.instance_id] += any(node.instance_id in drain for drain in self.drained)
            if self.looks[node.instance_id] > 2:
                node.status = "DRAINING"
        state = {"node_states": self.nodes}
        return GetClusterResourceStateReply(cluster_resource_state=state).SerializeToString()

    def drain_node(self, node_id, reason, *_):
        instance = bytes.fromhex(node_id).decode()
        if instance in self.refusing and reason == IF_IDLE:
            return False, "The node to be idle terminated is no longer idle."
        self.drained.append((instance, DrainNodeReason.Name(reason)))
        return True, ""


@pytest.fixture
def gcs():
    return Gcs()


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Twenty seconds pass from one look at it to the next, and sleeping takes no real time."""
    clock = SimpleNamespace(now=0, tick=20)

    def monotonic():
        clock.now += clock.tick
        return clock.now

    def sleep(seconds):
        clock.now += seconds

    fake = SimpleNamespace(monotonic=monotonic, sleep=sleep, time=time.time, time_ns=time.time_ns)
    for module in (autoscaler, failures, launches):
        monkeypatch.setattr(module, "time", fake)
    quick = SimpleNamespace(monotonic=time.monotonic, time=time.time, sleep=lambda _: None)
    monkeypatch.setattr(draining, "time", quick)
    return clock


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


def groups_after_a_round(head, supervisor):
    supervisor.run_round(AutoscalingState)
    last_round = health.read_last_round(head.host)
    assert last_round.worked
    return last_round.groups


class TestStaleWorkers:
    CURRENT = RENDERED["metadata"]["worker_settings"]["cpu"]
    TYPE = RENDERED["available_node_types"]["cpu"]["node_config"]["InstanceType"]

    @pytest.fixture(autouse=True)
    def _cluster(self, head, gcs, launch):
        self.head, self.gcs, self.launch, self.ec2 = head, gcs, launch, head.host.client("ec2")
        config = changed(RENDERED, {"available_node_types.cpu.min_workers": 3})
        self.supervisor = Supervisor(head.host, config, gcs)

    def worker(self, status, settings="earlier"):
        name = self.launch(CLUSTER, InstanceType=self.TYPE)
        fleet.mark_settings(self.ec2, [{"InstanceId": name}], settings)
        if status:
            self.gcs.join(name, status=status)
        return name

    def drained(self):
        self.group = groups_after_a_round(self.head, self.supervisor)["cpu"]
        assert all(reason.endswith("IDLE_TERMINATION") for _, reason in self.gcs.drained)
        return [name for name, _ in self.gcs.drained]

    def test_one_goes_first_and_the_rest_once_its_successor_has_joined(self):
        stale = [self.worker("IDLE") for _ in range(3)]
        assert self.drained() == self.drained() == stale[:1]
        assert (self.group["running"], self.group["outdated"]) == (2, 2)
        self.worker("IDLE", self.CURRENT)
        assert self.drained() == stale
        assert (self.group["running"], self.group["outdated"]) == (1, 0)

    def test_one_with_work_stays_and_one_that_has_not_joined_goes_at_once(self):
        busy, just_busy, pausing = (self.worker(state) for state in ("RUNNING", "IDLE", "IDLE"))
        self.gcs.refusing.add(just_busy)
        self.gcs.nodes[2].idle_duration_ms = 500
        _in_setup, booting = self.worker(None), self.worker(None, self.CURRENT)
        assert self.drained() == []
        left = {node["InstanceId"] for node in fleet.instances(self.ec2, CLUSTER)}
        assert left == {busy, just_busy, pausing, booting}
        (note,) = report.outdated_workers({"groups": {"cpu": self.group}})
        assert note.startswith("Group cpu has earlier settings on 3 of its 3 workers.")


def test_a_quota_is_no_failure_while_another_groups_worker_is_leaving(head, gcs, launch, clock):
    clock.tick, ec2 = 0, head.host.client("ec2")
    supervisor = Supervisor(head.host, RENDERED, gcs)
    launch(CLUSTER, group="renamed")
    fleet.mark_outdated(ec2, fleet.instances(ec2, CLUSTER))
    for is_failure in (False, False, True):
        supervisor.attempts["cpu"].record_failed_launch("VcpuLimitExceeded", "No.")
        assert bool(groups_after_a_round(head, supervisor)["cpu"]["failure"]) is is_failure
        clock.now += 10


def test_a_setup_that_takes_too_long_is_its_groups_failure(head, gcs, launch, clock):
    clock.tick, config = 0, changed(RENDERED, {"metadata.setup_timeout_minutes": 45})
    supervisor, slow, joined = Supervisor(head.host, config, gcs), launch(CLUSTER), launch(CLUSTER)
    attempts = supervisor.attempts["cpu"]
    attempts.setups = {name: Setup("cpu", name, step="run make") for name in (slow, joined)}
    gcs.join(joined)
    clock.now += 44 * 60
    assert not groups_after_a_round(head, supervisor)["cpu"]["failure"]
    clock.now += 2 * 60
    failure = groups_after_a_round(head, supervisor)["cpu"]["failure"]
    assert failure["step"] == "run make"
    assert "longer than 45 min" in failure["detail"]
    assert attempts.is_backing_off
    (left,) = fleet.instances(head.host.client("ec2"), CLUSTER)
    assert left["InstanceId"] == joined


def test_ray_allows_a_setup_more_time_than_the_supervisor_does(head, monkeypatch):
    head.publish({"metadata.setup_timeout_minutes": 45})
    head.agent.set_up()
    monkeypatch.setattr(autoscaler, "run", lambda _: None)
    monkeypatch.chdir(head.host.home)
    with patch.dict(os.environ):
        _run_service(head.host, "autoscaler")
        limits = runpy.run_path(ray_config.__file__)["InstanceReconcileConfig"]  # read at import
    assert limits.ray_install_status_timeout_s > 45 * 60


def test_the_back_off_doubles_up_to_a_cap_and_ends_when_a_worker_joins(clock):
    clock.tick, attempts, waits = 0, GroupAttempts(), []
    for _ in range(7):
        together = [Setup("cpu", name) for name in ("i-1", "i-2")]
        for _attempt in range(3):
            clock.now += 15
            for setup in together:
                attempts.record_failed_step(setup, "exit status 1")
        failed_at = clock.now
        while attempts.is_backing_off:
            attempts.keep_setups(set())
            assert attempts.failure
            clock.now += 60
        waits.append((clock.now - failed_at) // 60)
    assert waits == [1, 2, 4, 8, 16, 30, 30]
    attempts.record_finished_setup("i-3")
    assert not attempts.failure


class TestNodeProvider:
    @pytest.fixture(autouse=True)
    def _provider(self, head):
        attempts = collections.defaultdict(GroupAttempts)
        settings = {"region": "us-east-1", "cache_stopped_nodes": False, "use_internal_ips": True}
        self.fallbacks = {}
        provider = node_provider.extend_provider(
            AWSNodeProvider, head.host, attempts, self.fallbacks, {}, {"cpu": "abc"}, head.host.home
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
            ("UnauthorizedOperation", False),
        ],
    )
    def test_a_launch_that_keeps_failing_has_ec2s_reason(self, code, lacks_capacity):
        def refuse(**_):
            raise ClientError({"Error": {"Code": code, "Message": "No."}}, "RunInstances")

        with patch.object(self.provider, "ec2_fail_fast", SimpleNamespace(create_instances=refuse)):
            for _ in range(1 if lacks_capacity else 3):
                assert not self.attempts.failure
                with pytest.raises(LaunchError):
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
                with pytest.raises(LaunchError):
                    self.create(**first)
                assert self.attempts.launches.latest["detail"] == f"{outcome}: No."
            else:
                assert self.create(**first).instance_type == order[len(codes)][0]
                assert not self.attempts.launches.latest
        assert list(dict.fromkeys(tried)) == order[: len(codes) + (not outcome)]

    def refusing(self, answer):
        """EC2 answers a launch with the code that `answer` returns for it, if any."""
        ec2 = self.provider.ec2_fail_fast

        def run(**asked):
            if code := answer(asked):
                raise ClientError({"Error": {"Code": code, "Message": "No."}}, "RunInstances")
            return ec2.create_instances(**asked)

        return patch.object(self.provider, "ec2_fail_fast", SimpleNamespace(create_instances=run))

    @pytest.mark.parametrize(
        ("spot", "on_demand", "fails_up", "words"),
        [
            ("MaxSpotInstanceCountExceeded", "VcpuLimitExceeded", True, "--quota-code L-3819A6DF"),
            ("VolumeLimitExceeded", "VolumeLimitExceeded", True, "services/ebs/quotas"),
            (SOLD_OUT, "VcpuLimitExceeded", False, '"Running On-Demand G and VT instances"'),
            ("RequestLimitExceeded", None, False, "RequestLimitExceeded"),
        ],
    )
    def test_a_quota_below_min_fails_up_unless_waiting_may_do(
        self, spot, on_demand, fails_up, words
    ):
        self.fallbacks["cpu"] = {"instance_types": [], "on_demand": True}
        with self.refusing(lambda asked: spot if "InstanceMarketOptions" in asked else on_demand):
            for _ in range(3):
                with pytest.raises(LaunchError):
                    self.create(InstanceType="g5.xlarge", InstanceMarketOptions={})
        groups = {"cpu": {"min": 1, "running": 0, "failure": self.attempts.failure}}
        assert bool(report.groups_below_min({"groups": groups})) is fails_up
        assert words in self.attempts.failure["detail"]

    @pytest.mark.parametrize("refill", [2, 0.3], ids=["alone", "shared"])
    def test_throttling_does_not_keep_a_launch_from_its_fallback(self, clock, refill):
        self.fallbacks["cpu"] = {"instance_types": ["c5.large"], "on_demand": True}
        clock.tick, calls = 0, []

        def answer(asked):
            if len(calls) >= 5 + clock.now * refill:
                return "RequestLimitExceeded"
            calls.append(asked["SubnetId"])
            return "InstanceMarketOptions" in asked and SOLD_OUT

        with self.refusing(answer):
            worker = self.create(InstanceType="c6i.large", InstanceMarketOptions={})
        assert calls == [*self.subnets, *self.subnets, worker.subnet_id]
        assert fleet.settings_of({"Tags": worker.tags}) == "abc"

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
            with pytest.raises(LaunchError):
                self.provider.create_node(config, TAGS, 2)
        assert (len(self.attempts.booting), self.attempts.failure["lacks_capacity"]) == (3, True)

    def test_a_command_that_keeps_failing_has_its_output_and_holds_launches_back(self, head, clock):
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
        assert self.attempts.failure["detail"].startswith("no luck\nexit status 3\n")
        log = head.read(f"setup-cpu-{workers[0]}.log")
        assert log.count("pulumi-ray: run make\nno luck") == 3
        clock.tick = 0
        with pytest.raises(LaunchError):
            self.create()
        clock.now += 60
        assert self.create()
