"""What the AWS components declare."""

import pulumi
import pytest
import yaml

import pulumi_ray
from pulumi_ray.runtime.reporting import RefusedError
from tests.mocks import declare
from tests.support import changed, config, written_files

TRAIN = "ec2.clusters.train"
POLICY = "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"
EFA = {"instance_type": "p4d.24xlarge", "efa": True}
SETTINGS = {
    "ray_version": "2.61.0",
    "allow": {"dashboard": ["10.8.0.0/16"]},
    "network": {"zones": 2, "nat": "per_zone"},
    "ec2": {
        "clusters": {
            "train": {
                "iam": {"policy_arns": [POLICY]},
                "workers": {"arm": {"instance_type": "m7g.large"}, "gpu": EFA},
            }
        }
    },
}


def environment(changes=(), settings=SETTINGS):
    def program():
        return pulumi_ray.RayEnvironment.from_config().outputs

    return declare(program, config(changed(settings, dict(changes))))


@pytest.fixture(scope="module")
def declared():
    return environment()


def needs(declared, resource):
    """The kinds of all that must exist before a resource."""
    by_urn = {each.urn: each for each in declared.resources}
    found, todo = set(), [resource.urn]
    while todo:
        new = set(by_urn[todo.pop()].options.get("dependencies", [])) - found
        found, todo = found | new, [*todo, *new]
    return {by_urn[urn].kind for urn in found}


def test_each_zone_has_its_subnets_and_its_way_out(declared):
    zones = {each.name: each.inputs["availabilityZone"][-1] for each in declared.all("Subnet")}
    assert zones == {f"ray-{k}-{i}": z for k in ("public", "private") for i, z in enumerate("ab")}
    gateways = [each.inputs.get("natGatewayId") for each in declared.all("Route")]
    assert len(set(filter(None, gateways))) == 2


def test_the_head_gets_the_live_yaml_in_its_user_data(declared):
    live = declared.one("BucketObjectv2", "ray-train-cluster-yaml").inputs["content"]
    head = declared.one("Instance").inputs
    assert written_files(head["userData"])["/etc/ray/cluster.yaml"] == live
    subnets = declared.returned["network"]["private_subnet_ids"]
    workers = yaml.safe_load(live)["available_node_types"]
    assert workers["arm"]["node_config"]["SubnetIds"] == subnets
    assert workers["gpu"]["resources"]["GPU"] == 8


def test_each_kind_of_machine_has_its_image_pinned_once(declared):
    pins = declared.all("Parameter")
    assert {each.name for each in pins} == {
        f"ray-train-image-{variant}" for variant in ("x86_64", "arm64", "x86_64-gpu")
    }
    assert all(each.options["ignoreChanges"] == ["insecureValue"] for each in pins)


def test_only_its_boot_settings_replace_the_head_and_the_old_one_goes_first(declared):
    options = declared.one("Instance").options
    assert options["replaceOnChanges"] == ['tags["pulumi-ray-boot-settings"]']
    assert (options["ignoreChanges"], options["deleteBeforeReplace"]) == (["userData"], True)


def test_the_head_waits_for_all_that_its_boot_needs(declared):
    assert needs(declared, declared.one("Instance")) >= {
        *("Route", "SecurityGroupIngressRule", "RolePolicy", "BucketObjectv2", "Invocation"),
        "PlacementGroup",
    }


def test_only_what_allow_names_is_open_to_the_outside(declared):
    rules = [each.inputs for each in declared.all("SecurityGroupIngressRule")]
    outside = [(each["cidrIpv4"], each["fromPort"]) for each in rules if "cidrIpv4" in each]
    assert outside == [("10.8.0.0/16", 8265)]


def test_policies_reach_the_head_and_the_workers(declared):
    attached = {
        (e.inputs["role"], e.inputs["policyArn"]) for e in declared.all("RolePolicyAttachment")
    }
    assert attached == {("ray-train-head", POLICY), ("ray-train-workers", POLICY)}


def test_clusters_and_groups_whose_names_run_together_do_not_clash():
    clusters = {"a": {"workers": {"b-c": EFA}}, "a-b": {"workers": {"c": EFA}}}
    declared = environment(settings={"ray_version": "2.61.0", "ec2": {"clusters": clusters}})
    assert len(declared.all("PlacementGroup")) == 2


def test_what_only_aws_knows_is_refused_for_all_clusters_at_once():
    mistakes = {f"{TRAIN}.workers.arm.efa": True, "ec2.clusters.b.head.instance_type": "m6i.huge"}
    with pytest.raises(RefusedError) as refusal:
        environment(mistakes)
    assert "train.workers.arm.efa: m7g.large has no Elastic Fabric Adapter" in str(refusal.value)
    assert "b.head.instance_type: This region has no instance type" in str(refusal.value)


def test_clusters_share_a_network_that_they_are_given():
    def program():
        network = pulumi_ray.RayNetwork("shared", zones=1)
        for name in "ab":
            pulumi_ray.Ec2RayCluster(name, ray_version="2.61.0", network=network)
        return network.private_subnet_ids

    declared = declare(program)
    assert len(declared.all("Vpc")) == 1
    assert [
        each.inputs["subnetId"] for each in declared.all("NetworkInterface")
    ] == declared.returned * 2


def test_security_groups_alone_refuse_ports_that_collide():
    with pytest.raises(RefusedError, match="gcs: 16400 lies inside the worker port range"):
        declare(lambda: pulumi_ray.RaySecurityGroups("a", vpc_id="vpc-01", ports={"gcs": 16400}))


def test_a_transformation_may_read_every_input():
    def read(args):
        pulumi.Output.from_input(args.props if isinstance(args.props, dict) else vars(args.props))

    def program():
        opts = pulumi.ResourceOptions(transformations=[read])
        return pulumi_ray.Ec2RayCluster("a", ray_version="2.61.0", opts=opts).cluster_name

    assert declare(program).returned == "a"


def test_both_roles_get_the_data_before_the_head_is_launched():
    def program():
        iam = {"s3_read": ["s3://data/train"]}
        return pulumi_ray.Ec2RayCluster("c", ray_version="2.61.0", iam=iam).urn

    declared = declare(program)
    head, workers = (declared.one("RolePolicy", f"c-{role}-s3") for role in ("head", "workers"))
    assert head.inputs["policy"] == workers.inputs["policy"]
    assert '"arn:aws:s3:::data/train/*"' in head.inputs["policy"]
    assert head.urn in declared.one("Instance").options["dependencies"]
