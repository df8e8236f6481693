"""What `diff --cost` adds up, with made-up prices. An hour of a node's disk is $0.0128."""

from dataclasses import replace

import pytest

import pulumi_ray
from pulumi_ray.aws.machine import Machine
from tests.diff.previews import OBJECT, TRAIN, child, diff, items, live_file
from tests.mocks import REGION, declare
from tests.price_list import OFFERS, answering, offer
from tests.support import KNOWN, changed, example

WORKERS = {
    "cpu": {"instance_type": "c6i.large", "max": 4},
    "gpu": {"instance_type": "g5.xlarge", "max": 3},
}
UNLIMITED = changed(
    example({"kubernetes": None, f"{TRAIN}.workers": None}),
    {f"{TRAIN}.workers": WORKERS, f"{TRAIN}.head.instance_type": "m6i.large"},
)
SMALL, WITH_GPU = Machine("x86_64", 2, 4096), Machine("x86_64", 4, 16384, gpus=1)
DEPLOYED = replace(KNOWN, machines={"m6i.large": SMALL, "c6i.large": SMALL, "g5.xlarge": WITH_GPU})


def cost(*steps):
    out = diff(*steps, flags=["--cost"], config={"aws:region": REGION}).out
    return out.partition("#### Cost\n\n")[2].splitlines()


@pytest.mark.parametrize(
    ("limit", "fewest", "dollars", "size"),
    [
        (2, 0, "$2.14", "→ 10 CPUs and 3 → 2 GPUs"),  # both have a GPU
        (4, 0, "$3.36", "→ 16 CPUs"),  # three have
        (3, 2, "$1.55", "→ 10 CPUs and 3 → 1 GPUs"),  # the other group's `min` leaves room for one
    ],
)
def test_a_clusters_own_limit_lowers_the_most(fake_aws, limit, fewest, dollars, size):
    fake_aws.answer = answering(OFFERS)
    limits = {"cluster_config": {"max_workers": limit}, "workers.cpu.min": fewest}
    limited = changed(UNLIMITED, {f"{TRAIN}.{key}": value for key, value in limits.items()})
    files = (live_file(settings, DEPLOYED) for settings in (UNLIMITED, limited))
    edit = child("update", "Ec2RayCluster", OBJECT, *files)
    assert cost(edit)[3].startswith(f"| At most, an hour | $4.00 | {dollars} |")
    assert items(edit)[-1].endswith(f"{size}.")


def test_a_limit_that_is_not_known_yet_lowers_nothing(fake_aws):
    fake_aws.answer = answering(OFFERS)
    old = live_file(UNLIMITED, DEPLOYED)
    new = old | {"content": old["content"].replace("max_workers: 7", "max_workers: <limit>")}
    edit = child("update", "Ec2RayCluster", OBJECT, old, new)
    assert cost(edit)[3] == "| At most, an hour | $4.00 | $4.00 |  |"
    (line,) = items(edit)
    assert line.startswith("**Reloaded:**")


@pytest.mark.parametrize("status", [403, 407])
def test_a_servers_page_is_not_pasted(fake_aws, status):
    fake_aws.answer = lambda _: (status, "<!DOCTYPE html><title>Blocked by corp-proxy</title>")
    (line, *_) = cost(child("create", "Ec2RayCluster", OBJECT, new=live_file(UNLIMITED, DEPLOYED)))
    assert line.startswith(
        f"Prices are not available: `The answer to GetProducts was HTTP {status}"
    )
    assert "corp-proxy" not in line


def test_eks_costs_its_control_plane_its_network_and_a_node_for_each_pod(fake_aws):
    usage = "EU-EKS-Auto:g5.xlarge-management-hours"
    fee = offer("AmazonEKS", "0.25", instanceType="g5.xlarge", usagetype=usage)
    fake_aws.answer = answering([*OFFERS, fee])

    def program():
        eks = pulumi_ray.EksCluster("eks", version="1.34", api_access=["203.0.113.0/24"])
        gpu = {"gpu": 1, "instance_types": ["g5.xlarge"], "min": 1, "max": 3}
        pulumi_ray.RayCluster("a", ray_version="2.61.0", eks=eks, workers={"gpu": gpu})

    steps = [
        {
            "op": "create",
            "urn": resource.urn,
            "newState": {"inputs": resource.inputs, "parent": resource.options.get("parent", "")},
        }
        for resource in declare(program).resources
    ]
    # An hour of the control plane and the NAT gateway is $0.16, and of a worker with its fee $1.25.
    assert cost(*steps)[2:6] == [
        "| Idle, a month | $0.00 | $1,029.30 | **+$1,029.30** |",
        "| At most, an hour | $0.00 | $3.91 | **+$3.91** |",
        "",
        "**Not counted, for lack of a price:** the nodes of KubeRay and Volcano, and the disks of "
        "EKS's nodes, the pods of RayCluster `default/a` that name no instance type.",
    ]
