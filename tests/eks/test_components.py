"""What EksCluster declares."""

import json

import pulumi
import pulumi_aws as aws
import pytest

import pulumi_ray
from tests.eks.support import (
    EKS,
    NEW,
    OWN_VPC,
    ZONES,
    environment,
    on_existing,
)
from tests.mock_eks import IAM, Eks
from tests.mocks import Catalogue, declare, unknown


def admins(declared):
    entries = (resource.inputs for resource in declared.all("AccessEntry"))
    return sorted(entry["principalArn"] for entry in entries if entry["type"] == "STANDARD")


def test_private_ranges_reach_the_private_endpoint_and_leave_the_public_one_off():
    declared = environment({f"{EKS}.api_access": ["10.8.0.0/16", "10.0.0.0/16"]})
    vpc = declared.one("Cluster").inputs["vpcConfig"]
    assert (vpc["endpointPrivateAccess"], vpc["endpointPublicAccess"]) == (True, False)
    rules = [resource.inputs for resource in declared.all("SecurityGroupIngressRule")]
    assert sorted((rule["cidrIpv4"], rule["toPort"]) for rule in rules) == [
        ("10.0.0.0/16", 443),
        ("10.8.0.0/16", 443),
    ]


def test_in_an_existing_vpc_the_control_plane_takes_two_subnets_and_the_nodes_all():
    declared = environment(OWN_VPC, catalogue=Catalogue(subnet_zones=ZONES))
    assert not declared.all("Vpc")
    assert declared.one("Cluster").inputs["vpcConfig"]["subnetIds"] == ["subnet-0a", "subnet-0b"]
    terms = declared.one("NodeClass").inputs["spec"]["subnetSelectorTerms"]
    assert [term["id"] for term in terms] == OWN_VPC["network.existing.subnet_ids"]
    assert declared.one("SecurityGroupIngressRule").inputs["cidrIpv4"] == "172.31.0.0/16"


def test_a_new_vpc_takes_a_zone_that_has_the_gpus():
    declared = environment(catalogue=Catalogue(offered={"g5.4xlarge": "c"}))
    assert "eu-west-1c" in {
        resource.inputs["availabilityZone"] for resource in declared.all("Subnet")
    }


def test_a_deployer_who_is_an_admin_too_has_one_entry():
    assert admins(environment(eks=Eks(caller=f"{IAM}:role/platform"))) == [f"{IAM}:role/platform"]


def test_the_creator_stays_an_admin_and_anyone_else_is_warned():
    kept = {"ray-deployer": {"principalArn": f"{IAM}:role/creator"}}
    declared = environment(catalogue=Catalogue(kept=kept))
    assert declared.one("AccessEntry", "ray-deployer").options["ignoreChanges"] == ["principalArn"]
    (warning,) = declared.warnings
    assert f"You are {IAM}:role/deploy, who neither created" in warning


@pytest.mark.parametrize(
    ("config", "flags", "warned"),
    [
        ({}, [], None),
        ({"aws:profile": "ml"}, ["--profile", "ml"], None),
        ({"aws:assumeRoles": [{"roleArn": "R"}]}, ["--role-arn", "R"], None),
        ({"aws:assumeRoles": [{"roleArn": "Q"}, {"roleArn": "R"}]}, ["--role-arn", "R"], "chain"),
        ({"aws:accessKey": "AKIA0"}, [], "access keys"),
    ],
)
def test_the_kubeconfig_logs_in_as_the_provider_does(config, flags, warned, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "only-on-this-machine")
    declared = environment(config=config)
    outputs = declared.returned["kubernetes"]["eks"]
    (user,) = json.loads(outputs["kubeconfig"])["users"]
    assert user["user"].keys() == {"exec"}
    assert user["user"]["exec"]["args"][6:] == ["--region", "eu-west-1", *flags]
    asking = ["--assume-role-arn", "R"] * ("R" in flags)
    assert outputs["kubeconfig_command"].split()[7:] == ["--region", "eu-west-1", *flags, *asking]
    assert [warned in warning for warning in declared.warnings] == [True] * bool(warned)


def test_naming_an_existing_cluster_adds_the_role_and_touches_no_other_workload():
    def declared(settings):
        return declare(lambda: pulumi_ray.RayEnvironment("ray", **settings).urn)

    named = declared(on_existing(context="mine"))
    association = named.one("PodIdentityAssociation").inputs
    assert (association["clusterName"], association["serviceAccount"]) == ("prod", "etl-iam")
    assert not {"Vpc", "Cluster", "NodePool"} & {resource.kind for resource in named.resources}
    before = declared(on_existing(context="mine", eks=None, jobs={})).one("RayCluster")
    after = named.one("RayCluster")
    assert (after.inputs, after.options["provider"]) == (before.inputs, before.options["provider"])


def test_the_root_queue_has_gpus_and_whatever_a_queue_names():
    def program():
        volcano = pulumi_ray.Volcano("v", policy="capacity", node_autoscaler=True)
        pulumi_ray.VolcanoQueue("q", volcano=volcano, capability={"other": {"a.io/fpga": 2}})

    lifted = {
        resource.name: resource.inputs["spec"]["capability"]
        for resource in declare(program).all("QueuePatch")
    }
    assert {"cpu", "memory", "nvidia.com/gpu"} < lifted["v-root"].keys()
    assert list(lifted["q-root"]) == ["a.io/fpga"]


def test_components_follow_the_cluster_to_its_account_and_its_api():
    def program():
        account = pulumi.ResourceOptions(provider=aws.Provider("ml", region="eu-north-1"))
        eks = pulumi_ray.EksCluster("ml", opts=account, **NEW)
        operator = pulumi_ray.KubeRayOperator("kuberay", eks=eks, volcano={"enabled": False})
        pulumi_ray.RayCluster("a", ray_version="2.61.0", operator=operator, iam={})

    declared = declare(program)
    assert {
        resource.provider for resource in declared.resources if resource.type[:4] == "aws:"
    } == {"ml"}
    cluster = declared.one("RayCluster")
    assert "EksCluster$pulumi:providers:kubernetes" in cluster.options["provider"]
    assert declared.one("NodePool", "ml-heads").urn in cluster.options["dependencies"]
    assert "affinity" in cluster.inputs["spec"]["headGroupSpec"]["template"]["spec"]
    assert all("limits" not in resource.inputs["spec"] for resource in declared.all("NodePool"))


def test_a_preview_shows_the_admins_beside_one_that_it_does_not_know():
    def program():
        pulumi_ray.EksCluster("ml", admins=[f"{IAM}:role/platform", unknown()], **NEW)

    names = {entry.name for entry in declare(program, preview=True).all("AccessEntry")}
    assert names == {"ml-deployer", "ml-nodes", "ml-123456789012:role/platform", "ml-output-0"}


def test_a_preview_shows_who_reaches_the_api_in_a_vpc_that_it_does_not_know():
    def program():
        network = {"existing": {"subnet_ids": unknown()}}
        pulumi_ray.EksCluster("ml", network=network, version="1.34", api_access=["10.8.0.0/16"])

    rules = declare(program, preview=True).all("SecurityGroupIngressRule")
    assert {rule.name for rule in rules} == {"ml-api-vpc", "ml-api-10.8.0.0/16"}


def test_a_preview_shows_the_role_of_a_service_account_that_it_does_not_know():
    def program():
        eks = pulumi_ray.EksCluster("ml", existing="prod")
        pulumi_ray.RayCluster("a", ray_version="2.61.0", eks=eks, iam={}, service_account=unknown())

    assert declare(program, preview=True).all("PodIdentityAssociation")
