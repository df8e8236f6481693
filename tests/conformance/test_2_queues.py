"""Volcano's queues, with Ray's gangs in them."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from pulumi_ray.core.quantity import amount
from tests.conformance.deployment import NO_CPU, job, until, workload

SLOT = "example.com/slot"
TAKES_A_SLOT = {
    "spec": {
        "containers": [{"name": "ray", "resources": {"requests": {SLOT: 1}, "limits": {SLOT: 1}}}]
    }
}
WANT_TWO = "import ray.autoscaler.sdk as sdk, ray; ray.init(); sdk.request_resources(num_cpus=2)"


def test_a_second_gang_waits_until_the_queue_frees(team):
    # A head asks for 100m, and a submitter for 500m.
    holder, second = team("holder"), team("second")
    fixed = workload(queue="small", autoscaling=False)
    holder.up({"queues.small.capability.cpu": "650m", "clusters.a": fixed})
    second.edit({"queues.small.existing": True, "jobs.b": job("echo my turn", queue="small")})

    def phase():
        return second.kubectl.get("podgroup", "ray-b-pg").get("status", {}).get("phase")

    def is_refused():
        return "insufficient" in second.kubectl("get", "events", "--field-selector=type=Normal")

    with ThreadPoolExecutor() as pool:
        up = pool.submit(second.up)
        until(lambda: second.pods("head", ready=False) and is_refused(), "the gang to be refused")
        with pytest.raises(TimeoutError):
            until(lambda: phase() != "Pending", "the gang to be admitted", 15)
        holder.up({"clusters": None})
        output = up.result()
    assert "waits in queue small" in output
    assert "my turn" in second.kubectl("logs", "job/b")


@pytest.fixture
def two_slots(target):
    """A made-up resource on one node, so that the cluster is full whatever its size."""
    node = next(n for n in target.kubectl.find("nodes") if not n["spec"].get("taints"))

    def offer(amount):
        status = {"status": {"capacity": {SLOT: amount}, "allocatable": {SLOT: amount}}}
        patch = ("--subresource=status", "--type=merge", "--patch", json.dumps(status))
        target.kubectl("patch", "node", node["metadata"]["name"], *patch)

    offer("2")
    yield
    offer(None)


def test_a_queue_reclaims_its_share(two_slots, team):
    shared = team("reclaim")
    share = {"deserved": {"cpu": 1, "memory": "2Gi", "other": {SLOT: 1}}}
    workers = {"cpu": {"max": 2, "pod_template": TAKES_A_SLOT}}
    greedy = workload(queue="greedy", head=NO_CPU, workers=workers)
    shared.up({"queues.greedy": share, "queues.modest": share, "clusters.greedy": greedy})
    shared.kubectl.python(*shared.pods("head"), WANT_TWO)
    before = until(lambda: len(found := shared.pods("worker")) == 2 and found, "both slots to fill")

    shared.up({"jobs.modest": job(queue="modest", head={"pod_template": TAKES_A_SLOT})})
    assert shared.kubectl.get("rayjob", "modest")["status"]["jobStatus"] == "SUCCEEDED"
    assert len({*before} & {*shared.pods("worker")}) == 1


def test_every_valid_edit_of_a_tree_previews_and_applies(team):
    def share(cpu, memory, parent=None):
        amounts = {"cpu": cpu, "memory": f"{memory}Gi"}
        return {"deserved": amounts, "capability": amounts, "parent": parent}

    tree = team("tree")
    edits = {
        "a new parent with new children": {
            "top": share(2, 2),
            "left": share(1.5, 1, "top"),
            "right": share(0.5, 1, "top"),
        },
        "share moves between siblings": {
            "left": share(0.5, 1, "top"),
            "right": share(1.5, 1, "top"),
        },
        "all lose CPUs and gain memory": {
            "top": share(1, 4),
            "left": share(0.25, 2, "top"),
            "right": share(0.75, 2, "top"),
        },
        "a child moves to a new parent": {"other": share(1, 2), "right": share(0.75, 2, "other")},
    }
    for edit, queues in edits.items():
        tree.edit({"queues": queues}).stack.run("up", "--yes")  # with its preview
        for name, queue in queues.items():
            live = tree.kubectl.get("queue", name)["spec"]
            assert live["deserved"]["memory"] == queue["deserved"]["memory"], edit
            assert amount(live["deserved"]["cpu"]) == amount(queue["deserved"]["cpu"]), edit
    tree.assert_clean()

    renamed = {"queues.left": None, "queues.new": share(1, 2, "top")}
    preview = tree.edit(renamed).stack.run("preview", check=False).stdout
    assert "left still hold" in preview


OWN_PROVIDER = """
import pulumi, pulumi_kubernetes, pulumi_ray

provider = pulumi_kubernetes.Provider("own", context={context!r})
pulumi_ray.RayEnvironment.from_config(opts=pulumi.ResourceOptions(providers=[provider]))
"""


def test_a_queue_and_a_namespace_that_are_handed_over_stay(team, target):
    program = OWN_PROVIDER.format(context=target.context)
    giver = team("giver", program=program).edit({"context": None})
    giver.up({"queues.given": {}, "clusters.idle": workload(ready_timeout_minutes=0, image="none")})
    giver.kubectl("create", "configmap", "theirs")
    uid = giver.uid("queue", "given")

    steps = giver.edit({"queues.given.existing": True, "create_namespaces": False}).stack.changes()
    assert not [step for step in steps if step["op"] == "delete" and "v1beta1:Queue" in step["urn"]]
    giver.up()
    assert giver.stack.changes() == []
    giver.stack.destroy()
    assert giver.uid("queue", "given") == uid
    assert giver.kubectl.get("configmap", "theirs")
    giver.kubectl("delete", "queue", "given")
