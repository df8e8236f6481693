"""A group at `min: 0` is tried with a dry run, through Ray's own node provider."""

import collections
import functools
import itertools
import math
from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler.v2.instance_manager.node_provider import NodeProviderAdapter

from pulumi_ray.remote.head import failures, launches
from pulumi_ray.remote.head.dry_run import DryRuns
from pulumi_ray.remote.head.failures import GroupAttempts
from pulumi_ray.remote.head.node_provider import extend_provider
from pulumi_ray.remote.shared import report
from pulumi_ray.remote.shared.facts import Facts
from pulumi_ray.remote.shared.health import findings
from tests.remote.head import CLUSTER, RENDERED
from tests.support import changed

CONFIG = changed(
    RENDERED,
    {
        "provider.region": "us-east-1",
        "available_node_types.cpu.min_workers": 0,
        "available_node_types.gpu.max_workers": 0,
        "metadata.fallbacks.cpu": {"instance_types": ["m6i.large"], "on_demand": False},
    },
) | {"auth": {"ssh_user": "ubuntu"}}
FIRST = CONFIG["available_node_types"]["cpu"]["node_config"]


class Ec2:
    """Answers as EC2 does: a dry run that would succeed is an error too."""

    def __init__(self):
        self.requests, self.refusals = [], {}

    def create_instances(self, **request):
        self.requests.append(request)
        code = self.refusals.get(request["InstanceType"], "DryRunOperation")
        if not request.get("DryRun"):
            return [
                SimpleNamespace(id="i-1", instance_id="i-1", state_reason=None, state={"Name": ""})
            ]
        message = "No. Encoded authorization failure message: abc"
        raise ClientError({"Error": {"Code": code, "Message": message}}, "RunInstances")


@pytest.fixture
def tried(head, monkeypatch):
    clock = SimpleNamespace(monotonic=itertools.count(step=20).__next__, sleep=lambda _: None)
    for module in (failures, launches):
        monkeypatch.setattr(module, "time", clock)
    extend = functools.partial(
        extend_provider, host=head.host, reservations={}, fingerprints={"cpu": "abc"}
    )
    runs, ec2 = DryRuns(CONFIG), Ec2()
    provider = runs.provider(AWSNodeProvider, extend)
    provider.ec2_fail_fast = ec2
    return SimpleNamespace(runs=runs, ec2=ec2, extend=extend, once=lambda: runs.run_once(provider))


def causes(latest, level, **facts):
    return [item.cause for item in findings(Facts(report=latest, **facts)) if item.level == level]


def status(runs):
    group = {"min": 0, "running": 0, "step": ""}
    group |= {"unproven": runs.is_unproven("cpu"), "failure": runs.failure("cpu")}
    return {"state": "ready", "steps": ["autoscale"], "time": math.inf, "groups": {"cpu": group}}


def test_the_request_is_the_one_that_ray_sends_for_a_real_launch(tried):
    assert report.groups_below_min(status(tried.runs))  # so that `up` waits
    assert tried.once()
    assert not report.groups_below_min(status(tried.runs))
    dry, fallback = tried.ec2.requests
    assert fallback["InstanceType"] == "m6i.large"

    attempts = collections.defaultdict(GroupAttempts)
    real = tried.extend(AWSNodeProvider, attempts=attempts, fallbacks={})(
        CONFIG["provider"], CLUSTER
    )
    real.ec2_fail_fast = tried.ec2
    config = SimpleNamespace(
        get_cloud_node_config=lambda _: FIRST,
        get_node_resources=lambda _: {},
        get_node_labels=lambda _: {},
        get_config=CONFIG.get,
    )
    reader = SimpleNamespace(get_cached_autoscaling_config=lambda: config)
    tags = {tag["Key"]: tag["Value"] for tag in dry["TagSpecifications"][0]["Tags"]}
    NodeProviderAdapter(real, reader)._launch_nodes_by_type("cpu", 1, tags["ray-launch-request"])
    assert tried.ec2.requests[2] | {"DryRun": True} == dry


@pytest.mark.parametrize("instance_type", [FIRST["InstanceType"], "m6i.large"])
def test_a_refusal_fails_the_update_once_iam_has_had_time(tried, instance_type):
    tried.ec2.refusals[instance_type] = "UnauthorizedOperation"
    assert not tried.once()
    assert not causes(status(tried.runs), "error")
    tried.once(), tried.once()
    (cause,) = causes(status(tried.runs), "error")
    assert cause.endswith(f"dry run\nUnauthorizedOperation, for {instance_type}: No.")
    assert causes(status(tried.runs), "warning", is_awaited=False) == [cause]

    tried.ec2.refusals.clear()
    assert tried.once()
    assert not causes(status(tried.runs), "error")


def test_what_may_pass_by_itself_is_no_failure(tried):
    tried.ec2.refusals = {FIRST["InstanceType"]: "VcpuLimitExceeded", "m6i.large": "Unsupported"}
    assert tried.once()
