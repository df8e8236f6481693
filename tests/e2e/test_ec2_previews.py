"""What edits to an EC2 cluster show in a preview."""

import pytest
import yaml

from tests.support import changed, config

pytestmark = [pytest.mark.slow, pytest.mark.sandbox(kubernetes=False)]

TRAIN = "ec2.clusters.train"
SETTINGS = {
    "ray_version": "2.61.0",
    "network": {"zones": 1, "nat": "none", "flow_logs": True},
    "ec2": {
        "clusters": {
            "train": {
                "iam": {"policy_arns": ["arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"]},
                "workers": {
                    "arm": {"instance_type": "m7g.large"},
                    "gpu": {"instance_type": "p4d.24xlarge", "max": 2, "efa": True},
                },
            }
        }
    },
}


@pytest.fixture(scope="module")
def stack(sandbox):
    deployed = sandbox.stack("previews", config(SETTINGS))
    deployed.up()
    return deployed


def ops_on_the_head(stack, changes):
    stack.configure(config(changed(SETTINGS, changes)))
    return {step["op"] for step in stack.changes() if "Instance::" in step["urn"]}


def test_images_and_resources_follow_the_instance_type(sandbox, stack):
    name = stack.outputs()["ec2"]["clusters"]["train"]["cluster_name"]
    live = yaml.safe_load(sandbox.aws("s3").get_object(Bucket=name, Key="cluster.yaml")["Body"])

    def image(node_type):
        ami = live["available_node_types"][node_type]["node_config"]["ImageId"]
        return sandbox.aws("ec2").describe_images(ImageIds=[ami])["Images"][0]["Name"]

    assert "noble-24.04-amd64" in image("head")
    assert "noble-24.04-arm64" in image("arm")
    assert image("gpu").startswith("Deep Learning Base OSS Nvidia")
    assert live["available_node_types"]["gpu"]["resources"]["GPU"] == 8


def test_live_edits_replace_nothing(stack):
    edits = {
        f"{TRAIN}.workers.arm.max": 9,
        f"{TRAIN}.workers.new": {"instance_type": "g5g.xlarge", "spot": True},
        "allow.dashboard": ["10.8.0.0/16"],
        "probes.period_seconds": 3,
    }
    assert ops_on_the_head(stack, edits) == set()
    assert ops_on_the_head(stack, {"tags.team": "ml"}) == {"update"}


def test_boot_settings_replace_the_head(stack):
    assert "replace" in ops_on_the_head(stack, {"ports.agent": 7000})


def test_a_zone_that_lacks_a_type_stays_and_is_refused_as_is_a_small_disk(sandbox, stack):
    offers = sandbox.aws("ec2").describe_instance_type_offerings(LocationType="availability-zone")
    pairs = {
        (offer["InstanceType"], offer["Location"]) for offer in offers["InstanceTypeOfferings"]
    }
    elsewhere = min(t for t, zone in pairs if zone[-1] == "c" and (t, "eu-west-1a") not in pairs)
    edits = {f"{TRAIN}.workers.new": {"instance_type": elsewhere, "disk_gib": 14}}
    stack.configure(config(changed(SETTINGS, edits)))
    result = stack.run("preview", check=False)
    output = result.stdout + result.stderr
    assert result.returncode
    assert "zones: [eu-west-1a, eu-west-1" in output
    assert "new.disk_gib: 14 GiB cannot hold the 15 GiB" in output
    assert "Traceback" not in output


def test_what_shows_only_during_a_preview_is_refused_with_no_traceback(sandbox, stack):
    stack.configure(config(changed(SETTINGS, {f"{TRAIN}.head.instance_type": "m6i.huge"})))
    program = """
import pulumi, pulumi_ray
pulumi_ray.Ec2RayCluster("c", ray_version="2.61.0", env={"KEY": pulumi.Output.secret("hunter2")})
"""
    secret = sandbox.stack("secret", {"aws:region": "eu-west-1"}, program)
    for refused, words in (
        (stack, "no instance type m6i.huge"),
        (secret, "env.KEY: The value is a secret"),
    ):
        result = refused.run("preview", "--diff", check=False)
        output = result.stdout + result.stderr
        assert result.returncode
        assert words in output
        assert "hunter2" not in output
        assert "Traceback" not in output


@pytest.mark.step
def test_another_newest_ami_changes_nothing_until_it_is_pinned(sandbox, stack):
    ec2, pattern = sandbox.aws("ec2"), "*noble-24.04-amd64*"
    images = ec2.describe_images(Filters=[{"Name": "name", "Values": [pattern]}])["Images"]
    *_, other, newest = (
        image["ImageId"] for image in sorted(images, key=lambda i: i["CreationDate"])
    )
    ec2.deregister_image(ImageId=newest)  # nobody but Canonical can publish one
    stack.configure(config(SETTINGS))
    assert stack.changes() == []
    assert "replace" in ops_on_the_head(stack, {f"{TRAIN}.head.image": other})
