"""What the head and the Lambda may do, evaluated as AWS would."""

import copy
import json
from types import SimpleNamespace

import pytest

from pulumi_ray.ec2.cluster import policies
from pulumi_ray.ec2.cluster.cluster_yaml import cluster_config
from pulumi_ray.ec2.network.component import flow_logs_policy
from pulumi_ray.remote.shared import bucket
from sandbox.iam import Call, denials, launch, tag, terminate
from tests.support import KNOWN, example, spec_of

pytestmark = pytest.mark.e2e  # the evaluator is downloaded

TRAIN = "ec2.clusters.train"
CLUSTER = KNOWN.cluster_name
OURS, THEIRS = {"ray-cluster-name": CLUSTER}, {"ray-cluster-name": f"{CLUSTER}-2"}
EC2 = "arn:aws:ec2:eu-west-1:123456789012"
WORKER_ROLE = "arn:aws:iam::123456789012:role/workers"
LOGS = "arn:aws:logs:eu-west-1:123456789012:log-group:flows"
OWN_TOKEN = f"/pulumi-ray/{CLUSTER}/token"
EFA = {"instance_type": "p4d.24xlarge", "efa": True}
TOKEN = {f"{TRAIN}.auth": "token"}


def rendered(changes=()):
    """The head's policies, and the cluster YAML that they go with."""
    spec = spec_of(example(changes)).ec2.clusters["train"]
    config = cluster_config(spec, KNOWN)
    return [json.loads(policies.head(KNOWN, config, WORKER_ROLE))], config


def head(changes=()):
    return rendered(changes)[0]


def ray_request(node_config, cluster=CLUSTER):
    """What Ray's own node provider sends to RunInstances."""
    from ray.autoscaler._private.aws.node_provider import AWSNodeProvider

    sent = {}
    provider = SimpleNamespace(
        cluster_name=cluster,
        provider_config={},
        ec2_fail_fast=SimpleNamespace(create_instances=lambda **params: sent.update(params) or []),
    )
    AWSNodeProvider._create_node(
        provider, copy.deepcopy(node_config), {"ray-node-type": "worker"}, 2
    )
    return sent


def worker(group=(), changes=(), cluster=CLUSTER):
    """The head's policies, and its request for a worker of this group."""
    group = {"instance_type": "c6i.2xlarge", "max": 2, **dict(group)}
    allowed, config = rendered({f"{TRAIN}.workers.gpu": group, **dict(changes)})
    return allowed, ray_request(config["available_node_types"]["gpu"]["node_config"], cluster)


@pytest.mark.parametrize("changes", [{}, {"tags": {"team": "ml"}}], ids=["untagged", "tagged"])
@pytest.mark.parametrize(
    "group",
    [
        {},
        {"spot": True},
        EFA,
        EFA | {"spot": True, "security_group_ids": ["sg-0123456789abcdef0"]},
        {"subnet_ids": ["subnet-0123456789abcdef0"]},
        {"security_group_ids": ["sg-0123456789abcdef0"]},
        {"node_config": {"KeyName": "mine"}},
        EFA | {"capacity_reservation": "cr-01"},
        {
            "node_config": {
                "CapacityReservationSpecification": {
                    "CapacityReservationTarget": {"CapacityReservationId": "cr-1"}
                }
            }
        },
    ],
    ids="-".join,
)
def test_the_head_may_launch_each_node_type(group, changes):
    allowed, request = worker(group, changes)
    assert denials(allowed, launch(request, WORKER_ROLE)) == []


@pytest.mark.parametrize("action", ["ec2:DescribeCapacityReservations", "ec2:DescribeSubnets"])
def test_only_a_head_with_a_reservation_may_look_it_up(action):
    assert not denials(worker({"capacity_reservation": "cr-01"})[0], Call(action))
    assert denials(worker()[0], Call(action))


def test_the_head_may_fall_back_to_every_zone():
    allowed, request = worker()
    for subnet in KNOWN.subnet_ids:
        assert denials(allowed, launch(request | {"SubnetId": subnet}, WORKER_ROLE)) == []


@pytest.mark.parametrize(
    ("change", "resource"),
    [
        ({"TagSpecifications": []}, f"{EC2}:instance/*"),
        ({"SubnetId": "subnet-9"}, f"{EC2}:subnet/subnet-9"),
        ({"SecurityGroupIds": ["sg-1", "sg-9"]}, f"{EC2}:security-group/sg-9"),
        ({"SecurityGroupIds": []}, f"{EC2}:security-group/default"),
        ({"ImageId": "ami-9"}, "arn:aws:ec2:eu-west-1::image/ami-9"),
    ],
)
def test_the_head_may_launch_nothing_else(change, resource):
    allowed, request = worker()
    denied = denials(allowed, launch(request | change, WORKER_ROLE))
    assert denied == [f"ec2:RunInstances on {resource}"]


def launchable(allowed, request):
    types = ("c6i.2xlarge", "c5.2xlarge", "c7i.2xlarge", "m6i.xlarge", "p5.48xlarge")
    calls = {name: launch(request | {"InstanceType": name}, WORKER_ROLE) for name in types}
    return {name for name, call in calls.items() if not denials(allowed, call)}


@pytest.mark.parametrize("spot", [False, True], ids=["on-demand", "spot"])
def test_the_head_may_launch_only_its_groups_types_and_their_fallbacks(spot):
    group = {"spot": spot, "fallback": {"instance_types": ["c5.2xlarge"]}}
    assert launchable(*worker(group)) == {"c6i.2xlarge", "c5.2xlarge"}


def test_a_new_type_takes_the_place_of_the_old_one():
    group = {"instance_type": "c7i.2xlarge"}
    assert launchable(*worker(group, {f"{TRAIN}.workers.cpu": group})) == {"c7i.2xlarge"}


def test_a_head_with_no_workers_may_launch_nothing():
    allowed = head({f"{TRAIN}.workers": None})
    assert launchable(allowed, worker()[1]) == set()
    assert denials(allowed, terminate("i-1", OURS)) == []


@pytest.mark.parametrize(
    "action",
    [
        *("ec2:ModifyInstanceAttribute", "ec2:StartInstances", "ec2:CreateFleet"),
        *("ec2:RequestSpotInstances", "ec2:RequestSpotFleet", "ec2:CreateLaunchTemplate"),
        *("ec2:CreateCapacityReservation", "autoscaling:CreateAutoScalingGroup"),
    ],
)
def test_the_head_has_no_other_way_to_an_instance_type(action):
    of_a_worker = {"InstanceId": "i-1"} if action.endswith(("Attribute", "StartInstances")) else {}
    assert denials(worker({"spot": True})[0], Call(action, of_a_worker, {"i-1": OURS}))


def test_the_cluster_tag_must_be_ours_and_on_the_instance():
    denied = [f"ec2:RunInstances on {EC2}:instance/*"]
    allowed, request = worker(cluster=THEIRS["ray-cluster-name"])
    assert denials(allowed, launch(request, WORKER_ROLE)) == denied
    allowed, request = worker()
    request["TagSpecifications"][0]["ResourceType"] = "volume"
    assert denials(allowed, launch(request, WORKER_ROLE)) == denied


def test_every_efa_interface_stays_in_the_clusters_network():
    allowed, request = worker(EFA)
    request["NetworkInterfaces"][-1] |= {"SubnetId": "subnet-9", "Groups": ["sg-9"]}
    assert denials(allowed, launch(request, WORKER_ROLE)) == [
        f"ec2:RunInstances on {EC2}:subnet/subnet-9",
        f"ec2:RunInstances on {EC2}:security-group/sg-9",
    ]


def test_the_head_may_pass_only_the_worker_role():
    allowed, request = worker()
    other = f"{WORKER_ROLE}-admin"
    assert denials(allowed, launch(request, other)) == [f"iam:PassRole on {other}"]


@pytest.mark.parametrize(
    "call",
    [
        Call("ec2:DescribeInstances"),
        terminate("i-1", OURS),
        tag("i-1", OURS, {"ray-node-status": "up-to-date"}),
        tag("i-1", OURS, OURS),
        Call("s3:GetObject", {"Bucket": CLUSTER, "Key": bucket.CLUSTER_YAML}),
        Call("s3:GetObject", {"Bucket": CLUSTER, "Key": bucket.AGENT}),
        Call("s3:PutObject", {"Bucket": CLUSTER, "Key": bucket.STATUS}),
        Call("ssm:GetParameter", {"Name": OWN_TOKEN}),
        Call("s3:GetObject", {"Bucket": CLUSTER, "Key": bucket.closed_subnet_key("subnet-1")}),
    ],
    ids=lambda call: call.action,
)
def test_the_head_may_run_its_own_cluster(call):
    assert denials(head(TOKEN), call) == []


@pytest.mark.parametrize(
    "call",
    [
        terminate("i-1", {}),
        terminate("i-1", THEIRS),
        terminate("i-1", OURS, region="us-east-1"),
        Call("ec2:TerminateInstances", {"InstanceIds": ["i-1", "i-2"]}, {"i-1": OURS}),
        tag("i-1", {}, OURS),
        tag("i-1", THEIRS, OURS),
        tag("i-1", THEIRS, {"ray-node-status": "update-failed"}),
        tag("i-1", OURS, THEIRS),
        tag("vol-1", {}, OURS),
        Call("s3:GetObject", {"Bucket": f"{CLUSTER}-2", "Key": bucket.CLUSTER_YAML}),
        Call("ssm:GetParameter", {"Name": f"/pulumi-ray/{CLUSTER}-2/token"}),
        Call("iam:CreateRole"),
    ],
    ids=lambda call: call.action,
)
def test_the_head_may_touch_nothing_else(call):
    assert [each.split()[0] for each in denials(head(TOKEN), call)] == [call.action]


@pytest.mark.parametrize("name", ["/ray/token", "token"])
def test_the_users_token_is_only_read(name):
    allowed = head(TOKEN | {f"{TRAIN}.token_parameter": name})
    assert denials(allowed, Call("ssm:GetParameter", {"Name": name})) == []
    assert denials(allowed, Call("ssm:PutParameter", {"Name": name}))
    assert denials(allowed, Call("ssm:GetParameter", {"Name": OWN_TOKEN}))


def test_the_lambda_watches_and_terminates_only_its_own_cluster():
    allowed = [json.loads(policies.lifecycle(KNOWN, "arn:aws:iam::123456789012:role/lifecycle"))]

    def needs(tags):
        cluster = tags["ray-cluster-name"]
        return [
            terminate("i-1", tags),
            tag("i-1", tags, {"ray-launch-config": "outdated"}),
            Call("s3:PutObject", {"Bucket": cluster, "Key": bucket.closed_subnet_key("subnet-1")}),
            Call(
                "s3:DeleteObject", {"Bucket": cluster, "Key": bucket.closed_subnet_key("subnet-1")}
            ),
            Call("ec2:GetConsoleOutput", {"InstanceId": "i-1"}, {"i-1": tags}),
            Call("s3:GetObject", {"Bucket": cluster, "Key": bucket.STATUS}),
            Call("ssm:PutParameter", {"Name": f"/pulumi-ray/{cluster}/token"}),
            Call("ssm:DeleteParameter", {"Name": f"/pulumi-ray/{cluster}/token"}),
        ]

    assert [call for call in needs(OURS) if denials(allowed, call)] == []
    assert [call for call in needs(THEIRS) if not denials(allowed, call)] == []
    assert denials(allowed, tag("i-1", OURS, THEIRS))


def test_tags_at_launch_need_a_permission_of_their_own():
    allowed, request = worker(changes={"tags": {"team": "ml"}})
    statements = [each for each in allowed[0]["Statement"] if "CreateAction" not in str(each)]
    assert denials([allowed[0] | {"Statement": statements}], launch(request, WORKER_ROLE)) == [
        f"ec2:CreateTags on {EC2}:instance/*",
        f"ec2:CreateTags on {EC2}:volume/*",
    ]


def test_a_worker_gets_no_snapshot_but_those_that_the_settings_name():
    disks = {"BlockDeviceMappings": [{"DeviceName": "/dev/sdf", "Ebs": {"SnapshotId": "snap-1"}}]}
    named = {f"{TRAIN}.workers.cpu.node_config": disks}
    assert "snapshot/snap-1" in str(head(named))
    assert "snapshot/" not in str(head())


@pytest.mark.parametrize(
    ("policy", "call"),
    [
        (policies.session_manager(), Call("ssmmessages:OpenDataChannel")),
        (flow_logs_policy(LOGS), Call("logs:DescribeLogStreams", {"logGroupName": "flows"})),
    ],
    ids=["sessions", "flow-logs"],
)
def test_a_smaller_policy_allows_its_job_and_reads_no_token(policy, call):
    allowed = [json.loads(policy)]
    assert denials(allowed, call) == []
    assert denials(allowed, Call("ssm:GetParameter", {"Name": OWN_TOKEN}))
