"""Pulumi's resource options and `tags` reach every child."""

import subprocess
import sys

import pytest
import yaml

from pulumi_ray.core.data import dig
from tests.mocks import declare
from tests.support import ROOT

REGIONS = {"eu": "eu-west-1", "us": "us-east-2"}
# Two environments with the same keys, on one account and one Kubernetes cluster, and two components
# by themselves. Each is handed its providers in another way.
PROGRAM = """
import pulumi, pulumi_aws as aws, pulumi_kubernetes as k8s
from pulumi import ResourceOptions
from pulumi_ray import *

eu = aws.Provider("eu", region="eu-west-1")
us = aws.Provider("us", region="us-east-2")
cluster = k8s.Provider("cluster", context="sandbox")
gate = aws.ssm.Parameter("gate", type="String", value="open", opts=ResourceOptions(provider=eu))

def options(**more):
    return ResourceOptions(protect=True, depends_on=[gate], **more)

def environment(name, opts, network, **kubernetes):
    workers = {"gpu": {"instance_type": "p4d.24xlarge", "efa": True}}
    serve_config = {"applications": [{"import_path": "main:app"}]}
    return RayEnvironment(
        name,
        ray_version="2.61.0",
        tags={"owner": name},
        network={"zones": 1, **network},
        ec2={"clusters": {"a": {"workers": workers}}},
        kubernetes={
            "namespace": name,
            "clusters": {"notebooks": {"pod_monitor": {}}},
            "jobs": {"nightly": {"entrypoint": "true"}},
            "services": {"ranker": {"serve_config": serve_config, "expose": "internal"}},
            **kubernetes,
        },
        opts=opts,
    )

first = environment(
    "eu", options(providers=[eu, cluster]), {"flow_logs": True}, queues={"research": {}}
)
shared = {"operator": {"existing": True}, "volcano": {"existing": True}}
opts = ResourceOptions.merge(options(provider=us), ResourceOptions(depends_on=[first.operator]))
second = environment("us", opts, {"nat": "none"}, context="sandbox", **shared)

parent = pulumi.ComponentResource("test:index:Parent", "alone", {}, ResourceOptions(providers=[us]))
subnets = second.network.private_subnet_ids
Ec2RayCluster(
    "us-alone",
    ray_version="2.61.0",
    tags={"owner": "us"},
    network={"existing": {"subnet_ids": subnets}},
    image="ami-00000000000000002",
    opts=options(parent=parent),
)
VolcanoQueue("alone", volcano=first.volcano, opts=options(providers={"kubernetes": cluster}))
"""
# Those that AWS cannot tag, and objects, of which the bucket has the tags.
UNTAGGED = {
    *("BucketObjectv2", "BucketPublicAccessBlock", "Invocation", "RolePolicy"),
    *("BucketPolicy", "EventTarget", "Permission", "Route", "RouteTableAssociation"),
}


def place(resource):
    return resource.name[:2]


@pytest.fixture(scope="module")
def declared():
    return declare(PROGRAM)


@pytest.fixture(scope="module")
def children(declared):
    marks = ("Owned", "Safeguarded")  # which exist only in the state
    ours = [
        resource
        for resource in declared.resources
        if "ray:index:" in resource.urn and resource.kind not in marks
    ]
    assert {"Instance", "FlowLog", "Chart", "Queue"} <= {resource.kind for resource in ours}
    return ours


def of(package, resources):
    return [resource for resource in resources if resource.type.startswith(package)]


def test_every_child_has_the_provider_that_was_given(children):
    for resource in of("aws:", children):
        assert resource.provider == place(resource), resource.urn
    for resource in of("kubernetes:", children):
        assert resource.provider == ("us" if place(resource) == "us" else "cluster"), resource.urn


def test_no_look_up_falls_back_on_the_default_provider(declared):
    assert {function for function, _ in declared.lookups} >= {"getAmi", "getSubnet"}
    of_the_engine = {"readStackResourceOutputs"}
    assert {function for function, provider in declared.lookups if not provider} <= of_the_engine


@pytest.mark.parametrize("owner", REGIONS)
def test_each_cluster_launches_tagged_workers_in_its_own_region(declared, owner):
    live = declared.one("BucketObjectv2", f"{owner}-a-cluster-yaml")
    cluster = yaml.safe_load(live.inputs["content"])
    assert cluster["provider"]["region"] == REGIONS[owner]
    launched = cluster["available_node_types"]["gpu"]["node_config"]["TagSpecifications"]
    tag = {"Key": "owner", "Value": owner}
    tagged = {
        specification["ResourceType"] for specification in launched if tag in specification["Tags"]
    }
    assert tagged == {"instance", "volume"}
    subnet = declared.one("Subnet", f"{owner}-private-0")
    assert subnet.inputs["availabilityZone"] == f"{REGIONS[owner]}a"


def test_no_two_children_are_the_same_object(children):
    objects = [resource for resource in of("kubernetes:", children) if resource.kind != "Chart"]
    identities = [
        (
            resource.type,
            resource.inputs["metadata"].get("namespace"),
            resource.inputs["metadata"]["name"],
        )
        for resource in objects
    ]
    assert len(set(identities)) == len(identities)


def test_tags_reach_all_that_can_have_them(children):
    for resource in of("aws:", children):
        if resource.kind not in UNTAGGED:
            assert resource.inputs["tags"]["owner"] == place(resource), resource.urn
    labelled = {
        (place(resource), resource.kind)
        for resource in of("kubernetes:", children)
        if dig(resource.inputs, "metadata", "labels", "owner") == place(resource)
    }
    kinds = ("RayCluster", "RayJob", "RayService", "NetworkPolicy", "PodMonitor", "NamespacePatch")
    assert labelled >= {(owner, kind) for owner in REGIONS for kind in kinds}
    assert ("eu", "Queue") in labelled


def test_protect_reaches_all_but_what_an_edit_must_replace(children):
    unprotected = {resource.name for resource in children if not resource.options.get("protect")}
    waits = {"eu-a-ready", "us-a-ready", "us-alone-ready", "eu-a-subnet.0", "us-a-subnet.0"}
    waits |= {"eu-a-edit", "us-a-edit", "us-alone-edit"}
    assert unprotected == {*waits, "eu-volcano-certificate"}


def test_depends_on_reaches_every_child(declared, children):
    gate = declared.one("Parameter", "gate").urn
    for child in children:  # a keeper is only in the state
        assert child.kind == "Keeper" or gate in child.options.get("dependencies", []), child.urn


WATCHING_IMPORTS = """
import sys, pulumi_ray
from tests.mocks import declare

declare(lambda: pulumi_ray.RayEnvironment("ray", ray_version="2.61.0", **{sections}).urn)
print(*{{"pulumi_aws", "pulumi_kubernetes"}} & sys.modules.keys())
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sections", "sdk"),
    [({"network": {"zones": 1}}, "pulumi_aws"), ({"kubernetes": {}}, "pulumi_kubernetes")],
    ids=["aws", "kubernetes"],
)
def test_a_stack_imports_only_the_sdk_that_it_uses(sections, sdk):
    command = [sys.executable, "-c", WATCHING_IMPORTS.format(sections=sections)]
    assert subprocess.check_output(command, cwd=ROOT, text=True).split() == [sdk]
