"""Two stacks on one cluster change only what they own."""

import pytest

from sandbox.kubectl import KubectlError
from tests.conformance.deployment import until, workload

# Its pod is scheduled, and so holds room in its queue, but never starts.
IDLE = workload(ready_timeout_minutes=0, image="none")


def test_a_queue_with_another_stacks_gang_in_it_is_not_deleted(team):
    owner, guest = team("owner"), team("guest")
    owner.up({"queues.lent": {}})
    guest.up({"queues.lent.existing": True, "clusters.c": IDLE | {"queue": "lent"}})
    uid = owner.uid("queue", "lent")

    def has_pods():
        return owner.kubectl.get("queue", "lent")["status"].get("allocated", {}).get("pods")

    until(has_pods, "the gang to be scheduled")
    assert f"RayCluster {guest.namespace}/c" in owner.failing_up({"queues": None})
    owner.stack.destroy()
    with pytest.raises(KubectlError, match="has allocated Pods"):
        owner.kubectl("delete", "queue", "lent")
    assert owner.uid("queue", "lent") == uid
    guest.stack.destroy()
    owner.delete_queue("lent")


def test_what_another_stack_owns_is_refused_until_it_is_let_go(team):
    second = team("installs-again", installs=True)
    assert "belongs to the stack ray/platform" in second.refused_preview()

    giver, taker = team("gives"), team("takes")
    giver.up({"queues.passed": {}, "clusters.c": IDLE | {"retain_on_delete": True}})
    before = giver.uid("queue", "passed"), giver.uid("raycluster", "c")
    taker.edit({"queues.passed.priority": 1, "clusters.c": IDLE, "namespace": giver.namespace})
    assert "belongs to the stack ray/gives" in taker.refused_preview()

    giver.stack.rename("gave")
    giver.up({"queues.passed.existing": True, "clusters": None})
    taker.up()
    giver.stack.destroy()
    assert (giver.uid("queue", "passed"), giver.uid("raycluster", "c")) == before
    assert giver.kubectl.get("queue", "passed")["spec"]["priority"] == 1
    taker.assert_clean()
