"""Pulumi's resource options and `tags` reach every child, as the state shows."""

import pytest
import yaml

from tests.support import config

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
    *("Route", "RouteTableAssociation"),
}


def name(resource):
    return resource["urn"].split("::", 3)[3]


def kind(resource):
    return resource["type"].rpartition(":")[2]


def place(resource):
    return name(resource)[:2]


@pytest.fixture(scope="module")
def state(sandbox):
    sandbox.kubernetes.install_schemaless_crd("monitoring.coreos.com/v1", "PodMonitor")
    # Whatever fell back on a default provider would now fail, a look-up too.
    stack = sandbox.stack("options", {"pulumi:disable-default-providers": ["*"]}, PROGRAM)
    stack.preview()
    stack.up()
    return {each["urn"]: each for each in stack.state()}


@pytest.fixture(scope="module")
def children(state):
    found = [each for each in state.values() if "ray:index:" in each["urn"]]
    assert {"Instance", "FlowLog", "CustomResourceDefinition", "Queue"} <= set(map(kind, found))
    return found


def of(package, resources):
    return [each for each in resources if each.get("custom") and each["type"].startswith(package)]


def test_every_child_has_the_provider_that_was_given(state, children):
    def provider(resource):
        return name(state[resource["provider"].rpartition("::")[0]])

    for each in of("aws:", children):
        assert provider(each) == place(each), each["urn"]
    for each in of("kubernetes:", children):
        assert provider(each) == ("us" if place(each) == "us" else "cluster"), each["urn"]


@pytest.mark.parametrize(("owner", "heads"), [("eu", 1), ("us", 2)])
def test_each_region_has_its_own_heads(sandbox, children, owner, heads):
    found = sandbox.aws("ec2", REGIONS[owner]).describe_instances()["Reservations"]
    instances = [instance for each in found for instance in each["Instances"]]
    assert len(instances) == heads
    for instance in instances:
        assert instance["Placement"]["AvailabilityZone"].startswith(REGIONS[owner])
        assert {"Key": "owner", "Value": owner} in instance["Tags"]


@pytest.mark.parametrize("owner", REGIONS)
def test_each_cluster_launches_tagged_workers_in_its_own_region(sandbox, children, owner):
    (bucket,) = (each for each in children if (kind(each), name(each)) == ("Bucket", f"{owner}-a"))
    live = sandbox.aws("s3", REGIONS[owner]).get_object(Bucket=bucket["id"], Key="cluster.yaml")
    cluster = yaml.safe_load(live["Body"])
    assert cluster["provider"]["region"] == REGIONS[owner]
    launched = cluster["available_node_types"]["gpu"]["node_config"]["TagSpecifications"]
    tag = {"Key": "owner", "Value": owner}
    assert {each["ResourceType"] for each in launched if tag in each["Tags"]} >= {
        "instance",
        "volume",
    }


def test_no_two_children_are_the_same_thing(children):
    made = [each for each in children if each.get("custom") and kind(each) != "Invocation"]
    identities = [(each["type"], each["id"]) for each in made]
    assert len(set(identities)) == len(identities)


def test_tags_reach_all_that_can_have_them(children):
    for each in of("aws:", children):
        if kind(each) not in UNTAGGED:
            assert each["outputs"]["tags"]["owner"] == place(each), each["urn"]
    labelled = {
        (place(each), kind(each))
        for each in of("kubernetes:", children)
        if each["outputs"]["metadata"].get("labels", {}).get("owner") == place(each)
    }
    kinds = (
        "RayCluster",
        "RayJob",
        "RayService",
        "NetworkPolicy",
        "PodMonitor",
        "NamespacePatch",
    )
    assert labelled >= {(owner, each) for owner in REGIONS for each in kinds}
    assert ("eu", "Queue") in labelled


def test_protect_reaches_all_but_what_an_edit_must_replace(children):
    unprotected = {name(each) for each in children if not each.get("protect")}
    assert unprotected == {"eu-a-ready", "us-a-ready", "us-alone-ready", "eu-volcano-certificate"}


def test_depends_on_reaches_every_child(sandbox, state, children):
    (gate,) = (urn for urn in state if urn.endswith("::gate"))
    for each in children:
        # The provider plugin registers a chart's objects, and only once the chart's turn has come.
        ours = state[each["parent"]] if "Chart$" in each["urn"] else each
        assert gate in ours.get("dependencies", []), each["urn"]
    assert sandbox.journal()[0]["urn"] == gate


WATCHING_IMPORTS = """
import atexit, pathlib, sys, pulumi_ray

pulumi_ray.RayEnvironment.from_config()
atexit.register(lambda: pathlib.Path("modules").write_text(" ".join(sys.modules)))
"""


def previewed(sandbox, **sections):
    """The URNs of a first preview, and the SDKs that it imported."""
    settings = config({"ray_version": "2.61.0", **sections})
    stack = sandbox.stack("imports", settings, WATCHING_IMPORTS)
    urns = {step["urn"] for step in stack.changes()}
    modules = (stack.path / "stacks" / "modules").read_text().split()
    return urns, {"pulumi_aws", "pulumi_kubernetes"} & set(modules)


@pytest.fixture(scope="module")
def only_ec2(sandbox):
    efa = {"instance_type": "p4d.24xlarge", "efa": True}
    clusters = {"a": {"workers": {"b-c": efa}}, "a-b": {"workers": {"c": efa}}}
    return previewed(sandbox, network={"zones": 1}, ec2={"clusters": clusters})


def test_clusters_and_groups_whose_names_run_together_do_not_clash(only_ec2):
    assert len([urn for urn in only_ec2[0] if "PlacementGroup::" in urn]) == 2


def test_an_ec2_stack_never_imports_pulumi_kubernetes(only_ec2):
    assert only_ec2[1] == {"pulumi_aws"}


def test_a_kubernetes_stack_never_imports_pulumi_aws(sandbox):
    assert previewed(sandbox, kubernetes={"clusters": {"a": {}}})[1] == {"pulumi_kubernetes"}
