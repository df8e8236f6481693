"""What is changed by hand, and seen by a plain `pulumi up`. The tests run in order."""

import re
import shlex

import pytest

from sandbox.stack import PulumiError
from tests.e2e.booted import Deployment
from tests.e2e.conftest import sandbox_or_skip


@pytest.fixture(scope="module")
def cluster():
    with sandbox_or_skip(kubernetes=False) as sandbox:
        yield Deployment(sandbox, "drift").up({"ray_version": "2.61.0"})


def test_a_stopped_head_fails_up_with_the_command_that_starts_it(cluster):
    ec2 = cluster.sandbox.aws("ec2")
    ec2.stop_instances(InstanceIds=[cluster.head])
    with pytest.raises(PulumiError) as failure:
        cluster.up()
    ec2.start_instances(
        InstanceIds=re.findall(r"start-instances .*--instance-ids (i-\w+)", str(failure.value))[:1]
    )
    assert cluster.stack.changes() == []


def test_a_preview_tells_of_a_terminated_head_and_of_a_rule_added_by_hand(cluster):
    ec2, group = cluster.sandbox.aws("ec2"), cluster.outputs["head_security_group_id"]
    ec2.authorize_security_group_ingress(
        GroupId=group, IpProtocol="tcp", FromPort=22, ToPort=22, CidrIp="0.0.0.0/0"
    )
    ec2.terminate_instances(InstanceIds=[cluster.head])
    warnings = cluster.stack.preview().partition("Diagnostics")[2]
    assert warnings.count(" admits ") == 1
    assert f"{group} admits tcp 22 from 0.0.0.0/0" in warnings

    command = re.search("is terminated. To launch a new one: pulumi (.*)", warnings)[1]
    cluster.stack.run(*shlex.split(command), "--yes", "--skip-preview")
    assert cluster.head != cluster.outputs["head_instance_id"]
