"""How a worker group is launched: overrides of its lists, its EFAs and its GPUs."""

import pytest
from moto.utilities.utils import load_resource

from pulumi_ray.aws.machine import Machine
from pulumi_ray.ec2.cluster.deployed import Deployed
from pulumi_ray.ec2.cluster.node_types import node_type
from tests.importer.test_rendered_files import assert_passes_check
from tests.support import DATA, changed, documents, example, render, settings_of, spec_of

SETTINGS = settings_of(DATA / "inputs/stack-second-disk.yaml")
GROUP = "ec2.clusters.a.workers.w"
DISKS, TAGS = (f"{GROUP}.node_config.{key}" for key in ("BlockDeviceMappings", "TagSpecifications"))
BLOCK = {f"{GROUP}.node_config.InstanceMarketOptions.MarketType": "capacity-block"}


def node_types(changes=(), machines=()):
    files = documents(changed(SETTINGS, dict(changes)), Deployed(dict(machines)))
    return files["ec2/a/cluster.yaml"]["available_node_types"]


def tagging(kind, **tags):
    return {"ResourceType": kind, "Tags": [{"Key": k, "Value": v} for k, v in tags.items()]}


def test_a_data_disk_and_a_tag_join_the_generated_ones():
    launch = node_types()["w"]["node_config"]
    root, data = launch["BlockDeviceMappings"]
    assert (root["Ebs"]["VolumeSize"], root["Ebs"]["Encrypted"]) == (300, True)
    assert data == {"DeviceName": "/dev/sdf", "Ebs": {"VolumeSize": 500}}
    assert launch["TagSpecifications"] == [
        tagging("instance", team="ml", x="y"),
        tagging("volume", team="ml"),
    ]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {DISKS: [{"DeviceName": "/dev/sda1", "Ebs": {"Encrypted": None, "Iops": 4000}}]},
        {DISKS: []},
        {"ec2.clusters.a.tags": None},
        {TAGS: [tagging("instance", a="1", team="own"), tagging("volume", a="1")]},
        {f"{GROUP}.efa": True, f"{GROUP}.instance_type": "p6-b300.48xlarge", **BLOCK},
    ],
    ids=["added", "taken out", "emptied", "no cluster tags", "tags", "EFA"],
)
def test_the_merged_lists_pass_check(changes):
    assert_passes_check(render(changed(SETTINGS, changes)))


def test_each_interface_is_of_a_kind_that_its_card_takes():
    catalogue = load_resource("ec2/resources/instance_types.json")
    networks = {name: each["NetworkInfo"] for name, each in catalogue.items()}
    counts = {
        name: each["EfaInfo"]["MaximumEfaInterfaces"]
        for name, each in networks.items()
        if each["EfaSupported"] and each["MaximumNetworkCards"] > 2
    }
    assert "p6-b300.48xlarge" in counts
    groups = {name: {"instance_type": name, "efa": True} for name in counts}
    machines = {name: Machine("x86_64", 1, 1, efa_interfaces=n) for name, n in counts.items()}
    rendered = node_types({"ec2.clusters.a.workers": groups}, machines)
    for name, count in counts.items():
        interfaces = rendered[name]["node_config"]["NetworkInterfaces"]
        kinds = {each["NetworkCardIndex"]: each["InterfaceType"] for each in interfaces}
        cards = networks[name]["NetworkCards"]
        assert all(kind in cards[card]["InterfaceTypes"] for card, kind in kinds.items()), name
        assert sum(kind.startswith("efa") for kind in kinds.values()) == count


def test_efa_in_a_capacity_block_has_no_placement_group():
    assert "Placement" in node_types({f"{GROUP}.efa": True})["w"]["node_config"]
    assert "Placement" not in node_types({f"{GROUP}.efa": True, **BLOCK})["w"]["node_config"]


@pytest.mark.parametrize(("image", "gpus"), [(None, None), ("ami-01", 1)])
def test_a_slice_of_a_gpu_is_offered_by_workers_with_their_own_image(image, gpus):
    sliced = {"g6f.large": Machine("x86_64", 2, 8192, 0, "L4")}
    changes = {f"{node}.instance_type": "g6f.large" for node in (GROUP, "ec2.clusters.a.head")}
    rendered = node_types(changes | {"ec2.clusters.a.image": image}, sliced)
    assert rendered["w"]["resources"].get("GPU") == gpus
    assert "GPU" not in rendered["head"]["resources"]


def test_a_group_of_several_gpu_models_promises_none_of_them():
    machines = {
        "g6e.2xlarge": Machine("x86_64", 8, 65536, 1, "L40S"),
        "g6e.4xlarge": Machine("x86_64", 16, 131072, 1, "L40S"),
        "g5.2xlarge": Machine("x86_64", 8, 32768, 1, "A10G"),
    }

    def offered(other):
        group = {"instance_type": "g6e.2xlarge", "fallback": {"instance_types": [other]}}
        spec = spec_of(example({"ec2.clusters.train.workers.gpu": group})).ec2.clusters["train"]
        return set(node_type("gpu", spec.workers["gpu"], spec, Deployed(machines))["resources"])

    assert offered("g6e.4xlarge") == {"CPU", "GPU", "memory", "accelerator_type:L40S"}
    assert offered("g5.2xlarge") == {"CPU", "GPU", "memory"}


def test_workers_offer_their_model_by_rays_name_for_it_too():
    machine = Machine("x86_64", 8, 65536, 1, "RTX PRO Server 6000")
    types = node_types({f"{GROUP}.instance_type": "g7e.2xlarge"}, {"g7e.2xlarge": machine})
    assert types["w"]["resources"]["accelerator_type:RTX-PRO-6000"] == 1
