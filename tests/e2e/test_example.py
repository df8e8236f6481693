"""The example stack file, from its first preview to its destruction."""

import base64
import json

import pytest
import yaml

from tests.e2e.steps import assert_before
from tests.support import EXAMPLE, config, example, written_files


@pytest.fixture(scope="module")
def stack(sandbox):
    return sandbox.stack("example", EXAMPLE)


@pytest.fixture(scope="module")
def outputs(stack):
    stack.up()
    return stack.outputs()


def test_bad_input_is_refused_at_once_on_the_first_preview(sandbox):
    faults = {
        "probs": {},
        "ports.dashboard": 16400,
        "kubernetes.queues.research.capability.cpu": 5.9,
        "ec2.clusters.train.workers.cpu.min": 11,
    }
    bad = sandbox.stack("bad", config(example(faults)))
    result = bad.run("up", "--yes", "--skip-preview", check=False)
    output = result.stdout + result.stderr
    assert result.returncode
    for words in ("Did you mean probes?", "ports.dashboard: 16400", "cannot fit", "above max"):
        assert words in output
    assert "Traceback" not in output
    assert [resource["type"] for resource in bad.state()] == ["pulumi:pulumi:Stack"]


def test_the_first_preview_shows_the_cluster_yaml(stack):
    assert "--address=$RAY_HEAD_IP:61379" in stack.preview("--diff")


def test_outputs(outputs):
    train, shared = outputs["ec2"]["clusters"]["train"], outputs["kubernetes"]["clusters"]["shared"]
    assert train["gcs_address"].startswith("10.40.")
    assert train["gcs_address"].endswith(":61379")
    assert f"--target {train['head_instance_id']}" in train["dashboard_command"]
    assert '"portNumber": ["61265"]' in train["dashboard_command"]
    assert shared["client_address"] == "ray://shared-head-svc.ray.svc:61001"
    assert (
        shared["dashboard_command"]
        == "kubectl --namespace ray port-forward service/shared-head-svc 61265"
    )


def test_the_head_is_private_and_gets_the_yaml_byte_for_byte(sandbox, stack, outputs):
    train, ec2 = outputs["ec2"]["clusters"]["train"], sandbox.aws("ec2")
    (head,) = ec2.describe_instances(InstanceIds=[train["head_instance_id"]])["Reservations"][0][
        "Instances"
    ]
    assert "PublicIpAddress" not in head
    assert head["MetadataOptions"]["HttpTokens"] == "required"
    assert head["SubnetId"] in outputs["network"]["private_subnet_ids"]
    disk = head["BlockDeviceMappings"][0]["Ebs"]["VolumeId"]
    assert ec2.describe_volumes(VolumeIds=[disk])["Volumes"][0]["Encrypted"]

    sent = ec2.describe_instance_attribute(InstanceId=head["InstanceId"], Attribute="userData")
    delivered = written_files(base64.b64decode(sent["UserData"]["Value"]))["/etc/ray/cluster.yaml"]
    live = sandbox.aws("s3").get_object(Bucket=train["cluster_name"], Key="cluster.yaml")
    assert delivered.encode() == live["Body"].read()
    workers = yaml.safe_load(delivered)["available_node_types"]["cpu"]
    assert workers["resources"]["CPU"] == 8
    assert workers["node_config"]["SubnetIds"] == outputs["network"]["private_subnet_ids"]


def test_only_the_dashboard_is_open_to_the_outside(sandbox, outputs):
    train = outputs["ec2"]["clusters"]["train"]
    groups = [train["head_security_group_id"], train["worker_security_group_id"]]
    response = sandbox.aws("ec2").describe_security_group_rules(
        Filters=[{"Name": "group-id", "Values": groups}]
    )
    rules = [rule for rule in response["SecurityGroupRules"] if not rule["IsEgress"]]
    assert all(rule["Description"] for rule in rules)
    assert [(r["CidrIpv4"], r["FromPort"]) for r in rules if "CidrIpv4" in r] == [
        ("10.8.0.0/16", 61265)
    ]


def test_kubernetes_has_the_workloads_in_their_queue(sandbox, outputs):
    for kind, name in (("RayCluster", "shared"), ("RayJob", "nightly")):
        workload = sandbox.kubernetes.get("ray.io/v1", kind, name, "ray")
        assert workload["metadata"]["labels"]["volcano.sh/queue-name"] == "research"
    values = sandbox.kubernetes.get("v1", "ConfigMap", "kuberay-operator-values", "kuberay-system")
    assert json.loads(values["data"]["values.json"])["batchScheduler"] == {"name": "volcano"}


def test_a_second_preview_shows_no_changes(stack, outputs):
    assert stack.changes() == []


def test_a_new_zone_moves_nothing(stack, outputs):
    stack.configure(config(example({"network.zones": 3})))
    steps = stack.changes()
    stack.configure(EXAMPLE)
    # Any edit to the cluster YAML replaces the invocations that note it and wait for the head.
    others = [step for step in steps if not step["urn"].endswith(("-edit", "-ready"))]
    assert {step["op"] for step in others} == {"create", "update"}


@pytest.mark.step
def test_destroy_deletes_in_order_and_leaves_only_what_may_be_shared(sandbox, stack, outputs):
    stack.destroy()
    journal = [step for step in sandbox.journal() if step["urn"].startswith("urn:pulumi:example:")]
    for earlier, later in [
        ("SecurityGroup::", "Instance::"),
        ("IngressRule::", "Instance::"),
        ("Route::", "Instance::"),
        ("Subnet::", "Instance::"),
        ("RolePolicy::", "Instance::"),
    ]:
        assert_before(journal, "create", earlier, later)
        assert_before(journal, "delete", later, earlier)
    for earlier, later in [  # a destroy keeps these, since others may use them
        ("volcano-values", "kuberay-operator-values"),
        ("volcano-values", "Queue::"),
        ("kuberay-operator-values", "v1:RayCluster::"),
        ("Queue::", "v1:RayJob::"),
    ]:
        assert_before(journal, "create", earlier, later)
        assert not any(step["op"] == "delete" and earlier in step["urn"] for step in journal)

    assert stack.state() == []
    vpcs = sandbox.aws("ec2").describe_vpcs()["Vpcs"]
    assert outputs["network"]["vpc_id"] not in [vpc["VpcId"] for vpc in vpcs]
    buckets = [bucket["Name"] for bucket in sandbox.aws("s3").list_buckets()["Buckets"]]
    assert outputs["ec2"]["clusters"]["train"]["cluster_name"] not in buckets
    assert sandbox.kubernetes.list("ray.io/v1", "RayCluster", "ray") == []
