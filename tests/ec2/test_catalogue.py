"""Clusters against what AWS offers: zones, instance types and images."""

import re

import pulumi
import pulumi_aws as aws
import pytest
import yaml

import pulumi_ray
from pulumi_ray.ec2.network.layout import next_zone
from pulumi_ray.runtime import state
from pulumi_ray.runtime.reporting import RefusedError
from tests.mocks import Catalogue, Declared, declare, unknown

HEAD, CPU, GPU = "m6i.xlarge", "c6i.large", "p4d.24xlarge"
WORKERS = {"cpu": {"instance_type": CPU}, "efa": {"instance_type": GPU, "efa": True}}
SUBNETS = {f"subnet-{zone}": zone for zone in "abc"}
EXISTING = {"existing": {"vpc_id": "vpc-01", "subnet_ids": list(SUBNETS)}}


def cluster(settings, preview=False, declared=None, **catalogue):
    """`settings` is a function if it holds Outputs."""

    def program():
        given = {"network": EXISTING, **(settings() if callable(settings) else settings)}
        return pulumi_ray.Ec2RayCluster("c", ray_version="2.61.0", **given).urn

    declared = declared or Declared()
    declared.catalogue = Catalogue(subnet_zones=SUBNETS, **catalogue)
    return declare(program, preview=preview, declared=declared)


def refusal(settings, preview=False, **catalogue):
    declared = Declared()
    with pytest.raises(RefusedError) as refused:
        cluster(settings, preview, declared, **catalogue)
    assert not declared.all("Instance")
    return str(refused.value)


def launches(declared):
    live = yaml.safe_load(declared.one("BucketObjectv2", "c-cluster-yaml").inputs["content"])
    return {name: each["node_config"] for name, each in live["available_node_types"].items()}


def zones_of(declared, group):
    return "".join(SUBNETS[each] for each in launches(declared)[group]["SubnetIds"])


def test_groups_keep_the_subnets_that_offer_their_type_and_each_question_is_asked_once():
    def settings():
        own = pulumi.Output.from_input(["subnet-c", "subnet-b", "subnet-a"])
        return {"workers": WORKERS | {"own": {"instance_type": CPU, "subnet_ids": own}}}

    declared = cluster(settings, offered={CPU: "ac", GPU: "bc"})
    assert [zones_of(declared, group) for group in ("cpu", "efa", "own")] == ["ac", "b", "ca"]
    assert launches(declared)["efa"]["NetworkInterfaces"][0]["SubnetId"] == "subnet-b"
    asked = [function for function, _ in declared.lookups]
    assert (asked.count("getInstanceTypeOfferings"), asked.count("getSubnet")) == (3, 3)


def test_nothing_that_runs_moves_when_the_offerings_change():
    running = {("efa", "b"), ("head", "a")}
    declared = cluster({"workers": WORKERS}, offered={HEAD: "c"}, running=running)
    assert zones_of(declared, "efa") == "b"
    assert declared.one("NetworkInterface").inputs["subnetId"] == "subnet-a"


def test_a_head_is_told_its_subnet_and_a_group_its_zones():
    workers = {"w": {"instance_type": CPU, "subnet_ids": ["subnet-a"]}}
    message = refusal({"workers": workers}, offered={HEAD: "bc", CPU: "c"})
    assert "Set head.subnet_ids: [subnet-b]" in message
    assert "w.instance_type: c6i.large is offered in eu-west-1c, not in eu-west-1a" in message


def test_the_first_preview_of_named_zones_gives_the_list_to_write():
    settings = {"network": {"zones": ["eu-west-1a"]}, "workers": WORKERS}
    message = refusal(settings, preview=True, offered={HEAD: "b", GPU: "c"})
    assert "zones: [eu-west-1b, eu-west-1a], which replaces" in message
    assert "zones: [eu-west-1a, eu-west-1c], which moves nothing" in message


@pytest.mark.parametrize("zones", [4, ["eu-west-1a", "eu-west-1d"]])
def test_zones_that_the_region_lacks_are_refused(zones: int | list[str]) -> None:
    message = refusal({"network": {"zones": zones}})
    assert "The region has only these zones: eu-west-1a, eu-west-1b, eu-west-1c." in message


@pytest.mark.parametrize(
    ("taken", "count", "heads", "workers", "zone"),
    [
        ("", 2, ["abc"], ["abc"], "a"),
        ("", 2, ["bc"], ["a"], "b"),
        ("a", 2, ["abc"], ["c", "abc"], "c"),
        ("c", 2, ["abc"], ["c"], "a"),
        ("", 1, ["ab"], ["c"], "a"),
    ],
)
def test_the_choice_of_a_zone(taken, count, heads, workers, zone):
    assert next_zone("cba", taken, count, heads, workers) == zone


def test_a_new_vpc_takes_zones_that_have_its_types_around_those_that_it_has():
    kept = {"c-public-0": {"availabilityZone": "eu-west-1b"}}
    declared = cluster({"network": {}, "workers": WORKERS}, offered={GPU: "c"}, kept=kept)
    private = [declared.one("Subnet", f"c-private-{n}").inputs["availabilityZone"] for n in (0, 1)]
    assert private == ["eu-west-1b", "eu-west-1c"]
    assert declared.one("Subnet", "c-public-0").options["ignoreChanges"] == ["availabilityZone"]


@pytest.mark.parametrize("function", ["getInstanceTypeOfferings", "getSubnet"])
def test_a_look_up_that_is_denied_costs_one_warning(function):
    declared = cluster({"workers": WORKERS}, offered={CPU: "c"}, denied=(function,))
    (warning,) = declared.warnings
    assert f"allow ec2:Describe{function[3:]}" in warning
    assert zones_of(declared, "cpu") == "abc"


def test_disks_and_architectures_must_fit_the_image():
    small = {"BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 50}}]}
    workers = {
        "arm": {"instance_type": "m7g.large", "image": "ami-02"},
        "raw": {"instance_type": CPU, "image": "ami-01", "node_config": small},
        "exact": {"instance_type": CPU, "disk_gib": 75},
    }
    settings = {"head": {"disk_gib": 74}, "workers": workers}
    message = refusal(settings, snapshot_gib=75, root_devices={"ami-01": "/dev/xvda"})
    assert "with 3 errors" in message
    assert "head.disk_gib: 74 GiB cannot hold the 75 GiB" in message
    assert "arm.image: ami-02 is for x86_64, and m7g.large is arm64" in message
    assert "raw.node_config.BlockDeviceMappings: 50 GiB" in message


def test_an_override_meets_the_root_device_of_its_image():
    fast = {"BlockDeviceMappings": [{"DeviceName": "/dev/xvda", "Ebs": {"Iops": 4000}}]}
    workers = {"w": {"instance_type": CPU, "image": "ami-01", "node_config": fast}}
    declared = cluster({"workers": workers}, root_devices={"ami-01": "/dev/xvda"})
    (root,) = launches(declared)["w"]["BlockDeviceMappings"]
    assert (root["Ebs"]["Iops"], root["Ebs"]["Encrypted"]) == (4000, True)


def test_subnets_that_a_preview_does_not_know_are_not_refused():
    def settings():
        return {"workers": {"w": {"instance_type": CPU, "subnet_ids": ["subnet-a", unknown()]}}}

    assert cluster(settings, preview=True, offered={CPU: "c"}).all("Instance")


def test_ubuntu_has_another_owner_in_china_and_a_slice_of_a_gpu_is_explained():
    declared = cluster({"head": {"instance_type": "g6f.large"}}, partition="aws-cn")
    assert declared.catalogue.owners == {"837727238323"}
    (warning,) = declared.warnings
    assert "GRID driver" in warning


def falling_back(first, *others, **more):
    return {
        "workers": {"w": {"instance_type": first, "fallback": {"instance_types": others}, **more}}
    }


def test_a_group_offers_what_each_of_its_types_has():
    declared = cluster(falling_back("g5.12xlarge", GPU, "g5.xlarge"))
    live = yaml.safe_load(declared.one("BucketObjectv2", "c-cluster-yaml").inputs["content"])
    offered = live["available_node_types"]["w"]["resources"]
    assert (offered["CPU"], offered["GPU"], offered["memory"]) == (4, 1, 16 * 2**30 * 7 // 10)
    assert live["metadata"]["fallbacks"]["w"]["instance_types"] == [GPU, "g5.xlarge"]
    assert "g5.xlarge has 4 CPUs and 1 GPUs, and g5.12xlarge has 48 and 4" in str(declared.warnings)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (falling_back(CPU, "m6i.large", "m7g.large"), "instance_types[1]: m7g.large is arm64"),
        (falling_back("g5.xlarge", "c6i.xlarge"), "c6i.xlarge has no whole GPU"),
        (falling_back(CPU, "z9.large"), "instance_types[0]: This region has no instance type"),
        (falling_back(GPU, "g5.12xlarge", efa=True), "cannot go with efa"),
        (falling_back(CPU, fallback={"on_demand": True}), "is on-demand anyway"),
    ],
)
def test_a_fallback_that_cannot_stand_in_is_refused(settings, words):
    assert words in refusal(settings)


def test_a_fallback_that_the_groups_zones_lack_is_a_warning():
    declared = cluster(falling_back(CPU, "m6i.large"), offered={CPU: "ab", "m6i.large": "c"})
    (warning,) = declared.warnings
    assert "m6i.large is not offered in eu-west-1a or eu-west-1b" in warning


def test_a_reserved_efa_group_keeps_every_zone_and_gets_no_placement_group():
    reserved = WORKERS["efa"] | {"capacity_reservation": "cr-01"}
    declared = cluster({"workers": {"efa": reserved}}, offered={GPU: "bc"})
    assert (zones_of(declared, "efa"), declared.warnings) == ("bc", [])
    assert not declared.all("PlacementGroup")
    assert declared.one("SecurityGroup", "c-efa")


@pytest.mark.parametrize(
    ("changes", "place"),
    [
        ({"spot": True}, "spot"),
        ({"fallback": {"instance_types": [HEAD]}}, "fallback"),
        ({"node_config": {"InstanceMarketOptions": {"MarketType": "spot"}}}, "MarketOptions"),
        ({"node_config": {"Placement": {"GroupName": "mine"}}}, "Placement.GroupName"),
        (
            {"node_config": {"CapacityReservationSpecification": {"Anything": "open"}}},
            "ReservationSpecification",
        ),
    ],
)
def test_what_cannot_go_with_a_reservation_is_refused_before_its_id_is_known(changes, place):
    def settings():
        return {"workers": {"cpu": WORKERS["cpu"] | changes | {"capacity_reservation": unknown()}}}

    assert re.search(rf"{place}: \w+ cannot go with", refusal(settings, preview=True))


def in_network_of(region, shares_provider=False):
    def program():
        opts = pulumi.ResourceOptions(provider=aws.Provider("other", region=region))
        network = pulumi_ray.RayNetwork("n", zones=1, opts=opts)
        return pulumi_ray.Ec2RayCluster(
            "c", ray_version="2.61.0", network=network, opts=opts if shares_provider else None
        ).urn

    return declare(program, preview=True)


def test_a_network_in_another_region_is_refused_for_that_cause_alone():
    with pytest.raises(RefusedError) as refused:
        in_network_of("us-east-2")
    (problem,) = refused.value.problems
    assert (problem.path, problem.rule) == (("network",), "network-region")
    assert "is in us-east-2, but this cluster's AWS provider is for eu-west-1" in problem.message
    assert "the network's provider" in problem.fix


def test_the_networks_provider_or_another_for_its_region_is_accepted():
    assert in_network_of("us-east-2", shares_provider=True).all("Instance")
    assert in_network_of("eu-west-1").all("Instance")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "settings", "catalogue"),
    [
        ("gpu-slice", {"head": {"instance_type": "g6f.large"}}, {}),
        ("fallback-size", falling_back(CPU, "c6i.xlarge"), {}),
        ("type-not-offered", {}, {"offered": {HEAD: ""}}),
        ("lookup-failed", {}, {"denied": ("getSubnet",)}),
        ("python-wheel", {"python_version": "3.10"}, {}),
        ("container-version", {"container": {"image": "rayproject/ray:2.60.0-py312"}}, {}),
        ("installer-secret", {"secret_env": {"PIP_INDEX_URL": {"ssm": "index"}}}, {}),
        ("policy-size", {"iam": {"s3_read": [f"s3://data/run-{n:03}" for n in range(92)]}}, {}),
    ],
)
def test_a_warning_can_be_switched_off(rule, settings, catalogue):
    (warning,) = cluster(settings, **catalogue).warnings
    assert f"[{rule}]" in warning
    assert cluster(settings | {"ignore_rules": [rule]}, **catalogue).warnings == []


@pytest.mark.parametrize("ignoring", ["a", "b"])
def test_a_failed_lookup_that_one_cluster_ignores_still_warns_for_another(ignoring):
    def program():
        for name in "ab":
            rules = ["lookup-failed"] if name == ignoring else []
            pulumi_ray.Ec2RayCluster(
                name, ray_version="2.61.0", network=EXISTING, ignore_rules=rules
            )

    declared = Declared(catalogue=Catalogue(denied=("getSubnet",)))
    (warning,) = declare(program, declared=declared).warnings
    assert "[lookup-failed]" in warning
    assert not warning.startswith(ignoring)


@pytest.mark.parametrize(("ignored", "count"), [([], 1), (["state-unreadable"], 0)])
def test_a_preview_that_cannot_export_the_stack_warns_unless_told_not_to(
    ignored, count, monkeypatch
):
    monkeypatch.setattr(pulumi, "get_organization", lambda: "organization")  # self-managed

    def settings():
        state.has_resources = lambda _: None  # until `declare` undoes its own patch of it
        return {"ignore_rules": ignored}

    warnings = cluster(settings, preview=True).warnings
    assert ["[state-unreadable]" in warning for warning in warnings] == [True] * count
