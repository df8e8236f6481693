"""Every edit between two valid trees passes Volcano's webhook at each step."""

from hypothesis import given, settings
from hypothesis import strategies as st

from pulumi_ray.core.data import override
from pulumi_ray.kubernetes.schedulers.volcano.queue_tree import (
    edited_queues,
    lowering_patches,
    oversubscription_warnings,
)
from sandbox.kubernetes.queue_webhook import denials

PARENTS = {"top": "root", "left": "top", "right": "top", "a": "left", "b": "left"}


@st.composite
def trees(draw):
    tree = {}
    for name, parent in PARENTS.items():
        above = tree.get(parent, {"deserved": {"cpu": 16, "memory": 16}})
        siblings = [each["deserved"] for each in tree.values() if each["parent"] == parent]
        deserved = {
            resource: draw(st.integers(0, most - sum(each[resource] for each in siblings)))
            for resource, most in above["deserved"].items()
        }
        tree[name] = {"parent": parent, "deserved": deserved}
        if draw(st.booleans()):
            most = above.get("capability", {}).get("cpu", 32)
            tree[name]["capability"] = {"cpu": draw(st.integers(deserved["cpu"], most))}
    return tree


def apply(live, name, spec):
    def queue(name, spec):
        return {"metadata": {"name": name}, "spec": spec}

    assert list(denials(queue(name, spec), [queue(*each) for each in live.items()])) == []
    return live | {name: spec}


@settings(max_examples=200)
@given(trees(), trees())
def test_lowering_and_then_growth_are_each_accepted(live, wanted):
    for name, patch in list(lowering_patches(live, wanted)):
        live = apply(live, name, override(live[name], patch))
    for name, spec in wanted.items():
        live = apply(live, name, spec)


def test_another_spelling_or_a_default_is_no_edit():
    live = {"q": {"parent": "root", "weight": 1, "deserved": {"cpu": "500m"}}}
    assert edited_queues(live, {"q": {"deserved": {"cpu": "0.5"}}, "new": {}}) == ["new"]


def test_a_queue_that_holds_the_share_of_its_successor_is_named():
    share = {"deserved": {"cpu": "4"}}
    live = {"top": share, "old": {"parent": "top", **share}}
    (warning,) = oversubscription_warnings(live, {"top": share, "new": live["old"]})
    assert "old still hold 4" in warning.message
    assert (
        list(
            oversubscription_warnings(live, {"top": {"deserved": {"cpu": "8"}}, "new": live["old"]})
        )
        == []
    )
