"""A head that is lost, or must move, with nothing booted."""

import re
import shlex

import pytest

from pulumi_ray.remote.shared import fleet
from sandbox.stack import PulumiError
from tests.e2e.booted import TRAIN, Deployment, in_two_zones, user_data
from tests.e2e.commands import recorded_connections, status

pytestmark = [pytest.mark.slow, pytest.mark.step, pytest.mark.sandbox(kubernetes=False)]


@pytest.fixture(scope="module")
def cluster(sandbox):
    return Deployment(sandbox, "drift", in_two_zones()).up({"network.zones": 1})


def test_status_finds_a_cluster_whose_stack_has_no_outputs(cluster):
    """That is how a first update leaves the state if its wait fails."""
    stack, exported = cluster.stack, cluster.outputs["connection"]
    assert recorded_connections(stack) == {"ec2.clusters.train": exported}
    ec2, state = cluster.sandbox.aws("ec2"), stack.state("--show-secrets")
    stack.restore([item if item.get("custom") else item | {"outputs": {}} for item in state])
    ec2.stop_instances(InstanceIds=[exported["head"]])
    assert "is stopped. To start it" in status(stack, "train")["faults"][0]
    ec2.start_instances(InstanceIds=[exported["head"]])
    stack.restore(state)


def test_a_stopped_head_fails_up_with_the_command_that_starts_it(cluster):
    ec2, head = cluster.sandbox.aws("ec2"), cluster.head
    ec2.stop_instances(InstanceIds=[head])
    for changes in ({}, {f"{TRAIN}.drain_seconds": 1}):
        with pytest.raises(PulumiError, match=f"aws ec2 start-instances .*--instance-ids {head}"):
            cluster.up(changes)
    ec2.start_instances(InstanceIds=[head])


def test_reverting_an_edit_whose_wait_failed_waits_again(cluster):
    cluster.up({f"{TRAIN}.drain_seconds": None})
    assert re.search("ray-train-ready (created replacement|replaced)", cluster.output)


def test_another_first_zone_terminates_the_head_before_its_interface(cluster):
    cluster.up({"network.zones": ["eu-west-1c"]})
    its_subnet = cluster.instances("head")[0]["NetworkInterfaces"][0]["SubnetId"]
    (subnet,) = cluster.sandbox.aws("ec2").describe_subnets(SubnetIds=[its_subnet])["Subnets"]
    assert subnet["AvailabilityZone"] == "eu-west-1c"
    address = cluster.outputs["gcs_address"].partition(":")[0]
    assert f"BOOT_ADDRESS={address}\n" in user_data(cluster, cluster.head)


def test_a_preview_warns_of_a_terminated_head_and_of_a_rule_added_by_hand(cluster):
    ec2, group = cluster.sandbox.aws("ec2"), cluster.outputs["head_security_group_id"]
    ec2.authorize_security_group_ingress(
        GroupId=group, IpProtocol="tcp", FromPort=22, ToPort=22, CidrIp="0.0.0.0/0"
    )
    ec2.terminate_instances(InstanceIds=[cluster.head])
    warnings = cluster.stack.preview().partition("Diagnostics")[2]
    assert warnings.count("[foreign-ingress]") == 1
    assert f"{group} allows tcp 22 from 0.0.0.0/0" in warnings

    command = re.search("is terminated. To launch a new one, run `pulumi (.*?)`", warnings)[1]
    cluster.stack.run(*shlex.split(command), "--yes", "--skip-preview")
    assert cluster.head != cluster.outputs["head_instance_id"]


def test_a_head_that_a_killed_up_left_out_of_the_state_is_named_with_its_command(cluster):
    (urn,) = (item["urn"] for item in cluster.stack.state() if item["type"].endswith(":Instance"))
    cluster.stack.run("state", "delete", "--yes", "--target-dependents", urn)
    stray = cluster.head
    assert f"{stray} is not in the stack's state" in status(cluster.stack)["faults"][0]
    with pytest.raises(PulumiError, match=f"aws ec2 terminate-instances .*--instance-ids {stray}"):
        cluster.up()
    cluster.sandbox.aws("ec2").terminate_instances(InstanceIds=[stray])
    assert cluster.up().outputs["head_instance_id"] == cluster.head != stray


def test_a_suspended_cluster_has_no_instance_and_keeps_its_address_and_token(cluster):
    ec2, ssm = cluster.sandbox.aws("ec2"), cluster.sandbox.aws("ssm")
    token, before = f"/pulumi-ray/{cluster.name}/token", cluster.outputs
    ssm.put_parameter(Name=token, Value="same", Type="SecureString", Overwrite=True)
    (head,) = cluster.instances("head")
    tags = {"ray-cluster-name": cluster.name, "ray-node-type": "worker"}
    listed = [{"Key": key, "Value": value} for key, value in tags.items()]
    ec2.run_instances(
        ImageId=head["ImageId"],
        MinCount=1,
        MaxCount=1,
        TagSpecifications=[{"ResourceType": "instance", "Tags": listed}],
    )

    cluster.up({f"{TRAIN}.suspended": True})
    assert fleet.instances(ec2, cluster.name) == []
    assert "The head" not in cluster.output + cluster.stack.preview("--expect-no-changes")
    assert cluster.outputs["gcs_address"] == before["gcs_address"]
    assert ssm.get_parameter(Name=token, WithDecryption=True)["Parameter"]["Value"] == "same"
